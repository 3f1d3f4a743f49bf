"""The decorators with which a user's own file declares features, models and portfolio rules."""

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
    """Declare a feature that is computed on one symbol's bars, in date order.

    Args:
        function: returns a polars expression. Its name is the feature's.

    Example:
        >>> @feature
        ... def ret_2():
        ...     return pl.col("close") / pl.col("close").shift(2) - 1
        >>> pl.DataFrame({"close": [10, 11, 15]}).select(ret_2()).to_series().to_list()
        [None, None, 0.5]
    """
    return Plugin(function, "feature")


def date_feature(function: Callable[[], Any]) -> Plugin:
    """Declare a feature that is computed on one date's eligible symbols.

    Args:
        function: returns a polars expression. Its name is the feature's.

    Example:
        >>> @date_feature
        ... def volume_share():
        ...     return pl.col("volume") / pl.col("volume").sum()
        >>> pl.DataFrame({"volume": [1, 3]}).select(volume_share()).to_series().to_list()
        [0.25, 0.75]
    """
    return Plugin(function, "date_feature")


def estimator(function: Callable[..., Any]) -> Plugin:
    """Declare a model with scikit-learn's `fit` and `predict`.

    Args:
        function: returns it unfitted. Its name is a preset, and its arguments are settings of that preset.

    Example:
        >>> from sklearn.linear_model import Ridge
        >>> @estimator
        ... def my_ridge(alpha=1.0):
        ...     return Ridge(alpha=alpha)
        >>> my_ridge(alpha=10)
        Ridge(alpha=10)
    """
    return Plugin(function, "estimator")


def network(function: Callable[..., Any]) -> Plugin:
    """Declare a torch module from (batch, features) to (batch,).

    Args:
        function: takes `n_features` and any settings of its own, and returns the module.

    Example:
        >>> from torch import nn
        >>> @network
        ... def my_mlp(n_features, width=32):
        ...     return nn.Sequential(nn.Linear(n_features, width), nn.ReLU(), nn.Linear(width, 1))
        >>> my_mlp(7)[0].in_features
        7
    """
    return Plugin(function, "network")


def sequence_network(function: Callable[..., Any]) -> Plugin:
    """Declare a torch module from (batch, lookback, features) to (batch,).

    Args:
        function: takes `n_features`, `lookback` and any settings of its own, and returns the module.

    Example:
        >>> from torch import nn
        >>> @sequence_network
        ... def flat(n_features, lookback):
        ...     return nn.Sequential(nn.Flatten(), nn.Linear(n_features * lookback, 1))
        >>> flat(7, 10)[1].in_features
        70
    """
    return Plugin(function, "sequence_network")


def portfolio(function: Callable[..., Any]) -> Plugin:
    """Declare a portfolio rule, which a study lists as `{rule: NAME}`.

    Args:
        function: returns one decision's target weights, as a dict of symbols and shares of NAV. It is passed,
            by name, whichever of `scores`, `holdings`, `date`, `untradable`, `groups` and `closes` it has as
            parameters. Its other parameters are settings that a study can change.

    Example:
        >>> @portfolio
        ... def best_name(scores, holdings):
        ...     return {max(scores, key=scores.get): 1.0} if scores else holdings
        >>> best_name({"A": 0.1, "B": 0.3}, {})
        {'B': 1.0}
    """
    return Plugin(function, "portfolio")
