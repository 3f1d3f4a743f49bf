"""Keeps a stored history when a vendor has only rescaled it, as vendors do at each dividend and split."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

import numpy as np
import polars as pl

from ml4t_assets.arrays import Bools, Floats, Ints
from ml4t_assets.market.reading.result import Reading, found

# What a study may read besides returns: the price as traded, the shares traded, or the money traded.
Level = Literal["price", "volume", "value"]

_SAMPLE = 48
_NOISE = 2e-6  # relative, of a vendor's arithmetic in single precision
# In logs: what rounding does to a factor, and to the product of a split's two factors.
_SAME, _SAME_VALUE = 1e-5, 5e-3
# No dividend or common split rescales this much: a unit was corrected.
_UNIT = np.log(60)


def reconcile(stored: pl.DataFrame, fresh: pl.DataFrame, levels: Collection[Level] = ()) -> Reading:
    """The fresh prices, with each merely rescaled symbol put back on its stored basis.

    A symbol counts as rescaled if the fresh table has all its stored bars, the prices changed throughout, and
    they changed by one factor to within the vendor's rounding. It keeps its stored rows bit for bit, and its
    new rows are scaled so that their returns are the fresh ones. Any other symbol takes the fresh rows.

    If the rescaling moves one of the `levels` that the study reads, the results must move too, and the fresh
    table is taken whole.
    """
    if stored.schema != fresh.schema or not stored.height or not fresh.height:
        return Reading(fresh, [])
    runs = _runs(stored).join(_runs(fresh), on="symbol", suffix="_fresh", maintain_order="left")
    runs = runs.filter(pl.col("len").is_between(2, pl.col("len_fresh")))
    if runs.height:
        overlap = _Overlap.of(stored, fresh, runs)
        closes = [name for name in ("close", "adj_close") if name in stored.columns]
        runs = runs.filter(np.any([overlap.changed_throughout(name) for name in closes], axis=0))
    if not runs.height:
        return Reading(fresh, [])
    overlap = _Overlap.of(stored, fresh, runs)
    rescaled, factors = _factors(overlap)
    if not rescaled.any():
        return Reading(fresh, [])
    runs, factors = runs.filter(rescaled), {name: factor[rescaled] for name, factor in factors.items()}
    if (moved := _moves_levels(factors, levels, "volume" in stored.columns)).any():
        what = (
            "Took the prices as revised, since results depend on the level of symbols whose past was rescaled"
        )
        return Reading(fresh, found("revised_levels", runs.filter(moved), what))
    table = _chain(stored, fresh, runs, factors)
    what = "Kept the stored history, and appended to it, for symbols whose past the vendor has only rescaled"
    return Reading(table, found("rescaled_history", runs, what))


def _moves_levels(factors: dict[str, Floats], levels: Collection[Level], has_volume: bool) -> Bools:
    price = np.log(factors["close"])
    volume = np.log(factors.get("volume", np.ones(len(price))))
    shares_moved = np.abs(volume) > _SAME_VALUE
    moves = {
        "price": np.abs(price) > _SAME,
        "volume": shares_moved,
        "value": has_volume
        & (np.abs(price + volume * shares_moved) > np.where(shares_moved, _SAME_VALUE, _SAME)),
    }
    return np.any([np.abs(price) > _UNIT, *(moves[level] for level in levels)], axis=0)


def _runs(table: pl.DataFrame) -> pl.DataFrame:
    runs = table["symbol"].rle().struct.unnest().select(symbol="value", len=pl.col("len").cast(pl.Int64))
    return runs.with_columns(first=pl.col("len").cum_sum() - pl.col("len"))


def _rows(firsts: pl.Series, lengths: pl.Series) -> Ints:
    """The ranges [first, first + length), one after another."""
    counts = lengths.to_numpy()
    return np.arange(counts.sum()) + np.repeat(firsts.to_numpy() - (np.cumsum(counts) - counts), counts)


@dataclass(frozen=True)
class _Overlap:
    """The stored rows of some symbols, beside as many of their fresh rows."""

    stored: pl.DataFrame
    fresh: pl.DataFrame
    stored_rows: Ints
    fresh_rows: Ints
    starts: Ints
    lengths: Ints

    @classmethod
    def of(cls, stored: pl.DataFrame, fresh: pl.DataFrame, runs: pl.DataFrame) -> "_Overlap":
        lengths = runs["len"].to_numpy()
        rows = _rows(runs["first"], runs["len"]), _rows(runs["first_fresh"], runs["len"])
        return cls(stored, fresh, *rows, np.cumsum(lengths) - lengths, lengths)

    def pair(self, name: str) -> tuple[Floats, Floats]:
        old, new = (table[name].to_physical().to_numpy() for table in (self.stored, self.fresh))
        return old[self.stored_rows], new[self.fresh_rows]

    def each(self, reduction: np.ufunc, values: np.ndarray) -> np.ndarray:
        return reduction.reduceat(values, self.starts)

    def spread(self, values: np.ndarray) -> np.ndarray:
        return np.repeat(values, self.lengths)

    def changes(self, name: str) -> Ints:
        old, new = self.pair(name)
        return self.each(np.add, ((old != new) & ~(np.isnan(old) & np.isnan(new))).astype(np.int32))

    def changed_throughout(self, name: str) -> Bools:
        """A small dividend leaves some rounded prices as they were; an edit leaves nearly all."""
        changes = self.changes(name)
        return (2 * changes > self.lengths) | (changes >= np.maximum(20, self.lengths / 10))


def _factors(overlap: _Overlap) -> tuple[Bools, dict[str, Floats]]:
    """Which symbols are only rescaled, and each column's factor from fresh values to the stored basis."""
    names, lasts = overlap.stored.columns, overlap.starts + overlap.lengths - 1
    rescaled = np.ones(len(lasts), dtype=bool)
    factors: dict[str, Floats] = {}
    moved = overlap.changed_throughout("close")
    for name in sorted(set(names) - {"symbol"}, key=lambda name: name != "close"):
        same = overlap.changes(name) == 0
        if name not in ("close", "adj_close") and (
            not moved.any() or name in ("timestamp", "delisting_return")
        ):
            rescaled &= same
            continue
        old, new = overlap.pair(name)
        rescaled &= overlap.each(np.logical_and, np.isnan(old) == np.isnan(new))
        if name == "volume":
            fits, factors[name] = _volume_fits(overlap, old, new)
            rescaled &= same | (moved & fits)
        elif name in ("close", "adj_close"):
            factors[name] = old[lasts] / new[lasts]
            if not same.all():
                rescaled &= same | (overlap.changed_throughout(name) & _returns_match(overlap, old, new))
        else:
            factors[name] = factors["close"]
            rescaled &= np.where(moved, _follows_close(overlap, old, new), same)
    return rescaled, factors


