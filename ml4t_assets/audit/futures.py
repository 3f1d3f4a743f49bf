"""Snapshots of a study's data that share its past and have another future."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields, replace
from datetime import date
from typing import Any, Literal

import numpy as np
import polars as pl
import polars.selectors as cs

from ml4t_assets.arrays import Ints
from ml4t_assets.panel.dataset import Dataset
from ml4t_assets.stages.data.snapshot import Snapshot, cut

# Shares of the eligible history. They are uneven, so that the days fall on different parts of weeks and months.
_SHARES = (0.41, 0.73, 0.97)
_PRICES = ("open", "high", "low", "close", "adj_close")
# These say which contract a row is about.
_KEYS = ("strike",)


@dataclass(frozen=True)
class Probe:
    """The data is left as it is up to `day`, its bar `bar`."""

    bar: int
    day: date
    how: Literal["cut", "scrambled"]


def spread_bars(bars: Ints) -> list[int]:
    """A few of these bars, spread over the history."""
    return sorted({int(bars[int(share * len(bars))]) for share in _SHARES})


def probes_of(dataset: Dataset) -> list[Probe]:
    """Days spread over the history, and the first: filling backwards changes only windows not yet full."""
    bars = np.flatnonzero(dataset.eligible[:-1].any(axis=1))
    if not len(bars):
        return []
    spread = spread_bars(bars)
    days = dataset.market.dates
    return [
        *(Probe(bar, days[bar].item(), "cut") for bar in reversed(spread)),
        *(
            Probe(bar, days[bar].item(), "scrambled")
            for bar in sorted({int(bars[0]), min(spread), max(spread)})
        ),
    ]


def few_names(snapshot: Snapshot, count: int) -> Snapshot:
    """The snapshot of the names that were most often eligible in the last quarter, and those that formulas name."""
    eligible, symbols = snapshot.dataset.eligible, snapshot.dataset.market.tickers
    order = np.lexsort((-eligible.sum(axis=0), -eligible[len(eligible) * 3 // 4 :].sum(axis=0)))
    quoted = {
        name for each in snapshot.study.formulas for name in re.findall(r"['\"](.+?)['\"]", each.formula)
    }
    kept = tuple(sorted({symbols[position] for position in order[:count]} | quoted.intersection(symbols)))
    return replace(snapshot, choices=replace(snapshot.choices, symbols=kept), known_hashes=None)


def other_futures(snapshot: Snapshot, probes: list[Probe]) -> Iterator[tuple[Probe, Dataset]]:
    """For each probe, the dataset that the study would make of the altered tables."""
    tables = {role: snapshot.table(role) for role in snapshot.sources}
    given: dict[str, Any] = {
        each.name: getattr(snapshot, each.name) for each in fields(snapshot) if each.init
    }
    for probe in probes:
        then, altered = replace(snapshot, until=probe.day), {}
        for role, table in tables.items():
            own, are_prices = replace(probe, day=then.last_day(role)), role == "prices"
            is_cut = probe.how == "cut"
            altered[role] = (
                cut(table, own.day, prune=are_prices) if is_cut else _scrambled(table, own, are_prices)
            )
        given.update(until=probe.day if probe.how == "cut" else snapshot.until, known_hashes=None)
        yield probe, _AlteredSnapshot(**given, altered=altered).dataset


@dataclass(eq=False)
class _AlteredSnapshot(Snapshot):
    altered: Mapping[str, pl.DataFrame] = field(default_factory=dict)

    def table(self, role: str) -> pl.DataFrame:
        return self.altered[role]


def _scrambled(table: pl.DataFrame, probe: Probe, are_prices: bool) -> pl.DataFrame:
    """Later numbers times random factors. A bar's prices share one, so that it is still a bar."""
    if "timestamp" not in table.columns:
        return cut(table, probe.day)
    generator, later = np.random.default_rng(probe.bar), (table["timestamp"] > probe.day).to_numpy()

    def factors(spread: float) -> pl.Series:
        values = np.ones(len(table))
        values[later] = generator.lognormal(0, spread, np.count_nonzero(later))
        return pl.Series(values)

    if not are_prices:
        return table.with_columns((cs.float() - cs.by_name(*_KEYS, require_all=False)) * factors(0.3))
    # Each name also moves to a level of its own, so that its highest or lowest price is a new one.
    name = table["symbol"].rle_id().to_numpy()
    level = np.where(later, generator.lognormal(0, 1, name[-1] + 1)[name], 1)
    prices = cs.by_name(*_PRICES, require_all=False)
    return table.with_columns(
        prices * (factors(0.03) * level),
        (cs.float() - prices - cs.by_name("delisting_return", require_all=False)) * factors(0.5),
    )
