"""Steps within one date, over its eligible names as a whole or within each of their groups."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from ml4t_assets.arrays import Bools, Floats, Ints
from ml4t_assets.features import cross_section
from ml4t_assets.features.formula import Formula, by_date
from ml4t_assets.features.inputs import ELIGIBLE

# What is left of an exposure that the others explain, as a share of its sum of squares, is only rounding.
_ROUNDING = 1e-20


@dataclass(frozen=True)
class Grouping:
    """`codes` gives each name's group on each date, or −1 where it has none."""

    codes: Formula


def _across(
    statistic: Callable[[Floats], Floats], values: Formula, grouping: Grouping | None = None
) -> Formula:
    return _within(statistic, values, ELIGIBLE, grouping and grouping.codes)


rank = partial(_across, cross_section.row_ranks)
standardised = partial(_across, cross_section.row_standardised)
winsorised = partial(_across, cross_section.row_winsorised)
mean = partial(_across, cross_section.row_means)
median = partial(_across, cross_section.row_medians)
sd = partial(_across, cross_section.row_sds)


def neutralised(values: Formula, *exposures: Formula | Grouping) -> Formula:
    """The residual of each date's least-squares fit on the exposures and a constant for each group.

    A name that lacks an exposure or a group has no value, and takes no part in the fit.
    """
    codes = [each.codes for each in exposures if isinstance(each, Grouping)]
    numbers = [each for each in exposures if isinstance(each, Formula)]
    return _neutralised(values, ELIGIBLE, len(codes), *codes, *numbers)


@by_date
def _within(
    statistic: Callable[[Floats], Floats], values: Floats, eligible: Bools, codes: Ints | None
) -> Floats:
    return _by_group(statistic, np.where(eligible, values, np.nan), eligible, codes)


@by_date
def _neutralised(values: Floats, eligible: Bools, n_groupings: int, *exposures: Floats) -> Floats:
    """The first grouping is taken out by its means (Frisch-Waugh-Lovell), and the rest by Gram-Schmidt."""
    groupings, numbers = [each.astype(np.int64) for each in exposures[:n_groupings]], exposures[n_groupings:]
    known = eligible & np.isfinite(sum(numbers, values))
    for codes in groupings:
        known &= codes >= 0

    def centred(column: Floats | Bools) -> Floats:
        first = groupings[0] if groupings else None
        return _by_group(cross_section.row_centred, np.where(known, column, np.nan), known, first)

    def without(column: Floats, units: list[Floats]) -> Floats:
        for unit in units:
            column = column - unit * cross_section.row_sums(unit * column)
        return column

    units: list[Floats] = []
    for exposure in (
        *(codes == code for codes in groupings[1:] for code in np.unique(codes[known])),
        *numbers,
    ):
        whole = centred(exposure)
        part = without(whole, units)
        size = cross_section.row_sums(part * part)
        units.append(
            np.where(size > _ROUNDING * cross_section.row_sums(whole * whole), part / np.sqrt(size), 0.0)
        )
    return without(centred(values), units)


def _by_group(
    statistic: Callable[[Floats], Floats], values: Floats, inside: Bools, codes: Ints | None
) -> Floats:
    """A statistic of rows, applied to a row for each date and group. Names not `inside` have no value."""
    if codes is None:
        return np.where(inside, statistic(values), np.nan)
    cells = np.flatnonzero(inside & (codes >= 0))
    groups = cells // values.shape[1] * (int(codes.max()) + 1) + codes.ravel()[cells]
    cells = cells[np.argsort(groups, kind="stable")]
    sizes = np.bincount(groups)
    starts, result = np.cumsum(sizes) - sizes, np.full(values.size, np.nan)
    # Groups of like size go together, so that one large group does not widen every row.
    powers = np.frexp(sizes)[1]
    for power in np.unique(powers[sizes > 0]):
        like = np.flatnonzero(powers == power)
        places = np.arange(sizes[like].max())
        used = places < sizes[like, None]
        members, rows = cells[(starts[like, None] + places)[used]], np.full(used.shape, np.nan)
        rows[used] = values.ravel()[members]
        result[members] = np.broadcast_to(statistic(rows), used.shape)[used]
    return result.reshape(values.shape)
