"""Prices as date × symbol matrices, the form that features, labels and the ledger all read."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import polars as pl

from ml4t_assets.arrays import Bools, Dates, Floats, Ints
from ml4t_assets.findings import Finding
from ml4t_assets.market.cleaning import CleanPrices, lapse_bars
from ml4t_assets.market.jumps import Jump
from ml4t_assets.market.quality import treatment_findings
from ml4t_assets.market.symbols import symbol_positions

# A price this many bars old no longer stands in for a missing one.
STALE_BARS = 10
_OPTIONAL = ("open", "high", "low", "volume", "delisting_return")


@dataclass(frozen=True)
class Market:
    """Matrices of shape (dates, symbols), float64 in C order, NaN where a security has no usable price.

    `close`, `open`, `high` and `low` are adjusted for splits and dividends, and rebased so that `close`
    equals `raw_close` on each security's first bar: an adjustment made later leaves no trace in them.
    `raw_close` and `volume` are as traded, in the unit of the first bar. Row t holds only what was known at the
    close of t.

    Attributes:
        delisting_return: set, if at all, on a security's last bar.
        suspended: cells whose close is only a mark, as when the file carries it at no volume.
        shut: cells to which the close is carried because the name's exchange is shut.
        successors: for each security that took a ticker over, such as AAA#2, that ticker and its first bar.
        jumps: the moves that were set aside, chained or named.
        findings: what was done to the file's rows, in words.
    """

    dates: Dates
    symbols: tuple[str, ...]
    close: Floats
    raw_close: Floats
    open: Floats | None = None
    high: Floats | None = None
    low: Floats | None = None
    volume: Floats | None = None
    delisting_return: Floats | None = None
    suspended: Bools | None = None
    shut: Bools | None = None
    successors: Mapping[str, tuple[str, int]] = field(default_factory=dict)
    jumps: tuple[Jump, ...] = ()
    findings: tuple[Finding, ...] = ()

    @classmethod
    def from_prices(
        cls, prices: pl.DataFrame, corrections: pl.DataFrame | None = None, *, screen: bool = True
    ) -> "Market":
        """Settle a table's calendar, securities and doubtful prices, and spread it into matrices.

        Args:
            prices: a long table, as `read_prices` gives it.
            corrections: `symbol`, `timestamp`, `kind` (real, bad_print, split or new_security) and perhaps a
                split's `ratio`.
            screen: if false, only the calendar is settled, and every price on it is taken as it is.

        >>> days = np.busday_offset("2024-03-04", np.arange(5))
        >>> pence_then_pounds = pl.DataFrame({"timestamp": days, "symbol": "A", "close": [610.0, 600, 6.5, 6, 7]})
        >>> Market.from_prices(pence_then_pounds).close.ravel().tolist()
        [610.0, 600.0, nan, 600.0, 700.0]
        """
        clean = CleanPrices.of(prices, corrections, screen)
        matrices = _matrices(clean)
        masks = _carry_closes(clean, matrices) if screen else {}
        told = {
            "successors": clean.securities[1],
            "jumps": clean.jumps,
            "findings": tuple(treatment_findings(clean)),
        }
        return cls(clean.dates, clean.symbols, **matrices, **masks, **told)  # type: ignore[arg-type]

    @property
    def fields(self) -> frozenset[str]:
        """The names of the matrices that the data has."""
        return frozenset({"close", *(name for name in _OPTIONAL if getattr(self, name) is not None)})

    @cached_property
    def tradable(self) -> Bools:
        """The cells with a fresh, trusted price, on which an order can fill."""
        tradable = np.isfinite(self.close)
        for carried in (self.suspended, self.shut):
            if carried is not None:
                tradable &= ~carried
        return tradable

    @cached_property
    def tickers(self) -> tuple[str, ...]:
        """What the user's files call each security."""
        return tuple(self.successors.get(symbol, (symbol,))[0] for symbol in self.symbols)

    def columns(self, tickers: pl.Series, bars: Ints | int) -> Ints:
        """The column that each ticker meant on a bar, or −1 for one that the market lacks."""
        firsts = tuple(symbol for symbol in self.symbols if symbol not in self.successors)
        place = {symbol: column for column, symbol in enumerate(self.symbols)}
        first = np.array([*map(place.get, firsts), -1])[symbol_positions(tickers, firsts)]
        columns = first.copy()
        if self.successors:
            reused = np.flatnonzero(np.isin(first, [place[ticker] for ticker, _ in self.successors.values()]))
            at, meant = np.broadcast_to(bars, first.shape)[reused], first[reused]
            for symbol, (ticker, start) in self.successors.items():
                columns[reused[(meant == place[ticker]) & (at >= start)]] = place[symbol]
        return columns

    @cached_property
    def last_priced(self) -> Ints:
        """Each security's last bar with a close."""
        return len(self.dates) - 1 - np.isfinite(self.close)[::-1].argmax(axis=0)

    @cached_property
    def ends(self) -> Ints:
        """The bar on which each security's holders are paid `final_close`; over `len(dates)` if it has not ended.

        That is the bar after a delisting return, or else the first over a year after the last price.
        """
        lapses = lapse_bars(self.dates, self.last_priced)
        bar, symbol = self._delistings
        ends = np.where(lapses < len(self.dates), lapses, len(self.dates) + 1)
        ends[symbol] = bar + 1
        return ends

    @cached_property
    def final_close(self) -> Floats:
        """Each security's last adjusted close, moved by its delisting return."""
        final = self.close[self.last_priced, np.arange(len(self.symbols))]
        if self.delisting_return is not None:
            final[self._delistings[1]] *= 1 + self.delisting_return[self._delistings]
        return final

    @cached_property
    def _delistings(self) -> tuple[Ints, Ints]:
        if self.delisting_return is None:
            return np.array([], dtype=np.int64), np.array([], dtype=np.int64)
        bar, symbol = np.nonzero(np.isfinite(self.delisting_return))
        last = bar >= self.last_priced[symbol]
        return bar[last], symbol[last]


