"""The decorators with which a user's own file declares features and models."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal


@dataclass(frozen=True)
class Plugin:
    """A decorated function. It can still be called as before."""

    function: Callable[..., Any]
    role: Literal["feature", "date_feature", "estimator", "network", "sequence_network", "portfolio"]

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)


def feature(function: Callable[[], Any]) -> Plugin:
    """A function that returns a polars expression over one symbol's bars, in date order.

    >>> @feature
    ... def ret_10():
    ...     return pl.col("close") / pl.col("close").shift(10) - 1
    """
    return Plugin(function, "feature")


def date_feature(function: Callable[[], Any]) -> Plugin:
    """A function that returns a polars expression over one date's symbols."""
    return Plugin(function, "date_feature")


def estimator(function: Callable[..., Any]) -> Plugin:
    """A function that returns an unfitted object with scikit-learn's `fit` and `predict`.

    Its keyword arguments are settings that a study can change.
    """
    return Plugin(function, "estimator")


def network(function: Callable[..., Any]) -> Plugin:
    """A function of `n_features` that returns a torch module from (batch, features) to (batch,)."""
    return Plugin(function, "network")


def sequence_network(function: Callable[..., Any]) -> Plugin:
    """A function of `n_features` and `lookback` that returns a torch module from (batch, lookback,
    features) to (batch,)."""
    return Plugin(function, "sequence_network")


def portfolio(function: Callable[..., Any]) -> Plugin:
    """A function that returns one decision's target weights, as a dict of symbols and shares of NAV.

    It is passed, by name, whichever of `scores`, `holdings`, `date`, `untradable`, `groups` and `closes` it
    has as parameters. Its other parameters are settings that a study can change.

    >>> @portfolio
    ... def best_name(scores, holdings):
    ...     return {max(scores, key=scores.get): 1.0} if scores else holdings
    """
    return Plugin(function, "portfolio")