def _rounding(overlap: _Overlap, new: Floats, fewest_decimals: int = 2) -> tuple[Floats, Floats]:
    """Per symbol, the decimals and the significant digits that the vendor writes, judged from a sample."""
    picks = overlap.starts[:, None] + np.arange(_SAMPLE) * (overlap.lengths[:, None] - 1) // (_SAMPLE - 1)
    sample = np.column_stack([new[picks], overlap.each(np.fmin, new), overlap.each(np.fmax, new)])
    sample[~(sample > 0)] = 1000.0
    decimals = np.full(sample.shape, 17.0)
    for places in range(12, fewest_decimals - 1, -1):
        decimals[np.abs(np.round(sample, places) - sample) <= 2e-16 * sample] = places
    digits = decimals + np.floor(np.log10(sample)) + 1
    digits[sample == 1000.0] = 0
    return decimals.max(axis=1), np.maximum(digits.max(axis=1), 5)


def _units(overlap: _Overlap, old: Floats, new: Floats, fewest_decimals: int = 2) -> tuple[Floats, Floats]:
    """The step to which the vendor would round each stored and each fresh value."""
    decimals, digits = _rounding(overlap, new, fewest_decimals)
    fixed, relative = overlap.spread(10.0**-decimals), overlap.spread(10.0 ** (1 - digits))
    old_unit, new_unit = (
        np.maximum(fixed, relative * 10.0 ** np.floor(np.log10(np.fmax(values, 1e-300))))
        for values in (old, new)
    )
    return old_unit, new_unit


