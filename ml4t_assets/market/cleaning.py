"""What the rows of a price file mean: their bars, their securities, and which prices can be used."""

import re
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import polars as pl

from ml4t_assets.arrays import Bools, Dates, Floats, Ints
from ml4t_assets.market.bar_dates import place_on_bars
from ml4t_assets.market.calendar import FRIDAY, bars_per_year, weekdays
from ml4t_assets.market.jumps import Jump, JumpScreen, Verdicts
from ml4t_assets.market.price_rows import PriceRows, same_as_previous
from ml4t_assets.market.symbols import respelled

# A security ends after this long without a price, and on yearly bars no sooner than this many.
LAPSE_DAYS, LAPSE_BARS = 366, 3
# No exchange shuts for more bars than this.
SHUT_BARS = 10
# An open, high or low that is this many times off both its own close and the last is a bad print.
_WILD_RANGE = 5


@dataclass
class CleanPrices:
    """The rows that lie on the market's bars, sorted by security and bar.

    Attributes:
        left_out: the symbols and dates of the rows that lie on no bar.
        continues: whether the row before is the same security's.
        delisting_return: by row, if any security has one.
        unused_corrections: those that match no row.
    """

    rows: PriceRows
    dates: Dates
    bar: Ints
    left_out: pl.DataFrame
    continues: Bools
    delisting_return: Floats | None
    suspended: Bools
    verdicts: Verdicts = field(default_factory=Verdicts)
    unused_corrections: pl.DataFrame = field(default_factory=pl.DataFrame)

    @classmethod
    def of(
        cls, prices: pl.DataFrame, corrections: pl.DataFrame | None = None, screen: bool = True
    ) -> "CleanPrices":
        """The arguments are those of `Market.from_prices`."""
        rows = PriceRows.of(prices)
        dates, bar = place_on_bars(rows)
        left_out = rows.keys(np.flatnonzero(bar < 0))
        delisting = _delisting_returns(rows, bar)
        if len(left_out):
            kept = np.flatnonzero(bar >= 0)
            rows, bar, delisting = rows.take(kept), bar[kept], None if delisting is None else delisting[kept]
        clean = cls(rows, dates, bar, left_out, rows.continues.copy(), delisting, np.zeros(len(rows), bool))
        if screen and len(rows):
            settled = clean._match(corrections) if corrections is not None and len(corrections) else {}
            clean._end_securities(settled)
            clean.suspended = _suspended(rows, bar, clean.continues)
            clean.verdicts = JumpScreen(
                rows, bar, clean.continues, clean.suspended, clean.delisting_return, len(dates), settled
            ).judge()
        return clean

    @cached_property
    def firsts(self) -> Ints:
        """Each security's first row."""
        return np.flatnonzero(~self.continues)

    @cached_property
    def stops(self) -> Ints:
        """The row after each security's last."""
        return np.append(self.firsts, len(self.rows))[1:]

    @cached_property
    def securities(self) -> tuple[list[str], dict[str, tuple[str, int]]]:
        """Each security's name, and for those that took a ticker over, that ticker and their first bar."""
        names: list[str] = []
        successors, taken, number = {}, set(self.rows.tickers), 1
        for first in self.firsts.tolist():
            ticker = name = self.rows.tickers[self.rows.ticker[first]]
            number = number if self.rows.continues[first] else 1
            while self.rows.continues[first] and name in taken:
                number += 1
                name = f"{ticker}#{number}"
            if name != ticker:
                successors[name] = ticker, int(self.bar[first])
            names.append(name)
        return names, successors

    @cached_property
    def symbols(self) -> tuple[str, ...]:
        return tuple(sorted({*self.rows.tickers, *self.securities[0]}))

    @cached_property
    def column(self) -> Ints:
        """Each row's position in `symbols`."""
        position = {name: place for place, name in enumerate(self.symbols)}
        columns = np.array([position[name] for name in self.securities[0]], dtype=np.int32)
        return np.repeat(columns, self.stops - self.firsts)

    @cached_property
    def jumps(self) -> tuple[Jump, ...]:
        rows = self.rows
        jumps = []
        for move in self.verdicts.moves:
            ticker, day = rows.tickers[rows.ticker[move.row]], rows.table["timestamp"][move.row]
            jumps.append(Jump(int(self.column[move.row]), ticker, day, *move[1:]))
        return tuple(jumps)

    @cached_property
    def wild_ranges(self) -> dict[str, Ints]:
        """For each of the open, high and low that the file has, the rows on which it is a bad print."""

        def is_far(ratio: Floats) -> Bools:
            return (ratio > _WILD_RANGE) | (ratio < 1 / _WILD_RANGE)

        close, wild = self.rows.column("close"), dict[str, Ints]()
        for name in filter(self.rows.has, ("open", "high", "low")):
            values = self.rows.column(name)
            rows = np.flatnonzero(is_far(values / close))
            wild[name] = rows[is_far(values[rows] / close[np.where(self.continues[rows], rows - 1, rows)])]
        return wild

    @cached_property
    def gaps(self) -> pl.DataFrame:
        """Each stretch of bars without a row: the `row` before it, its `start` and `length`, whether the name
        `returns` after it, and whether its exchange was `shut`, as far as could be told at its start."""
        following = np.append(self.bar[1:], np.int32(0))
        following[self.stops - 1] = len(self.dates)
        row = np.flatnonzero(following - self.bar > 1)
        if self.delisting_return is not None:
            row = row[np.isnan(self.delisting_return[row])]
        start, stop = self.bar[row] + 1, following[row]
        repeats = same_as_previous(self.column[row])
        before = {"earlier": np.roll(start, 1), "back": np.roll(stop, 1)}
        gaps = pl.DataFrame({"row": row, "start": start, "length": stop - start, "repeats": repeats} | before)
        # Names that were absent together last time too share an exchange. So does a name with its own weekend.
        together = gaps.select(pl.len().over("start", "repeats", *before) > 1).to_series().to_numpy()
        week_ago = np.searchsorted(self.dates, self.dates[start] - 7)
        weekend = (weekdays(self.dates[start]) >= FRIDAY) & (before["earlier"] <= week_ago)
        shut = repeats & (together | (weekend & (week_ago < before["back"])))
        shut &= bars_per_year(self.dates) >= 252
        return gaps.select("row", "start", "length", returns=stop < len(self.dates), shut=shut)

    def shut_cells(self) -> tuple[Ints, Ints]:
        """The bars on which a name's exchange is shut, and the row whose close is carried to each."""
        shut = self.gaps.filter("shut")
        bars = pl.int_ranges("start", pl.col("start") + pl.min_horizontal("length", SHUT_BARS))
        cells = shut.select("row", bar=bars).explode("bar").drop_nulls()
        return cells["bar"].to_numpy(), cells["row"].to_numpy()

    def _match(self, corrections: pl.DataFrame) -> dict[int, tuple[str, float]]:
        """Each correction by its row. One may name a row by its own date or by its bar's."""
        rows, settled, unused = self.rows, {}, []
        corrections = respelled(corrections, rows.tickers).filter(
            pl.col("timestamp") <= self.dates[-1].item()
        )
        codes = {ticker: code for code, ticker in enumerate(rows.tickers)}
        for entry in corrections.iter_rows(named=True):
            code, day = codes.get(entry["symbol"], -1), np.datetime64(entry["timestamp"], "D")
            first, stop = np.searchsorted(rows.ticker, np.array([code, code + 1], rows.ticker.dtype))
            named = (rows.day[first:stop] == day.astype(np.int64)) | (self.dates[self.bar[first:stop]] == day)
            if named.any():
                settled[int(first + named.argmax())] = entry["kind"], entry.get("ratio") or np.nan
            unused.append(not named.any())
        self.unused_corrections = corrections.filter(pl.Series(unused, dtype=pl.Boolean))
        return settled

    def _end_securities(self, settled: dict[int, tuple[str, float]]) -> None:
        """A ticker passes to a new security after a delisting, a year without a price, or the user's word."""
        returns = np.flatnonzero(np.diff(self.bar) > LAPSE_BARS) + 1
        returns = returns[self.bar[returns] >= lapse_bars(self.dates, self.bar[returns - 1])]
        self.continues[[row for row in returns.tolist() if row not in settled]] = False
        for row, (kind, _) in settled.items():
            if kind == "new_security" and self.continues[row]:
                if self.delisting_return is None:
                    self.delisting_return = np.full(len(self.rows), np.nan)
                self.delisting_return[row - 1] = np.nan_to_num(self.delisting_return[row - 1])
        if self.delisting_return is not None:
            self.continues[1:] &= np.isnan(self.delisting_return[:-1])


