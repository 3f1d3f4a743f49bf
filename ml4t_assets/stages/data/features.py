"""Features on disk, in a block for each family, file, plugin or formula, so that adding one computes one.

A column at a time is written, and a span of dates at a time is read.
"""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import groupby
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from safetensors.numpy import load_file, save_file

from ml4t_assets.arrays import Floats
from ml4t_assets.engine.artifact import Artifact, plain
from ml4t_assets.engine.asset import Asset
from ml4t_assets.engine.code_version import code_version
from ml4t_assets.engine.context import RunContext, once_per_run
from ml4t_assets.features.catalog import FAMILIES, FamilyChoice, family_module, in_order
from ml4t_assets.features.definition import FeatureDefinition
from ml4t_assets.market.calendar import Sample
from ml4t_assets.panel.grid import Grid
from ml4t_assets.parallel import map_behind, map_threads
from ml4t_assets.stages.data.prices import Prices
from ml4t_assets.stages.data.snapshot import Snapshot
from ml4t_assets.study.definition import Definition
from ml4t_resources.digests import digest
from ml4t_resources.store import Contents, Ref

VALUES = "values.f32"
_GRID_ARRAYS = ("step_bars", "step", "symbol", "streak")
# The parts of a snapshot's identity that decide only some of the features, and none of the rows.
_NOT_OF_THE_ROWS = ("groups", "benchmark", "formulas", "families", "files", "expressions")
Columns = Iterable[tuple[str, Floats]]


def all_feature_code() -> str:
    """The version of every family's code, listed or not, by which a plan tells an upgrade from an edit."""
    return code_version(
        __name__, Snapshot.__module__, *(family_module(FamilyChoice(family=each)) for each in FAMILIES)
    )


def declare(study: Definition) -> Iterator[Asset]:
    families = study.families and in_order(study.families)
    listed = [families, [[file.lag, file.max_age] for file in study.feature_files], study.formulas]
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
class StoredGrid(Artifact):
    """The keys of the rows that features and labels share. No feature can change them."""

    kind: ClassVar[str] = "grid"
    is_data: ClassVar[bool] = True

    snapshot: Snapshot
    sample: Sample

    def identity(self) -> Any:
        rows = {key: part for key, part in self.snapshot.identity().items() if key not in _NOT_OF_THE_ROWS}
        code = code_version(Snapshot.__module__, *self.snapshot.study.instrument.dataset_modules)
        return [rows, self.sample, code]

    def build(self, folder: Path) -> Contents:
        grid = self.grid
        arrays = {"days": grid.dates.astype(np.int64), **{name: getattr(grid, name) for name in _GRID_ARRAYS}}
        save_file(arrays, folder / "grid.safetensors")
        (folder / "symbols.json").write_text(json.dumps(grid.symbols))
        return Contents({"summary": {"rows": len(grid), "symbols": len(grid.symbols)}})

    @cached_property
    def grid(self) -> Grid:
        """Read if it is stored, and otherwise worked out without being stored."""
        if not (stored := self.find()):
            return self.snapshot.dataset.grid(self.sample, self.snapshot.since)
        arrays = load_file(stored.folder / "grid.safetensors")
        symbols = tuple(json.loads((stored.folder / "symbols.json").read_bytes()))
        return Grid(arrays.pop("days").astype("datetime64[D]"), symbols, **arrays)


@dataclass(eq=False)
class FeatureBlock(Artifact):
    """Little-endian float32 columns, one after another.

    Attributes:
        identities: each column's identity, by its feature's name.
    """

    kind: ClassVar[str] = "feature_block"
    is_data: ClassVar[bool] = True

    rows: StoredGrid
    identities: Mapping[str, str]

    def identity(self) -> Any:
        return list(self.identities.values())

    def build(self, folder: Path) -> Contents:
        return self.fill(_computed(self.rows, list(self.identities)), folder)

    def fill(self, columns: Columns, folder: Path) -> Contents:
        """Write its columns, which come in their order."""
        with (folder / VALUES).open("wb") as file:

            def write(named: tuple[str, Floats]) -> float:
                column = named[1]
                file.write(column.data)
                return float(np.count_nonzero(np.isnan(column)) / max(len(column), 1))

            return Contents({"missing": map_behind(write, columns)})

    def read_into(self, column: Floats, name: str, first_row: int) -> None:
        with (self.make().folder / VALUES).open("rb") as file:
            file.seek((list(self.identities).index(name) * len(self.rows.grid) + first_row) * column.itemsize)
            file.readinto(column.data)


