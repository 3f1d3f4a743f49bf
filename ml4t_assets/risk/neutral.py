"""Scores or labels with their groups' means and their relation to beta or a style removed."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from ml4t_assets.arrays import Floats, Ints
from ml4t_assets.errors import InputError, suggest
from ml4t_assets.market.groups import Groups
from ml4t_assets.risk.exposures import STYLES
from ml4t_assets.risk.model import RiskModel


def group_columns(names: Sequence[str], groups: Groups | None) -> list[str]:
    """Those of the names that are group columns. Any other must be `beta` or a style."""
    columns = () if groups is None else groups.columns
    for name in names:
        if name not in (known := (*columns, *STYLES)):
            hint = "" if columns else " A sector or the like needs a `groups` file."
            raise InputError(f"There is no exposure named '{name}'. {suggest(name, known)}{hint}")
    return [name for name in names if name in columns]


def neutralise(
    values: Floats,
    bar: Ints,
    symbol: Ints,
    names: Sequence[str],
    groups: Groups | None,
    risk: RiskModel | None,
) -> Floats:
    """Each bar's values less their least-squares fit on a constant and the named exposures, as known then.

    Args:
        values, bar, symbol: a row for each value, sorted by bar. NaN stays NaN.
        names: group columns, `beta` or styles. Names without a group form one of their own.
        groups: needed for a group column.
        risk: needed for `beta` or a style, which are left out before its first estimate.

    Example:
        >>> neutralise(np.array([1.0, 2.0, 6.0]), np.zeros(3, int), np.arange(3), [], None, None).tolist()
        [-2.0, -1.0, 3.0]
    """
    columns = group_columns(names, groups)
    codes = [groups.codes(column) for column in columns if groups is not None]
    characteristics = [name for name in names if name not in columns]
    if characteristics and risk is None:
        raise ValueError(f"Removing {characteristics[0]} needs a risk model.")
    result = np.full(len(values), np.nan)
    for start, stop in pairwise([0, *(np.flatnonzero(np.diff(bar)) + 1), len(bar)]):
        rows = start + np.flatnonzero(np.isfinite(values[start:stop]))
        if len(rows):
            day, symbols = int(bar[start]), symbol[rows]
            members = [np.unique(each[day, symbols], return_inverse=True)[1] for each in codes]
            others = [member == group for member in members[1:] for group in range(member.max())]
            if risk is not None and risk.covers(day):
                others += [risk.characteristic(name, day, symbols) for name in characteristics]
            result[rows] = _residual(
                values[rows], members[0] if members else np.zeros(len(rows), int), others
            )
    return result


def _residual(values: Floats, group: Ints, others: list[Floats]) -> Floats:
    """Demeaning everything within the groups stands for their dummies (Frisch and Waugh 1933)."""
    sizes = np.bincount(group)
    residual, *design = (each - (np.bincount(group, each) / sizes)[group] for each in (values, *others))
    if design:
        matrix = np.column_stack(design)
        residual -= matrix @ np.linalg.lstsq(matrix, residual, rcond=1e-10)[0]
    # Where nothing is left, rounding must not rank the names.
    return np.where(np.abs(residual) > 1e-12 * np.abs(values).max(), residual, 0.0)
