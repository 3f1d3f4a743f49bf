"""Tests the user's own features on hundreds of days at once, each with its own copy of a name's history."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from ml4t_assets.arrays import Bools, Floats, Ints
from ml4t_assets.audit.futures import spread_bars
from ml4t_assets.audit.result import Fault
from ml4t_assets.features.expressions import PRICE_COLUMNS, expression_features
from ml4t_assets.features.feature_set import FeatureSet
from ml4t_assets.market.bars import Market
from ml4t_assets.market.calendar import bars_per_year

_EARLIER_DAYS, _FIRST_DAYS = 120, 10
# Of a value's size and its feature's usual one. Adding in another order stays far below it.
_TOLERANCE = 1e-10


def leaking_plugins(features: FeatureSet) -> list[Fault]:
    """A fault for each plugin feature whose value on an eligible row changes with the days after it."""
    market, eligible = features.base.market, features.base.eligible
    bars = np.flatnonzero(eligible[:-1].any(axis=1))
    if not features.expressions or not len(bars):
        return []
    columns, groups = features.plugin_inputs(features.expressions)
    whole = dict(expression_features(features.expressions, market, eligible, columns, groups))
    faults: dict[str, Fault] = {}

    def report(name: str, moved: Bools, symbols: Ints, last_bars: Ints, how: str) -> None:
        if name not in faults and moved.any():
            column = int(moved.any(axis=0).argmax())
            day, last = market.dates[[np.flatnonzero(moved[:, column])[-1], last_bars[column]]]
            ticker = market.tickers[symbols[column]]
            reason = f"Its value for {ticker} on {day} changed when the data after {last} was {how}."
            faults[name] = Fault(name, "feature", reason)

    everyone = np.arange(len(market.symbols))
    for bar in spread_bars(bars):
        for name, cut in expression_features(
            features.expressions, market, eligible, columns, groups, bar + 1
        ):
            moved = _differs(whole[name][: bar + 1], cut[: bar + 1]) & eligible[: bar + 1]
            report(name, moved, everyone, np.full(len(everyone), bar), "cut")
    # A date's expression sees one day, so only its inputs could look ahead. It is scrambled as an input itself.
    columns |= {each.name: whole[each.name] for each in features.expressions if each.over == "timestamp"}
    symbols, last_bars = _copies(eligible, bars, bars_per_year(market.dates))
    earlier = np.arange(len(market.dates))[:, None] <= last_bars
    for name, before, after in _on_copies(features, columns, groups, symbols, earlier):
        report(
            name, _differs(before, after) & earlier & eligible[:, symbols], symbols, last_bars, "scrambled"
        )
    return [faults[each.name] for each in features.expressions if each.name in faults]


def _copies(eligible: Bools, bars: Ints, year: int) -> tuple[Ints, Ints]:
    """For each copy, its symbol and the last bar that it keeps.

    Every symbol has one. So has each bar of the last year, for what looks ahead only on some days of the calendar,
    and the first bar, since filling backwards changes only windows that are not yet full.
    """
    random = np.random.default_rng(0)
    everyone = np.arange(eligible.shape[1])
    own = [
        random.choice(days) if len(days := np.flatnonzero(eligible[:-1, symbol])) else 0
        for symbol in everyone
    ]
    spread = bars[np.linspace(0, len(bars) - 1, _EARLIER_DAYS).astype(int)]
    days = np.concatenate([bars[:1].repeat(_FIRST_DAYS), np.union1d(spread, bars[-year - 10 :])])
    picked = [random.choice(np.flatnonzero(eligible[bar])) for bar in days]
    return np.concatenate([everyone, picked]), np.concatenate([own, days])


def _on_copies(
    features: FeatureSet,
    columns: Mapping[str, Floats],
    groups: Mapping[str, tuple[Ints, Sequence[str]]],
    symbols: Ints,
    earlier: Bools,
) -> Iterator[tuple[str, Floats, Floats]]:
    """Each feature on the copies as they are, and with their later numbers times random factors."""
    market, random = features.base.market, np.random.default_rng(0)
    names = (*market.symbols, *(f"copy {number}" for number in range(len(market.symbols), len(symbols))))
    prices = {
        name: matrix[:, symbols] for name in PRICE_COLUMNS if (matrix := getattr(market, name)) is not None
    }
    copies, columns = (
        Market(market.dates, names, **prices),
        {name: columns[name][:, symbols] for name in columns},
    )
    groups = {name: (codes[:, symbols], labels) for name, (codes, labels) in groups.items()}

    def factors(spread: float) -> Floats:
        # Each copy also moves to a level of its own, so that its highest or lowest value is a new one.
        level = random.lognormal(0, 1, len(symbols))
        return np.where(earlier, 1.0, level * (1 + spread * random.uniform(-1, 1, earlier.shape)))

    # A bar's prices share a factor, so that it is still a bar.
    shared = factors(0.05)
    other = replace(
        copies, **{name: prices[name] * (factors(0.5) if name == "volume" else shared) for name in prices}
    )
    other_columns = {name: matrix * factors(0.3) for name, matrix in columns.items()}
    by_symbol = [each for each in features.expressions if each.over == "symbol"]
    runs = (
        expression_features(by_symbol, prices, None, inputs, groups)
        for prices, inputs in ((copies, columns), (other, other_columns))
    )
    for (name, before), (_, after) in zip(*runs, strict=True):
        yield name, before, after


def _differs(before: Floats, after: Floats) -> Bools:
    known = np.isfinite(before)
    usual = np.median(np.abs(before[known][::11])) if known.any() else 0.0
    return (known != np.isfinite(after)) | (np.abs(before - after) > _TOLERANCE * (np.abs(before) + usual))
