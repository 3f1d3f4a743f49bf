"""A user's `@portfolio` function, as a rule."""

import inspect
import math
import traceback
from collections.abc import Callable, Mapping
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
import polars as pl

from ml4t_assets.arrays import Floats, Ints
from ml4t_assets.backtest.allocators.cap import capped
from ml4t_assets.backtest.rules.protocol import Decision, RuleContext, Target
from ml4t_assets.backtest.strategy import PluginCall, Strategy
from ml4t_assets.errors import InputError, suggest

# What a function is given, if it has a parameter of that name.
ARGUMENTS = ("scores", "holdings", "date", "untradable", "groups", "closes")


def plugin_arguments(function: Callable[..., Any], call: PluginCall) -> list[str]:
    """Which of ARGUMENTS the function takes. Refuses settings that it does not have, or needs and lacks."""
    parameters = inspect.signature(function).parameters
    own = [name for name in parameters if name not in ARGUMENTS]
    for key in call.settings:
        if key not in own:
            raise InputError(
                f"The portfolio '{call.name}' has no setting '{key}'. {suggest(key, own) * bool(own)}"
            )
    for name in own:
        if name not in call.settings and parameters[name].default is inspect.Parameter.empty:
            raise InputError(
                f"The portfolio '{call.name}' needs '{name}'. Give it beside `rule`, or give it a default. "
                f"These are passed to it by name: {', '.join(ARGUMENTS)}."
            )
    return [name for name in parameters if name in ARGUMENTS]


class PluginRule:
    """Hands the function dictionaries by symbol, and checks the weights that it returns."""

    def __init__(self, strategy: Strategy, context: RuleContext) -> None:
        assert strategy.plugin and context.inputs.plugin
        self._strategy, self._call, self._function = strategy, strategy.plugin, context.inputs.plugin
        self._arguments = plugin_arguments(self._function, self._call)
        self._market, self._groups = context.market, context.inputs.groups
        self._names = np.array(self._market.symbols, dtype=object)
        self._places = {name: place for place, name in enumerate(self._market.symbols)}

    def __call__(self, decision: Decision) -> Target:
        given = {name: self._argument(name, decision) for name in self._arguments}
        where = f"The portfolio '{self._call.name}', on {self._market.dates[decision.bar]},"
        try:
            answer = self._function(**given, **self._call.settings)
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)[1:2]
            line = "".join(f" at line {frame.lineno} of {frame.filename}" for frame in frames)
            raise InputError(f"{where} failed{line}: {type(error).__name__}: {error}") from error
        weight = capped(self._weights(answer, where), self._strategy.max_weight)
        return Target(
            weight, {f"set by {self._call.name}": np.flatnonzero(weight)} if decision.explain else {}
        )

    def _argument(self, name: str, decision: Decision) -> Any:
        scored, held = np.isfinite(decision.score), np.flatnonzero(decision.held)
        if name == "scores":
            return self._by_name(decision.symbol[scored], decision.score[scored])
        if name == "holdings":
            return self._by_name(held, decision.held[held])
        if name == "date":
            return self._market.dates[decision.bar].item()
        known = np.union1d(decision.symbol, held)
        if name == "untradable":
            return set(self._names[known[~decision.tradable[known]]])
        if name == "closes":
            return self._closes.head(decision.bar + 1)[["timestamp", *self._names[known]]]
        if self._groups is None:
            raise InputError(f"The portfolio '{self._call.name}' takes `groups`. Give a file of groups.")
        groups = self._groups
        return {
            # An unknown group has the code −1.
            column: self._by_name(
                known, np.array([*groups.names(column), None])[groups.codes(column)[decision.bar, known]]
            )
            for column in groups.columns
        }

    @cached_property
    def _closes(self) -> pl.DataFrame:
        columns = dict(zip(self._market.symbols, self._market.close.T, strict=True))
        return pl.DataFrame({"timestamp": self._market.dates} | columns, nan_to_null=True)

    def _by_name(self, symbols: Ints, values: np.ndarray) -> dict[str, Any]:
        return dict(zip(self._names[symbols], values.tolist(), strict=True))

    def _weights(self, answer: Any, where: str) -> Floats:
        if not isinstance(answer, Mapping):
            raise InputError(
                f"{where} returned {type(answer).__name__}. Return a dict of symbols and weights."
            )
        weight = np.zeros(len(self._names))
        for name, value in answer.items():
            if name not in self._places:
                raise InputError(
                    f"{where} returned '{name}', which has no prices. {suggest(str(name), self._places)}"
                )
            if not (isinstance(value, Real) and math.isfinite(value)):
                raise InputError(f"{where} gave {name} a weight of {value!r}. Give a number.")
            if value < 0 and not self._strategy.long_short:
                raise InputError(
                    f"{where} is short {name} in a long-only book. Set `long_short: true` beside `rule`."
                )
            weight[self._places[name]] = value
        return weight