def _tolerance(overlap: _Overlap, old: Floats, new: Floats) -> tuple[Floats, Floats]:
    """How far rounding can move each log(new / old), and the rounding step of each stored value."""
    old_unit, new_unit = _units(overlap, old, new)
    # A row appended earlier was rounded on a basis between the stored one and today's.
    return 0.505 * (np.maximum(old_unit / old, new_unit / new) + new_unit / new) + _NOISE, old_unit


def _returns_match(overlap: _Overlap, old: Floats, new: Floats) -> Bools:
    tolerance, old_unit = _tolerance(overlap, old, new)
    shift = np.log(new / old)
    jumps = np.append(False, np.abs(np.diff(shift)) > tolerance[1:] + tolerance[:-1])
    jumps[overlap.starts] = False
    # Rows as the vendor wrote them must share one factor. Appended rows drift a little at each rescaling.
    steps = old / old_unit
    appended = np.cumsum(np.abs(steps - np.round(steps)) > 1e-6)
    tolerance = np.where(
        appended > overlap.spread(np.append(0, appended)[overlap.starts]), 10 * tolerance, tolerance
    )
    one_factor = overlap.each(np.fmax, shift - tolerance) <= overlap.each(np.fmin, shift + tolerance)
    return one_factor & ~overlap.each(np.logical_or, jumps)


def _follows_close(overlap: _Overlap, old: Floats, new: Floats) -> Bools:
    old_close, new_close = overlap.pair("close")
    tolerance = _tolerance(overlap, old, new)[0] + _tolerance(overlap, old_close, new_close)[0]
    return ~overlap.each(np.logical_or, np.abs(np.log(new / old * old_close / new_close)) > tolerance)


def _volume_fits(overlap: _Overlap, old: Floats, new: Floats) -> tuple[Bools, Floats]:
    old_total, new_total = (overlap.each(np.add, np.nan_to_num(values)) for values in (old, new))
    traded = (old_total > 0) & (new_total > 0)
    factor = np.divide(old_total, new_total, out=np.ones(len(traded)), where=traded)
    old_unit, new_unit = _units(overlap, old, new, fewest_decimals=-2)
    step = np.maximum(old_unit + new_unit * overlap.spread(factor), np.minimum(old * 1e-3, 1))
    # The factor is itself known only to within the rounding of the totals.
    blur = np.divide(overlap.each(np.add, step), old_total, out=np.zeros(len(traded)), where=traded)
    apart = np.abs(new * overlap.spread(factor) - old) > step + old * overlap.spread(blur + 1e-12)
    return traded & ~overlap.each(np.logical_or, apart), np.where(np.abs(factor - 1) > blur, factor, 1.0)


def _chain(
    stored: pl.DataFrame, fresh: pl.DataFrame, runs: pl.DataFrame, factors: dict[str, Floats]
) -> pl.DataFrame:
    kept, replaced = _rows(runs["first"], runs["len"]), _rows(runs["first_fresh"], runs["len"])
    added = runs["len_fresh"] - runs["len"]
    appended = _rows(runs["first_fresh"] + runs["len"], added)
    columns = []
    for name, factor in factors.items():
        values = fresh[name].to_numpy().copy()
        values[replaced] = stored[name].to_numpy()[kept]
        values[appended] *= np.repeat(factor, added.to_numpy())
        columns.append(pl.Series(name, values, nan_to_null=True))
    return fresh.with_columns(columns)
