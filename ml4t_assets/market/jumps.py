"""Moves too large to take on trust: bad prints, changes of unit, and jumps that the file does not explain.

A wild print is held back on its own bar, and the name's next price confirms it or not. So each bar is judged by
what was known at its close. Moves are in logs.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import date
from itertools import chain
from math import exp, isnan, log
from typing import Literal, NamedTuple

import numpy as np
import polars as pl

from ml4t_assets.arrays import Bools, Floats, Ints
from ml4t_assets.market.price_rows import PriceRows

Kind = Literal["bad_print", "unit", "split", "unexplained", "unconfirmed"]

# A move is named from LARGE, held back from WILD, and held back whatever explains it from ABSURD.
LARGE, WILD, ABSURD = log(1.4), log(1.8), log(8)
# Only a change of unit or a fault moves a price this far across a halt.
ENORMOUS = log(50)
LARGE_SDS, WILD_SDS = 8, 12
HALT_BARS = 5
_HISTORY, _LEAST_HISTORY, _LEAST_NAMES = 40, 10, 5
# A move is explained by this many times the usual volume, or by a market move of one part in _BETA.
_SURGE, _BETA = 2.5, 8
_BATCH = 50_000  # moves whose history is in memory at once
_SPLITS = np.log([5 / 4, 4 / 3, 3 / 2, 2, 5 / 2, 3, 4, 5, 6, 7, 8, 10, 12, 15, 20, 25, 30, 40, 50, 100, 1000])


@dataclass(frozen=True)
class Jump:
    """A move of `ratio` times, printed on `date`.

    Attributes:
        symbol: the security's column in the market.
        bar: the bar on which a lasting move is booked: the next, if its print was held back.
        traded_unit: the new unit of the price as traded, as a multiple of the one before.
    """

    symbol: int
    ticker: str
    date: date
    bar: int
    ratio: float
    kind: Kind
    traded_unit: float = 1.0


class Move(NamedTuple):
    """A jump by the row that printed it."""

    row: int
    bar: int
    ratio: float
    kind: Kind
    traded_unit: float = 1.0


@dataclass
class Verdicts:
    """What is to be done with the rows.

    Attributes:
        withheld: rows whose prices are not used.
        adjusted_steps: from which row on a security's adjusted prices are multiplied by what.
        late_marks: withheld falls that no next price answers. Each stands as a mark on the next bar.
    """

    moves: list[Move] = field(default_factory=list)
    withheld: list[int] = field(default_factory=list)
    adjusted_steps: list[tuple[int, float]] = field(default_factory=list)
    late_marks: list[int] = field(default_factory=list)


class _Evidence(NamedTuple):
    """What was known of a large move at its own close. `sd` is NaN for a name with little history."""

    sd: float
    after_halt: bool
    explained: bool = False
    outside_range: bool = False

    def limit(self, least: float, sds: float, without_history: float) -> float:
        return without_history if isnan(self.sd) else min(max(least, sds * self.sd), ABSURD)

    def is_wild(self, move: float) -> bool:
        if self.outside_range:
            return abs(move) > LARGE
        if self.after_halt:
            return abs(move) > ENORMOUS
        return abs(move) > (ABSURD if self.explained else self.limit(WILD, WILD_SDS, ABSURD))

    def is_notable(self, move: float) -> bool:
        return abs(move) > (ABSURD if self.explained else self.limit(LARGE, LARGE_SDS, WILD))

    def tolerance(self) -> float:
        """How far the bar's own return may blur a round ratio."""
        return 0.1 if isnan(self.sd) else min(max(0.1, 5 * self.sd), 0.3)