@dataclass(eq=False)
class Features(Artifact):
    """A study's features on the rows of a grid. Its parts are their blocks.

    Features are always computed on daily bars. Another sample takes its rows from the daily blocks.
    """

    kind: ClassVar[str] = "features"
    is_data: ClassVar[bool] = True

    snapshot: Snapshot
    definitions: tuple[FeatureDefinition, ...]
    sample: Sample = "daily"

    @classmethod
    def code(cls) -> str:
        return code_version(cls.__module__, Snapshot.__module__)

    def identity(self) -> Any:
        return [self.rows, self.names, list(self._blocks.values())]

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(each.name for each in self.definitions)

    @cached_property
    def rows(self) -> StoredGrid:
        return _stored_grid(self.context, self.snapshot, self.sample)

    @property
    def grid(self) -> Grid:
        return self.rows.grid

    def identity_of(self, names: Iterable[str]) -> list[str]:
        """What decides these features' values. Whatever reads some must have this in its own identity."""
        return [self._identities[name] for name in names]

    def recipe_of(self, names: Iterable[str]) -> list[str]:
        """The same without the rows and the code: their steps, and the files and plugins that they read."""
        return [self._recipes[name] for name in names]

    def on(self, snapshot: Snapshot, sample: Sample) -> "Features":
        """The same features, on other data or other bars."""
        return features_of(self.context, snapshot, self.definitions, sample)

    @property
    def refs(self) -> list[Ref]:
        """All that it may store."""
        return list(dict.fromkeys(each.ref for each in (self, self.rows, *self._blocks.values())))

    def store(self, names: Sequence[str]) -> None:
        """Compute the blocks that hold these features, unless they are stored."""
        if self._unstored(names):
            with self.context.workspace.store.claim(f"features on {self.rows.ref}"):
                if unstored := self._unstored(names):
                    self._write_blocks(unstored)

    def build(self, folder: Path) -> Contents:
        self.store(self.names)
        blocks = dict.fromkeys(self._blocks.values())
        missing = {
            name: share
            for block in blocks
            for name, share in zip(block.identities, block.read().facts["missing"], strict=True)
        }
        summary = {**self.rows.make().facts["summary"], "features": len(self.names)}
        return Contents({"summary": summary, "missing": missing}, self.refs[1:])

    def values(self, names: Sequence[str], rows: slice = slice(None)) -> Floats:
        """A read-only (rows, names) matrix in Fortran order, NaN where missing."""
        self.store(names)
        start, stop, _ = rows.indices(len(self.grid))
        columns = np.empty((len(names), stop - start), dtype="<f4")
        map_threads(
            lambda at: self._blocks[names[at]].read_into(columns[at], names[at], start), range(len(names))
        )
        columns.flags.writeable = False
        return columns.T

    def _unstored(self, names: Sequence[str]) -> list[str]:
        """The features of the blocks that these still need. Equal formulas under two names are one block."""
        wanted = {self._blocks[name] for name in names}
        blocks = {each.hash: each for each in self._blocks.values() if each in wanted and not each.find()}
        return [name for block in blocks.values() for name in block.identities]

    def _write_blocks(self, names: Sequence[str]) -> None:
        """All in one pass, so that families share their common steps."""
        is_daily = self.sample == "daily"
        columns = _computed(self.rows, names) if is_daily else self._subsampled(names)
        title = "Features" if is_daily else f"Features on {self.sample} bars"
        with self.context.progress.task(title, len(names)) as advance:

            def counted() -> Columns:
                for name, column in columns:
                    advance(1, name)
                    yield name, column

            for block, own in groupby(counted(), lambda named: self._blocks[named[0]]):
                block.write(partial(block.fill, own))

    def _subsampled(self, names: Sequence[str]) -> Columns:
        daily = self.on(self.snapshot, "daily")
        daily.store(names)
        rows = np.searchsorted(daily.grid.cells(), self.grid.cells())
        return ((name, daily.values([name])[rows, 0]) for name in names)

    @cached_property
    def _blocks(self) -> dict[str, FeatureBlock]:
        """Each feature's block."""
        members: dict[str, dict[str, str]] = {}
        for each in self.definitions:
            members.setdefault(each.block, {})[each.name] = self._identities[each.name]
        blocks = {
            key: FeatureBlock(self.context, self.rows, identities) for key, identities in members.items()
        }
        return {each.name: blocks[each.block] for each in self.definitions}

    @cached_property
    def _identities(self) -> dict[str, str]:
        return {
            each.name: digest([self.rows.hash, self._recipes[each.name], code_version(*each.modules)])
            for each in self.definitions
        }

    @cached_property
    def _recipes(self) -> dict[str, str]:
        study, hashes, whole = self.snapshot.study, self.snapshot.hashes, self.snapshot.identity()
        sources = {
            **{role: whole[role] for role in ("groups", "benchmark")},
            **{f"plugin:{code.name}": code.version for code in study.expressions},
            **{
                f"features:{number}": [hashes[f"features:{number}"], file.lag, file.max_age]
                for number, file in enumerate(study.feature_files)
            },
        }
        versions = {role: digest(plain(source)) for role, source in sources.items()}
        return {
            each.name: digest([each.steps, sorted(map(versions.__getitem__, each.reads))])
            for each in self.definitions
        }


def _computed(rows: StoredGrid, names: Sequence[str]) -> Columns:
    return rows.snapshot.dataset.columns(names, rows.grid, rows.snapshot.since)


features_of = once_per_run(Features)
_stored_grid = once_per_run(StoredGrid)


def _validation_features(context: RunContext, prices: Prices) -> Features:
    return features_of(context, prices.snapshot, tuple(prices.plan.feature_definitions), "daily")
