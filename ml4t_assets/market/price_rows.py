"""A table of prices as arrays, with each name's rows together and in date order."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from ml4t_assets.arrays import Bools, Floats, Ints


@dataclass(frozen=True)
class PriceRows:
    """The rows that have a close.

    Attributes:
        tickers: every symbol of the table, sorted, even one that has no close.
        ticker, day: each row's position in `tickers`, and its date in days since 1970.
    """

    table: pl.DataFrame
    tickers: tuple[str, ...]
    ticker: Ints
    day: Ints

    @classmethod
    def of(cls, prices: pl.DataFrame) -> "PriceRows":
        runs = prices["symbol"].rle().struct.unnest()
        tickers = runs["value"].unique().sort()
        codes = runs["value"].cast(pl.Enum(tickers)).to_physical().cast(pl.Int32).to_numpy()
        day = prices["timestamp"].cast(pl.Date).to_physical().to_numpy()
        rows = cls(prices.rechunk(), tuple(tickers), np.repeat(codes, runs["len"].to_numpy()), day)
        if (codes[1:] < codes[:-1]).any() or (rows.continues[1:] & (day[1:] < day[:-1])).any():
            rows = rows.take(np.lexsort((day, rows.ticker)))
        if (
            "close" in prices.columns
            and not (priced := np.isfinite(rows.column("close")) & np.isfinite(rows.adjusted)).all()
        ):
            rows = rows.take(np.flatnonzero(priced))
        return rows

    def __len__(self) -> int:
        return len(self.day)

    def take(self, rows: Ints) -> "PriceRows":
        return PriceRows(self.table[rows], self.tickers, self.ticker[rows], self.day[rows])

    def has(self, name: str) -> bool:
        return name in self.table.columns and self.table[name].count() > 0

    def column(self, name: str) -> Floats:
        """Read-only, and NaN where the table is null."""
        return self.table[name].cast(pl.Float64).to_numpy()

    @property
    def adjusted(self) -> Floats:
        return self.column("adj_close" if self.has("adj_close") else "close")

    @cached_property
    def continues(self) -> Bools:
        """Whether the row before is the same ticker's."""
        return same_as_previous(self.ticker)

    def keys(self, rows: Ints) -> pl.DataFrame:
        """The symbol and date of these rows."""
        return self.table.select("symbol", "timestamp")[rows]


def same_as_previous(values: Ints | Floats) -> Bools:
    same = np.zeros(len(values), dtype=bool)
    same[1:] = values[1:] == values[:-1]
    return same
