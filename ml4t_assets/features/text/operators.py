"""The operators that a formula may use. Those that Qlib has keep its names and the order of its arguments."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import numpy as np

from ml4t_assets.arrays import Floats
from ml4t_assets.features import rolling, within_groups
from ml4t_assets.features.formula import Formula, by_date, drop_infinities, larger, log, sign, smaller, sqrt
from ml4t_assets.features.inputs import of_symbol
from ml4t_assets.features.order_statistics import quantile

# What an argument is. A `value` may be a plain number; a `series` is made a matrix if it is one.
Kind = Literal["value", "series", "window", "span", "share", "group", "exposures", "symbol"]


@dataclass(frozen=True)
class Operator:
    """`build` takes an argument of each of `kinds`. A last `group` may be left out, and `exposures` repeat.

    Attributes:
        example: shown to whoever gives it the wrong arguments.
        shortest: the fewest bars in its window.
        expands: whether a window of 0 stands for every bar so far.
    """

    build: Callable[..., Formula]
    kinds: tuple[Kind, ...]
    example: str
    shortest: int = 1
    expands: bool = True


@by_date
def _finite(function: np.ufunc, *values: Floats) -> Floats:
    """Missing wherever an argument is, which numpy's 1 ** nan is not."""
    return drop_infinities(np.where(np.isnan(sum(values)), np.nan, function(*values)))


@by_date
def _truth(holds: Callable[..., Any], age: Floats, *values: Floats) -> Floats:
    """1 or 0 from a name's first bar on. As in Qlib, a missing value is neither above nor below another."""
    return holds(*values) + age * 0


def _true(values: Floats) -> Any:
    return np.abs(values) > 0


def _both(left: Floats, right: Floats) -> Any:
    return _true(left) & _true(right)


def _either(left: Floats, right: Floats) -> Any:
    return _true(left) | _true(right)


def _false(values: Floats) -> Any:
    return ~_true(values)


@by_date
def _choose(condition: Floats, then: Floats, otherwise: Floats) -> Floats:
    return np.where(np.isnan(condition), np.nan, np.where(condition, then, otherwise))


@by_date
def _fill(values: Floats, otherwise: Floats, age: Floats) -> Floats:
    return np.where(np.isnan(values), otherwise + age * 0, values)


def _test(holds: Callable[..., Any]) -> Callable[..., Formula]:
    return partial(_truth, holds, rolling.AGE)


def _table(
    builders: Mapping[str, Callable[..., Formula]], kinds: tuple[Kind, ...], arguments: str, shortest: int = 1
) -> dict[str, Operator]:
    return {
        name: Operator(build, kinds, f"{name}({arguments})", shortest) for name, build in builders.items()
    }


_OF_ONE: dict[str, Callable[..., Formula]] = {
    "Neg": by_date(np.negative),
    "Abs": by_date(np.abs),
    "Sign": sign,
    "Log": log,
    "Exp": partial(_finite, np.exp),
    "Sqrt": sqrt,
    "Not": _test(_false),
    "IsMissing": _test(np.isnan),
}
_OF_TWO: dict[str, Callable[..., Formula]] = {
    "Add": Formula.__add__,
    "Sub": Formula.__sub__,
    "Mul": Formula.__mul__,
    "Div": Formula.__truediv__,
    "Power": partial(_finite, np.power),
    "Greater": larger,
    "Less": smaller,
    "Gt": _test(np.greater),
    "Ge": _test(np.greater_equal),
    "Lt": _test(np.less),
    "Le": _test(np.less_equal),
    "Eq": _test(np.equal),
    "Ne": _test(np.not_equal),
    "And": _test(_both),
    "Or": _test(_either),
    "Fill": lambda values, otherwise: _fill(values, otherwise, rolling.AGE),
}
_OVER_WINDOW: dict[str, Callable[..., Formula]] = {
    "Ref": rolling.earlier,
    "Delta": lambda values, bars: values - rolling.earlier(values, bars),
    "Sum": rolling.total,
    "Count": lambda values, window: rolling.total(1 - _test(np.isnan)(values), window),
    "Max": rolling.highest,
    "Min": rolling.lowest,
    "IdxMax": rolling.place_of_highest,
    "IdxMin": lambda values, window: rolling.place_of_highest(values * -1, window),
    "Med": lambda values, window: quantile(values, window, 0.5),
    "Mad": rolling.mean_deviation,
    "Rank": rolling.rank,
    "WMA": rolling.weighted_mean,
}
_OVER_TWO_BARS: dict[str, Callable[..., Formula]] = {
    "Std": rolling.sd,
    "Var": lambda values, window: rolling.sd(values, window) * rolling.sd(values, window),
    "ZScore": lambda values, window: (values - rolling.mean(values, window)) / rolling.sd(values, window),
    "Slope": partial(rolling.slope, rolling.AGE),
    "Rsquare": partial(rolling.r_squared, rolling.AGE),
    "Resi": partial(rolling.residual, rolling.AGE),
}
_OF_PAIRS: dict[str, Callable[..., Formula]] = {
    "Corr": rolling.correlation,
    "Cov": rolling.covariance,
    "Beta": lambda y, x, window: rolling.slope(x, y, window),
}
_ACROSS_NAMES: dict[str, Callable[..., Formula]] = {
    "CSRank": within_groups.rank,
    "CSZScore": within_groups.standardised,
    "CSMean": within_groups.mean,
    "CSMedian": within_groups.median,
    "CSStd": within_groups.sd,
    "Winsorise": within_groups.winsorised,
}

OPERATORS: Mapping[str, Operator] = {
    **_table(_OF_ONE, ("value",), "$change"),
    **_table(_OF_TWO, ("value", "value"), "$close, $open"),
    "If": Operator(_choose, ("value",) * 3, "If($close > $open, $volume, 0)"),
    "Clip": Operator(by_date(np.clip), ("value",) * 3, "Clip($change, -0.1, 0.1)"),
    **_table(_OVER_WINDOW, ("series", "window"), "$close, 20"),
    **_table(_OVER_TWO_BARS, ("series", "window"), "$close, 20", shortest=2),
    "Mean": Operator(rolling.mean, ("series", "span"), "Mean($close, 20)"),
    "EMA": Operator(rolling.ema, ("series", "span"), "EMA($close, 20)", expands=False),
    "Skew": Operator(rolling.skewness, ("series", "window"), "Skew($change, 20)", shortest=3),
    "Kurt": Operator(rolling.kurtosis, ("series", "window"), "Kurt($change, 20)", shortest=4),
    "Quantile": Operator(quantile, ("series", "window", "share"), "Quantile($close, 20, 0.8)"),
    **_table(_OF_PAIRS, ("series", "series", "window"), "$change, $market_return, 60", shortest=2),
    **_table(_ACROSS_NAMES, ("series", "group"), "$change"),
    "Neutralise": Operator(within_groups.neutralised, ("series", "exposures"), "Neutralise($change, sector)"),
    "Mask": Operator(of_symbol, ("series", "symbol"), "Mask($close, 'SPY')"),
    "ChangeInstrument": Operator(
        lambda symbol, values: of_symbol(values, symbol),
        ("symbol", "series"),
        "ChangeInstrument('SPY', $close)",
    ),
}
SPELLINGS = {"Neutralize": "Neutralise", "Winsorize": "Winsorise"}
