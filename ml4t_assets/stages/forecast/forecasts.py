"""One configuration's forecasts on one fold, at each checkpoint: the unit of work and of storage."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import polars as pl

from ml4t_assets.arrays import Floats, Ints
from ml4t_assets.engine.artifact import Artifact
from ml4t_assets.folds import Fold
from ml4t_assets.stages.data.panels import Panel
from ml4t_assets.study.configs import Config
from ml4t_resources.store import Contents

FORECASTS = "forecasts.parquet"


@dataclass(eq=False)
class Forecasts(Artifact):
    """A column of float32 forecasts: all the rows owed at the first checkpoint, then at the next."""

    kind: ClassVar[str] = "forecasts"

    config: Config
    panel: Panel
    fold: Fold
    checkpoints: tuple[int | None, ...]

    @property
    def rows(self) -> Ints:
        """The panel's rows that it owes. Kept by each of a study's many fits, they would take gigabytes."""
        return self._scored_rows if self.config.coverage.scores else self._owed()

    @cached_property
    def _scored_rows(self) -> Ints:
        return self._owed()

    def _owed(self) -> Ints:
        return self.panel.owed([self.fold], self.config.coverage)[0]

    @property
    def inputs(self) -> "Sequence[Forecasts]":
        """The forecasts that it is made from."""
        return ()

    def values(self) -> Floats:
        """Shape (checkpoints, rows)."""
        return read_forecasts(self.make().folder).reshape(len(self.checkpoints), -1)

    def store(self, folder: Path, values: Floats, facts: Mapping[str, Any]) -> Contents:
        slots = np.repeat(np.arange(len(values), dtype=np.int16), values.shape[1])
        table = pl.DataFrame({"slot": slots, "prediction": values.astype(np.float32, copy=False).ravel()})
        table.write_parquet(folder / FORECASTS, compression="lz4", statistics=False)
        return Contents(facts, [made_from.ref for made_from in self.inputs])


def read_forecasts(folder: Path) -> Floats:
    return pl.read_parquet(folder / FORECASTS, columns=["prediction"], glob=False).to_series().to_numpy()
