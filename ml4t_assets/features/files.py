"""Features from the user's own tables, of any frequency, joined as of the bar on which they were known."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from ml4t_assets.arrays import Floats, Ints
from ml4t_assets.market.bars import Market
from ml4t_assets.market.calendar import bars_per_year
from ml4t_assets.market.symbols import symbol_positions


@dataclass(frozen=True)
class FeatureTable:
    """Numeric columns keyed by `timestamp` and, unless they hold for the whole market, `symbol`.

    A row is known at the close of the first bar on or after its timestamp, plus `lag` bars. It stands,
    blanks included, until the symbol's next row or for `max_age` further bars.
    """

    table: pl.DataFrame
    lag: int = 0
    max_age: int | None = None

    @property
    def market_wide(self) -> bool:
        return "symbol" not in self.table.columns

    @property
    def names(self) -> list[str]:
        return [name for name in self.table.columns if name not in ("timestamp", "symbol")]

    def as_known(self, market: Market) -> Iterator[tuple[str, Floats]]:
        """Each column as a (dates, symbols) matrix."""
        table = self.table.sort("timestamp")
        standing = self._standing_rows(table, market)
        for name in self.names:
            values = np.append(table[name].to_numpy(), np.nan)
            yield name, np.broadcast_to(values[standing], market.close.shape)

    def _standing_rows(self, table: pl.DataFrame, market: Market) -> Ints:
        """For each cell, the row of `table` that stands then, or −1."""
        days = table["timestamp"].to_numpy()
        # A row from before the first price has aged by the bars that the calendar would have had since.
        early = np.maximum((market.dates[0] - days).astype(np.int64), 0) * bars_per_year(market.dates) // 365
        known = np.searchsorted(market.dates, days) - early + self.lag
        column: Ints
        if self.market_wide:
            column, width = np.zeros(len(table), dtype=np.int64), 1
        else:
            column, width = symbol_positions(table["symbol"], market.symbols), len(market.symbols)
        rows = np.flatnonzero((known < len(market.dates)) & (column >= 0)).astype(np.int32)
        standing = np.full((len(market.dates), width), -1, dtype=np.int32)
        np.maximum.at(standing, (np.maximum(known[rows], 0), column[rows]), rows)
        np.maximum.accumulate(standing, axis=0, out=standing)
        if self.max_age is not None:
            age = np.arange(len(market.dates))[:, None] - np.append(known, 0)[standing]
            standing[age > self.max_age] = -1
        return standing
