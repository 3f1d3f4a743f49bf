"""Training features that stay on disk, for the models that read them a column or a few rows at a time."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from ml4t_assets.arrays import Floats

LARGEST_LOADED_BYTES = 2**28
WINDOW_ROWS = 2**16
_STREAMING = tuple(f"ml4t_assets.models.{name}" for name in ("baselines", "trees.", "linear."))


def streams(module: str, feature_bytes: int) -> bool:
    """Whether the models of this module are given features of this size as `StreamedFeatures`."""
    return module.startswith(_STREAMING) and feature_bytes > LARGEST_LOADED_BYTES


class StreamedFeatures:
    """Stands in for a (rows, features) matrix in Fortran order, of which it holds one window of rows.

    It gives the same values in the same layout, so a fit's result does not depend on which it was handed.

    Args:
        read: takes names and a slice of the stored rows, and gives that part of the matrix.
        rows: the stored rows that are this matrix.
    """

    def __init__(
        self, read: Callable[[Sequence[str], slice], Floats], names: Sequence[str], rows: range
    ) -> None:
        self._read, self._names, self._rows = read, names, rows
        self.shape = len(rows), len(names)
        self._start, self._window = 0, np.empty((0, len(names)), np.float32)

    def __len__(self) -> int:
        return self.shape[0]

    @property
    def T(self) -> Iterator[Floats]:
        """Each column in turn."""
        return (self._read([name], slice(self._rows.start, self._rows.stop))[:, 0] for name in self._names)

    def __getitem__(self, rows: Any) -> Floats:
        """A slice of rows, or the rows at ascending positions."""
        if isinstance(rows, slice):
            start, stop, _ = rows.indices(len(self))
            return self._from(start, stop)[: stop - start]
        return self._from(rows[0], rows[-1] + 1)[rows - rows[0]]

    def _from(self, start: int, stop: int) -> Floats:
        if start < self._start or stop > self._start + len(self._window):
            stored = self._rows[start : max(stop, start + WINDOW_ROWS)]
            self._start, self._window = start, self._read(self._names, slice(stored.start, stored.stop))
        return self._window[start - self._start :]