def _matrices(clean: CleanPrices) -> dict[str, Floats]:
    rows, verdicts, shape = clean.rows, clean.verdicts, (len(clean.dates), len(clean.symbols))
    cell = clean.bar.astype(np.int64) * shape[1] + clean.column
    marks = verdicts.late_marks

    def matrix(values: Floats, is_price: bool = True) -> Floats:
        flat = np.full(shape[0] * shape[1], np.nan)
        flat[cell] = values
        if is_price:
            flat[cell[verdicts.withheld]] = np.nan
            flat[cell[marks] + shape[1]] = values[marks]
        return flat.reshape(shape)

    close, factor = _adjusted(clean)
    matrices = {"close": matrix(close)}
    del close
    units = [(move.row, 1 / move.traded_unit) for move in verdicts.moves if move.traded_unit != 1]
    matrices["raw_close"] = (
        matrices["close"] if factor is None else matrix(_chained(clean, rows.column("close"), units))
    )
    for name, wild in clean.wild_ranges.items():
        matrices[name] = matrix(rows.column(name) if factor is None else rows.column(name) * factor)
        matrices[name].flat[cell[wild]] = np.nan
    if rows.has("volume"):
        matrices["volume"] = matrix(rows.column("volume"))
    if clean.delisting_return is not None:
        matrices["delisting_return"] = matrix(clean.delisting_return, is_price=False)
    return matrices


def _adjusted(clean: CleanPrices) -> tuple[Floats, Floats | None]:
    """Each row's adjusted close on its security's first basis, and its ratio to the quoted one if they differ."""
    rows, verdicts = clean.rows, clean.verdicts
    close = _chained(clean, rows.adjusted, verdicts.adjusted_steps)
    if not rows.has("adj_close"):
        return close, close / rows.column("close") if verdicts.adjusted_steps else None
    factor, first_used = close / rows.column("close"), clean.firsts.copy()
    while (unused := np.isin(first_used, verdicts.withheld) & (first_used + 1 < clean.stops)).any():
        first_used += unused
    base = np.repeat(factor[first_used], clean.stops - clean.firsts)
    factor /= base
    return np.divide(close, base, out=base), factor


def _chained(clean: CleanPrices, values: Floats, steps: list[tuple[int, float]]) -> Floats:
    """The values, multiplied by each step from its row to its security's last."""
    values = values.copy() if steps else values
    for row, step in steps:
        values[row : clean.stops[np.searchsorted(clean.stops, row, "right")]] *= step
    return values


def _carry_closes(clean: CleanPrices, matrices: dict[str, Floats]) -> dict[str, Bools]:
    """Carry closes over the days on which a name's exchange is shut, so that its features' windows stay whole."""
    close, masks = matrices["close"], {}
    marks, idle = clean.verdicts.late_marks, np.flatnonzero(clean.suspended)
    if marks or len(idle):
        masks["suspended"] = np.zeros(close.shape, dtype=bool)
        masks["suspended"][clean.bar[idle], clean.column[idle]] = True
        masks["suspended"][clean.bar[marks] + 1, clean.column[marks]] = True
    bar, row = clean.shut_cells()
    trusted = np.isfinite(close[clean.bar[row], clean.column[row]]) & ~clean.suspended[row]
    if trusted.any():
        column = clean.column[row[trusted]]
        cells, last = (bar[trusted], column), (clean.bar[row[trusted]], column)
        masks["shut"] = np.zeros(close.shape, dtype=bool)
        masks["shut"][cells] = True
        for name, matrix in matrices.items():
            if name != "delisting_return":
                matrix[cells] = 0.0 if name == "volume" else (matrix if name == "raw_close" else close)[last]
    return masks
