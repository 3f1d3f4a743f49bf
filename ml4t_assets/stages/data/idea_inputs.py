"""What every idea on a study is compared with, stored once so that judging the next one is quick."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from safetensors.numpy import load_file, save_file

from ml4t_assets.arrays import Floats, Ints
from ml4t_assets.engine.artifact import Artifact
from ml4t_assets.panel.grid import Grid
from ml4t_assets.stages.data.panels import Keys
from ml4t_resources.store import Contents

# Features are compared on so many dates, spread evenly over validation.
COMPARED_DATES = 60
_ARRAYS = "arrays.safetensors"


@dataclass(eq=False)
class IdeaInputs(Artifact):
    """On the rows of `keys`: forward returns over each of `horizons`, and a sample of the study's features."""

    kind: ClassVar[str] = "idea_inputs"
    is_data: ClassVar[bool] = True

    keys: Keys
    horizons: tuple[int, ...]

    def identity(self) -> Any:
        return [self.keys, self.horizons, self.keys.panel.features]

    @cached_property
    def grid(self) -> Grid:
        """The rows of the keys alone."""
        whole, rows = self.keys.panel.grid, self.keys.rows
        return replace(whole, step=whole.step[rows], symbol=whole.symbol[rows], streak=whole.streak[rows])

    def build(self, folder: Path) -> Contents:
        panel, steps = self.keys.panel, np.unique(self.grid.step)
        panel.make()
        dataset, features = panel.snapshot.dataset, panel.features
        arrays = {str(bars): dataset.label(f"fwd_ret_{bars}d", self.grid).value for bars in self.horizons}
        steps = steps[:: -(-len(steps) // COMPARED_DATES)]
        spans = map(
            slice, np.searchsorted(panel.grid.step, steps), np.searchsorted(panel.grid.step, steps + 1)
        )
        sample = np.concatenate([features.values(features.names, span).T for span in spans], axis=1)
        compared = np.flatnonzero(np.isin(self.grid.step, steps))
        save_file({**arrays, "compared": compared, "sample": np.ascontiguousarray(sample)}, folder / _ARRAYS)
        return Contents({})

    def forward_return(self, horizon: int) -> Floats:
        return self._arrays[str(horizon)]

    def feature_sample(self) -> tuple[Ints, Floats]:
        """Some of the rows, and the (features, rows) matrix on them."""
        return self._arrays["compared"], self._arrays["sample"]

    @cached_property
    def _arrays(self) -> dict[str, Any]:
        return load_file(self.make().folder / _ARRAYS)
