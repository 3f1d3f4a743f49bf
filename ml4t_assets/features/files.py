"""Features from the user's own tables, of any frequency, joined as of the bar on which they were known."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
import polars as pl

from ml4t_assets.arrays import Bools, Dates, Floats, Ints
from ml4t_assets.findings import Finding
from ml4t_assets.market.bars import Market
from ml4t_assets.market.calendar import bars_per_year
from ml4t_assets.market.wording import some

_KEYS = ("timestamp", "symbol", "period_end")
# A value stands for the longest of its last few gaps, and then as long again, but for no more than a late filing.
_GAPS, _LATE_FILING, _HOLIDAY = 4, 120, 7  # a count, and days
_FIRST_GAP = 365


@dataclass(frozen=True)
class FeatureTable:
    """Numeric columns keyed by `timestamp` and, unless they hold for the whole market, `symbol`.

    A value is known at the close of the first bar on or after its timestamp, plus `lag` bars. It stands until the
    symbol's next value in that column: a blank replaces nothing, and nor does a row about an earlier
    `period_end`. It lapses after `max_age` further bars or, without one, once the next is long overdue.
    """

    table: pl.DataFrame
    lag: int = 0
    max_age: int | None = None

    @property
    def market_wide(self) -> bool:
        return "symbol" not in self.table.columns

    @property
    def names(self) -> list[str]:
        return [name for name in self.table.columns if name not in _KEYS]

    def as_known(self, market: Market) -> Iterator[tuple[str, Floats]]:
        """Each column as a (dates, symbols) matrix."""
        for name, latest, current in self._standing(market):
            values = np.append(self.table[name].to_numpy(), np.nan)
            yield name, np.broadcast_to(values[np.where(current, latest, -1)], market.close.shape)

    def lapsed(self, market: Market) -> list[Finding]:
        """A finding that names the columns whose values have lapsed for names with a price on the last bar."""
        priced, days = np.isfinite(market.close[-1]), self.table["timestamp"].to_numpy()
        names, symbols, newest = [], np.zeros(len(priced), dtype=bool), []
        for name, latest, current in self._standing(market):
            rows = np.broadcast_to(latest[-1], priced.shape)
            if (gone := priced & (rows >= 0) & ~current[-1]).any():
                names.append(name)
                newest.append(days[rows[gone]].max())
                symbols |= gone
        if not names:
            return []
        shown = [market.tickers[at] for at in np.flatnonzero(symbols)]
        whose = "" if self.market_wide else f" for {len(shown):,} names ({some(shown)})"
        message = (
            f"The values of {some(names)} have lapsed{whose}, and count as missing: the newest is dated "
            f"{max(newest)}. Bring the feature file up to date."
        )
        return [Finding("lapsed_features", len(names), message)]

    def _standing(self, market: Market) -> Iterator[tuple[str, Ints, Bools]]:
        """For each column and cell, the row of the latest value or −1, and whether that value still stands."""
        table = self.table
        days = table["timestamp"].to_numpy()
        periods = table["period_end"].to_numpy() if "period_end" in table.columns else days
        periods = np.where(np.isnat(periods), days, periods).astype(np.int64)
        known = _bars(market.dates, days, "left") + self.lag
        column = (
            np.zeros(len(table), np.int64)
            if self.market_wide
            else market.columns(table["symbol"], known - self.lag)
        )
        order = np.lexsort((periods, days, column))
        order = order[(column[order] >= 0) & (known[order] < len(market.dates))]
        shape = len(market.dates), 1 if self.market_wide else len(market.symbols)
        previous = None
        for name in self.names:
            filled = np.isfinite(table[name].to_numpy())[order]
            if previous is None or not np.array_equal(filled, previous):
                previous, rows = filled, order[filled]
                rank = periods[rows] + column[rows] * 10**6
                rows = rows[rank == np.maximum.accumulate(rank)]
                if self.max_age is None:
                    life = _lifetimes(column[rows], days[rows].astype(np.int64), periods[rows])
                    lapses = _bars(market.dates, days[rows] + life, "right") + self.lag
                else:
                    lapses = known[rows] + self.max_age + 1
                place = np.full(shape, -1, dtype=np.int32)
                np.maximum.at(
                    place, (np.maximum(known[rows], 0), column[rows]), np.arange(len(rows), dtype=np.int32)
                )
                np.maximum.accumulate(place, axis=0, out=place)
                latest, current = (
                    np.append(rows, -1)[place],
                    np.arange(shape[0])[:, None] < np.append(lapses, 0)[place],
                )
            yield name, latest, current


def _bars(dates: Dates, days: Dates, side: Literal["left", "right"]) -> Ints:
    """Each day's place among the bars. Before the first, it counts the bars that the calendar would have had."""
    early = np.maximum((dates[0] - days).astype(np.int64), 0) * bars_per_year(dates) // 365
    return np.searchsorted(dates, days, side) - early


def _lifetimes(symbol: Ints, days: Ints, periods: Ints) -> Ints:
    """The days for which each value stands, judged only by the gaps between the symbol's values up to it."""
    gaps = np.zeros(len(days), dtype=np.int64)
    gaps[1:] = np.maximum(np.diff(days), np.diff(periods)) * (symbol[1:] == symbol[:-1])
    longest = gaps.copy()
    for back in range(1, _GAPS):
        np.maximum(longest[back:], gaps[:-back] * (symbol[back:] == symbol[:-back]), out=longest[back:])
    longest[longest == 0] = _FIRST_GAP
    return longest + np.minimum(longest, _LATE_FILING) + _HOLIDAY
