"""Sectors, industries, countries and the like: the group that each symbol was in on each bar."""

from dataclasses import dataclass, field

import numpy as np
import polars as pl

from ml4t_assets.arrays import Ints
from ml4t_assets.errors import InputError, suggest
from ml4t_assets.market.bars import Market


@dataclass(frozen=True, eq=False)
class Groups:
    """Text columns by symbol. A row holds from the first bar on or after its date until the symbol's next.

    >>> from datetime import date
    >>> days = [date(2024, 3, 4), date(2024, 3, 5)]
    >>> market = Market.from_prices(pl.DataFrame({"timestamp": days, "symbol": "A", "close": [9.0, 9.1]}))
    >>> groups = Groups.on(pl.DataFrame({"timestamp": days[1:], "symbol": "A", "sector": "Energy"}), market)
    >>> groups.names("sector"), groups.codes("sector").tolist()
    (('Energy',), [[-1], [0]])
    """

    _table: pl.DataFrame
    _standing: Ints  # (dates, symbols): the row of the table that holds, or −1
    _codes: dict[str, Ints] = field(default_factory=dict)

    @classmethod
    def on(cls, table: pl.DataFrame, market: Market) -> "Groups":
        """From `symbol`, text columns and, unless the rows hold throughout, `timestamp`."""
        if "timestamp" in table.columns:
            table = table.sort("timestamp", maintain_order=True)
            bar = np.searchsorted(market.dates, table["timestamp"].to_numpy())
        else:
            bar = np.zeros(table.height, dtype=np.int64)
        column = market.columns(table["symbol"], -1)
        used = (column >= 0) & (bar < len(market.dates))
        standing = np.full(market.close.shape, -1, dtype=np.int32)
        np.maximum.at(standing, (bar[used], column[used]), np.arange(used.sum(), dtype=np.int32))
        np.maximum.accumulate(standing, axis=0, out=standing)
        if market.successors:  # A group goes with the ticker.
            standing = standing[:, market.columns(pl.Series(market.tickers), -1)]
        return cls(table.filter(used).drop("timestamp", "symbol", strict=False), standing)

    @property
    def columns(self) -> tuple[str, ...]:
        """The ways of grouping, in the file's order."""
        return tuple(self._table.columns)

    def names(self, column: str) -> tuple[str, ...]:
        """The groups that any of the market's symbols has been in, sorted."""
        return tuple(self._cells(column).drop_nulls().unique().sort())

    def codes(self, column: str) -> Ints:
        """(dates, symbols): each symbol's position in `names(column)` on each bar, −1 where it has no group."""
        if column not in self._codes:
            codes = self._cells(column).cast(pl.Enum(self.names(column))).to_physical().cast(pl.Int32)
            self._codes[column] = np.append(codes.fill_null(-1).to_numpy(), np.int32(-1))[self._standing]
        return self._codes[column]

    def _cells(self, column: str) -> pl.Series:
        if column not in self.columns:
            raise InputError(f"The groups have no column '{column}'. {suggest(column, self.columns)}")
        return self._table[column].cast(pl.String)