@dataclass
class JumpScreen:
    """Judges the large moves of rows that are sorted by security and bar.

    Attributes:
        continues: whether the row before is the same security's.
        settled: the user's word on some rows: real, bad_print or split, with a split's ratio or NaN.
    """

    rows: PriceRows
    bar: Ints
    continues: Bools
    suspended: Bools
    delisting: Floats | None
    n_bars: int
    settled: Mapping[int, tuple[str, float]]

    def __post_init__(self) -> None:
        self.close, self.traded = self.rows.adjusted, self.rows.column("close")
        self.volume = self.rows.column("volume") if self.rows.has("volume") else None
        ranged = self.rows.has("high") and self.rows.has("low")
        self.range = (self.rows.column("low"), self.rows.column("high")) if ranged else None
        self.verdicts = Verdicts()

    def judge(self) -> Verdicts:
        doubtful = self._moves_beyond(self.close, LARGE)
        misquoted = self._misquoted(doubtful)
        doubtful[list(self.settled)] = True
        rows = np.flatnonzero(doubtful | misquoted)
        resume, batches = 0, np.array_split(rows, len(rows) // _BATCH + 1)
        for row, evidence in zip(
            rows.tolist(), chain.from_iterable(map(self._evidence, batches)), strict=True
        ):
            if row >= resume:
                series = self.close if doubtful[row] else self.traded
                resume = self._follow(series, row, evidence if doubtful[row] else _Evidence(0.0, False))
        return self.verdicts

    def _moves_beyond(self, series: Floats, size: float) -> Bools:
        ratio = series[1:] / series[:-1]
        return np.append(False, (ratio > exp(size)) | (ratio < exp(-size))) & self.continues

    def _misquoted(self, doubtful: Bools) -> Bools:
        """Closes that jump beside a steady adjusted close, as at a split, where no split is likely."""
        if not self.rows.has("adj_close"):
            return np.zeros(len(doubtful), dtype=bool)
        jumps = self._moves_beyond(self.traded, WILD) & ~doubtful
        rows = np.flatnonzero(jumps)
        jumps[rows] = np.abs(np.log(self.traded[rows] / self.traded[rows - 1])) > ENORMOUS + 0.3
        jumps[rows] |= self._outside_range(rows)
        return jumps

    def _outside_range(self, rows: Ints) -> Bools:
        if self.range is None:
            return np.zeros(len(rows), dtype=bool)
        low, high = self.range
        return (self.traded[rows] < low[rows] / 1.2) | (self.traded[rows] > high[rows] * 1.2)

    def _follow(self, series: Floats, first: int, evidence: _Evidence) -> int:
        """Settle the prints from row `first` until one is trusted, and give the row after that one."""
        trusted, held = first - 1 if self.continues[first] else None, None
        row = first
        while row == first or (row < len(series) and self.continues[row]):
            if self.settled.get(row, ("",))[0] == "bad_print":
                self.verdicts.withheld.append(row)
                # A first price is measured against the next.
                other = row + self.continues[row + 1 : row + 2].any() if trusted is None else trusted
                self._name(row, row, log(series[row] / series[other]), "bad_print")
            elif trusted is None:
                return row + 1
            else:
                if held is not None and _is_nearer(series[row], series[held], series[trusted]):
                    self._confirm(series, trusted, held, row, evidence)
                    trusted, evidence = held, _Evidence(np.nan, False)
                elif held is not None:
                    self._refute(series, trusted, held, row, evidence)
                if self._accepts(series, trusted, row, evidence, name_it=held is None):
                    return row + 1
                held = row
                self.verdicts.withheld.append(row)
                self._mark_if_unanswered(series, trusted, row)
            row += 1
        if held is not None and trusted is not None:
            self._name(held, held, log(series[held] / series[trusted]), "unconfirmed")
        return row

    def _accepts(self, series: Floats, trusted: int, row: int, evidence: _Evidence, name_it: bool) -> bool:
        move = log(series[row] / series[trusted])
        word, ratio = self.settled.get(row, ("", np.nan))
        # The fall that a vendor reports with a delisting is no accident.
        delists = move < 0 and self.delisting is not None and not isnan(self.delisting[row])
        if word == "split":
            self.verdicts.adjusted_steps.append((row, _split_ratio(move) if isnan(ratio) else ratio))
            self._name(row, row, move, "split")
        elif word != "real" and not delists:
            if evidence.is_wild(move):
                return False
            if name_it and evidence.is_notable(move):
                self._name(row, row, move, "unexplained")
        return True

    def _refute(self, series: Floats, trusted: int, held: int, row: int, evidence: _Evidence) -> None:
        """A print that the next one only half undoes was a real move, and is not called bad."""
        move, left = log(series[held] / series[trusted]), log(series[row] / series[trusted])
        if left / move < 0.25 or abs(move) > ABSURD:
            self._name(held, held, move, "bad_print")
        elif evidence.is_notable(left) and not evidence.is_wild(left):
            self._name(held, row, left, "unexplained")

    def _confirm(self, series: Floats, trusted: int, held: int, row: int, evidence: _Evidence) -> None:
        if series is not self.close:
            return  # The adjusted close has allowed for it.
        move = log(series[held] / series[trusted])
        power = round(move / log(10))
        if abs(power) < 2 or abs(move - power * log(10)) > evidence.tolerance() or evidence.after_halt:
            self._name(held, row, move, "unexplained")
            return
        self.verdicts.adjusted_steps.append((held, 10.0**-power))
        # A first price has nothing to vouch for it, so it does not set the unit.
        as_traded = (
            self.continues[trusted] and abs(log(self.traded[held] / self.traded[trusted]) - move) < WILD
        )
        self._name(held, row, move, "unit", 10.0**power if as_traded else 1.0)

    def _mark_if_unanswered(self, series: Floats, trusted: int, row: int) -> None:
        """A last price is never confirmed, and a holder must not be spared its loss."""
        after = self.bar[row] + 1
        answered = row + 1 < len(series) and self.continues[row + 1] and self.bar[row + 1] == after
        falls = series is self.close and -ENORMOUS < log(series[row] / series[trusted]) < 0
        if falls and not answered and after < self.n_bars:
            self.verdicts.late_marks.append(row)

    def _name(self, row: int, booked_on: int, move: float, kind: Kind, unit: float = 1.0) -> None:
        marked = self.verdicts.late_marks[-1:] == [row]
        bar = self.bar[row] + 1 if marked else self.bar[booked_on]
        kind = "unexplained" if marked and kind == "unconfirmed" else kind
        self.verdicts.moves.append(Move(row, int(bar), exp(move), kind, unit))

    def _evidence(self, rows: Ints) -> Iterator[_Evidence]:
        starts = np.flatnonzero(~self.continues)
        first = starts[np.searchsorted(starts, rows, "right") - 1]
        past = np.maximum(rows[:, None] - np.arange(_HISTORY + 1, 0, -1), first[:, None])
        known = past[:, 1:] > past[:, :-1]
        sizes = np.where(known, np.abs(np.diff(np.log(self.close[past]), axis=1)), np.nan)
        # The upper quartile of a normal's size is 1.15 sd. It ignores earlier jumps and most stale closes.
        sd = np.where(known.sum(axis=1) >= _LEAST_HISTORY, _quantile(sizes, 0.75) / 1.15, np.nan)
        previous = past[:, -1]
        idle = np.maximum(self.bar[rows] - self.bar[previous] - 1, 0)
        idle += self.suspended[past[:, -HALT_BARS:]].sum(axis=1)
        move = np.log(self.close[rows] / self.close[previous])
        explained = self._bears_out(rows, past, move)
        still_open = ~explained & (np.abs(move) > LARGE_SDS * sd)
        market = self._market_moves(self.bar[rows[still_open]])
        explained[still_open] = (market > sd[still_open]) & (np.abs(move[still_open]) < _BETA * market)
        outside = self._outside_range(rows)
        facts = sd * np.sqrt(idle + 1), idle >= HALT_BARS, explained & ~outside, outside
        return map(_Evidence, *(fact.tolist() for fact in facts))

    def _bears_out(self, rows: Ints, past: Ints, move: Floats) -> Bools:
        """Whether the bar's own trading shows news. A split or a bad print widens no range, and raises
        either the shares traded or the money, but not both."""
        surge, size = np.zeros(len(rows)), np.abs(move)
        if self.volume is not None:
            usual = _quantile(self.volume[past], 0.5)
            np.divide(self.volume[rows], usual, out=surge, where=usual > 0)
        news = surge * np.exp(np.minimum(move, 0)) > _SURGE
        if self.range is not None:
            wide = self.range[1][rows] > self.range[0][rows] * np.exp(size / 4)
            news |= wide & ((size < WILD) | (surge > _SURGE))
        return news

    def _market_moves(self, bars: Ints) -> Floats:
        """The size of the median name's move on these bars; 0 among few names, or if that is itself large."""
        if not len(bars):
            return np.zeros(0)
        wanted, sizes = np.zeros(self.n_bars, dtype=bool), np.zeros(self.n_bars)
        wanted[bars] = True
        rows = np.flatnonzero(wanted[self.bar] & self.continues)
        moves = pl.DataFrame({"bar": self.bar[rows], "move": np.log(self.close[rows] / self.close[rows - 1])})
        usual = moves.group_by("bar").agg(pl.col("move").median().abs(), pl.len())
        usual = usual.filter(pl.col("len") >= _LEAST_NAMES, pl.col("move") < LARGE)
        sizes[usual["bar"].to_numpy()] = usual["move"].to_numpy()
        return sizes[bars]


def _is_nearer(price: float, this: float, that: float) -> bool:
    return abs(log(price / this)) < abs(log(price / that))


def _quantile(values: Floats, share: float) -> Floats:
    """Of each row's values that are not NaN, without interpolation."""
    places = np.maximum(np.ceil(np.isfinite(values).sum(axis=1) * share).astype(np.int64) - 1, 0)
    return np.sort(values, axis=1)[np.arange(len(values)), places]


def _split_ratio(move: float) -> float:
    """The new shares for an old one: the nearest usual ratio, or else whatever leaves the bar no return."""
    nearest = _SPLITS[np.abs(_SPLITS - abs(move)).argmin()]
    size = nearest if abs(nearest - abs(move)) < 0.08 else abs(move)
    return exp(size if move < 0 else -size)