def ticker_of(symbol: str) -> str:
    """The ticker in the name of a security that took it over: AAA for AAA#2."""
    return re.sub(r"#\d+$", "", symbol)


def lapse_bars(dates: Dates, last_priced: Ints) -> Ints:
    """The bar on which a security that was last priced on these bars is taken to have ended."""
    return np.maximum(
        np.searchsorted(dates, dates[last_priced] + LAPSE_DAYS, "right"), last_priced + LAPSE_BARS + 1
    )


def _delisting_returns(rows: PriceRows, bar: Ints) -> Floats | None:
    """One on a row that lies on no bar moves to the row before, with the move between them."""
    if not rows.has("delisting_return"):
        return None
    values, close = rows.column("delisting_return").copy(), rows.adjusted
    for lost in np.flatnonzero((bar < 0) & np.isfinite(values)):
        row = lost
        while bar[row] < 0 and rows.continues[row]:
            row -= 1
        values[row] = (1 + values[lost]) * close[lost] / close[row] - 1
    return values


def _suspended(rows: PriceRows, bar: Ints, continues: Bools) -> Bools:
    """Rows that the vendor flags, and rows without volume that carry the close of a name that has volumes."""
    flagged = rows.table["suspended"].to_numpy() if rows.has("suspended") else np.zeros(len(rows), dtype=bool)
    if not rows.has("volume"):
        return flagged
    volume = rows.column("volume")
    idle, traded = np.flatnonzero((volume == 0) & continues), volume > 0
    if not len(idle) or not traded.any():
        return flagged
    # A dividend during a suspension moves one of the two closes, and rounding the other.
    carried = np.zeros(len(idle), dtype=bool)
    for close in (rows.column("close"), rows.adjusted):
        carried |= np.abs(close[idle] / close[idle - 1] - 1) < 1e-5
    firsts = np.flatnonzero(~continues)
    first = firsts[np.searchsorted(firsts, idle, "right") - 1]
    n_traded, n_carried = np.cumsum(traded, dtype=np.int32), np.cumsum(carried)
    has_volumes = n_traded[idle] - n_traded[first] + traded[first] > 0
    # A name that starts suspended has shown no volume yet, but nor has its price moved.
    since = np.searchsorted(idle, first)
    never_moved = (n_carried - n_carried[since] + carried[since] == idle - first) & (
        bar[idle] >= bar[traded].min()
    )
    suspended = flagged.copy()
    suspended[idle[carried & (has_volumes | never_moved)]] = True
    return suspended
