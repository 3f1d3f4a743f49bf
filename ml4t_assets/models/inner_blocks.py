"""Purged splits inside a training window, on which a model may choose its own settings."""

from dataclasses import replace

import numpy as np

from ml4t_assets.arrays import Ints
from ml4t_assets.errors import FitError
from ml4t_assets.models.contract import Labels, Rows


def inner_splits(step: Ints, clear_step: Ints, blocks: int, block_dates: int) -> list[tuple[Ints, Ints]]:
    """Positions (to train on, to test on) for each of the last blocks of dates, earliest first.

    A block trains on the rows whose labels are clear when it starts. In a short window the blocks shrink,
    so that together they take at most a third of the dates.
    """
    dates = np.unique(step)
    length = max(1, min(block_dates, len(dates) // (3 * blocks)))
    splits: list[tuple[Ints, Ints]] = []
    for first in range(len(dates) - blocks * length, len(dates), length):
        if first < 1 or not (clear := clear_step <= dates[first]).any():
            raise FitError(
                f"{len(dates)} training dates are too few to choose settings on {blocks} purged blocks. "
                "Lengthen the training window, lower inner_blocks or use a preset with fixed settings."
            )
        tested = (step >= dates[first]) & (step <= dates[first + length - 1])
        splits.append((np.flatnonzero(clear), np.flatnonzero(tested)))
    return splits


def subset(rows: Rows, labels: Labels, positions: Ints) -> tuple[Rows, Labels]:
    """Some of the training rows, by their positions in `rows.at`."""
    part = Labels(labels.value[positions], labels.clear_step[positions])
    weighted = part if labels.weight is None else part.weighted(labels.weight[positions])
    return replace(rows, at=rows.at[positions]), weighted
