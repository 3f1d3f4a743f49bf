"""The feature matrix on disk. A column at a time is written, and a span of dates at a time is read."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from safetensors.numpy import load_file, save_file

from ml4t_assets.arrays import Floats
from ml4t_assets.engine.artifact import Artifact
from ml4t_assets.engine.asset import Asset
from ml4t_assets.engine.code_version import code_version
from ml4t_assets.engine.context import RunContext, once_per_run
from ml4t_assets.market.calendar import Sample
from ml4t_assets.panel.grid import Grid
from ml4t_assets.stages.data.prices import Prices
from ml4t_assets.stages.data.snapshot import Snapshot
from ml4t_assets.study.definition import Definition
from ml4t_resources.store import Contents

VALUES = "values.f32"
_GRID_ARRAYS = ("step_bars", "step", "symbol", "streak")


def declare(study: Definition) -> Iterator[Asset]:
    listed = [study.families, [[file.lag, file.max_age] for file in study.feature_files], study.formulas]
    code = [code_version(*study.feature_modules()), [each.version for each in study.expressions]]
    yield Asset(
        "features",
        "data",
        "A row for each eligible name and bar, with every feature as known at that close.",
        Features,
        _validation_features,
        inputs={"prices": "prices"},
        also=[listed, code, study.spec.universe.rules(), study.instrument.dataset_identity()],
        phase="predictions",
    )


@dataclass(eq=False)
class Features(Artifact):
    """Little-endian float32 columns, one after another, on the rows of a grid.

    Features are always computed on daily bars. Another sample takes its rows from the daily matrix.
    """

    kind: ClassVar[str] = "features"
    is_data: ClassVar[bool] = True

    snapshot: Snapshot
    names: tuple[str, ...]
    modules: tuple[str, ...]
    sample: Sample = "daily"
    daily: "Features | None" = None

    @classmethod
    def code(cls) -> str:
        return code_version(cls.__module__, Snapshot.__module__)

    def identity(self) -> Any:
        return [self.snapshot.identity(), self.names, self.sample, code_version(*self.modules)]

    def on(self, snapshot: Snapshot, sample: Sample) -> "Features":
        """The same features, on other data or other bars."""
        return _features(self.context, snapshot, self.names, self.modules, sample)

    def build(self, folder: Path) -> Contents:
        grid = self.snapshot.dataset.grid(self.sample, self.snapshot.since)
        save_file(
            {"days": grid.dates.astype(np.int64), **{name: getattr(grid, name) for name in _GRID_ARRAYS}},
            folder / "grid.safetensors",
        )
        (folder / "symbols.json").write_text(json.dumps(grid.symbols))
        missing = {}
        columns = self._computed(grid) if self.daily is None else self._subsampled(grid, self.daily)
        title = "Features" if self.daily is None else f"Features on {self.sample} bars"
        with (
            (folder / VALUES).open("wb") as file,
            self.context.progress.task(title, len(self.names)) as advance,
        ):
            for name, column in columns:
                file.seek(self.names.index(name) * column.nbytes)
                file.write(column.data)
                missing[name] = np.count_nonzero(np.isnan(column)) / max(len(column), 1)
                advance(1, name)
        summary = {"rows": len(grid), "features": len(self.names), "symbols": len(grid.symbols)}
        return Contents({"summary": summary, "missing": {name: missing[name] for name in self.names}})

    @cached_property
    def grid(self) -> Grid:
        folder = self.make().folder
        arrays = load_file(folder / "grid.safetensors")
        symbols = tuple(json.loads((folder / "symbols.json").read_bytes()))
        return Grid(arrays.pop("days").astype("datetime64[D]"), symbols, **arrays)

    def values(self, names: Sequence[str], rows: slice = slice(None)) -> Floats:
        """A read-only (rows, names) matrix in Fortran order, NaN where missing."""
        start, stop, _ = rows.indices(len(self.grid))
        columns = np.empty((len(names), stop - start), dtype="<f4")
        with (self.make().folder / VALUES).open("rb") as file:
            for name, column in zip(names, columns, strict=True):
                file.seek((self.names.index(name) * len(self.grid) + start) * column.itemsize)
                file.readinto(column.data)
        columns.flags.writeable = False
        return columns.T

    def _computed(self, grid: Grid) -> Iterator[tuple[str, Floats]]:
        first_bar = self.snapshot.since
        cells = grid.cells() - first_bar * len(grid.symbols)
        for name, matrix in self.snapshot.dataset.features(first_bar):
            if name in self.names:
                with np.errstate(over="ignore"):
                    column = matrix.astype("<f4", order="C").take(cells)
                column[np.isinf(column)] = np.nan
                yield name, column

    def _subsampled(self, grid: Grid, daily: "Features") -> Iterator[tuple[str, Floats]]:
        rows = np.searchsorted(daily.grid.cells(), grid.cells())
        for name in self.names:
            yield name, daily.values([name])[rows, 0]


@once_per_run
def _features(
    context: RunContext, snapshot: Snapshot, names: tuple[str, ...], modules: tuple[str, ...], sample: Sample
) -> Features:
    daily = None if sample == "daily" else _features(context, snapshot, names, modules, "daily")
    return Features(context, snapshot, names, modules, sample, daily)


def _validation_features(context: RunContext, prices: Prices) -> Features:
    plan = prices.plan
    return _features(
        context, prices.snapshot, tuple(plan.feature_names), tuple(plan.feature_modules), "daily"
    )
