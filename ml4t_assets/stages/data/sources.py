"""A study's data files, read once and kept as tables that are named by their content."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import polars as pl

from ml4t_assets.engine.artifact import Artifact
from ml4t_assets.engine.code_version import release
from ml4t_assets.errors import InputError, MissingDataError, suggest
from ml4t_assets.findings import Finding
from ml4t_assets.market import reading
from ml4t_assets.market.builtin import BUILTIN, PREFIX
from ml4t_assets.market.rescaling import reconcile
from ml4t_assets.stages.data.levels import levels_read
from ml4t_assets.study.definition import Definition
from ml4t_assets.study.files import BenchmarkFile, DataFile, PriceFile
from ml4t_resources.digests import bytes_digest, digest, file_digest
from ml4t_resources.store import Contents, Ref

TABLE = "table.parquet"
_READERS: dict[str, Callable[[reading.Source, reading.Layout], reading.Reading]] = {
    "prices": reading.load_prices,
    "options": reading.load_chains,
    "corrections": reading.load_corrections,
    "groups": reading.load_groups,
    "benchmark": reading.load_benchmark,
    "weights": reading.load_weights,
    "members": reading.load_members,
    "features": reading.load_features,
    "factors": reading.load_factors,
    "scores": reading.load_scores,
}


def content_hash(table: pl.DataFrame) -> str:
    """A hash of a table's names and values. The reader's fixed row order makes the file's irrelevant."""
    columns = []
    for column in table:
        if column.dtype == pl.String:
            runs = column.rle().struct.unnest()
            columns.append([column.name, runs["value"].to_list(), bytes_digest(runs["len"].to_numpy())])
        else:
            values = column.to_physical().cast(pl.Float64).fill_null(np.inf).to_numpy()
            columns.append([column.name, bytes_digest(values)])
    return digest(columns)


@dataclass(eq=False)
class Source(Artifact):
    """What one entry's files hold. It is named by their bytes, so that unchanged files are not parsed again.

    Nothing is stored until `make`, so that a study found to be invalid leaves no trace.

    Attributes:
        earlier: for prices, the hash of the table that the study last ran on. A forced run ignores it.
    """

    kind: ClassVar[str] = "source"

    study: Definition
    role: str
    entry: DataFile
    earlier: str | None = None
    _fresh: pl.DataFrame | None = field(default=None, init=False)

    def identity(self) -> Any:
        if self.entry.file.startswith(PREFIX):
            files: Any = [self.entry.file, release("CurrencyConverter")]
        else:
            files = [[path.name, file_digest(path)] for path in self._paths()]
        # What is kept of a rescaled history depends on the levels that the study reads.
        return [
            self.holds,
            files,
            self.entry.layout(),
            levels_read(self.study) if self.role == "prices" else None,
        ]

    @property
    def holds(self) -> str:
        """The kind of table, which decides how it is read."""
        is_weights = isinstance(self.entry, BenchmarkFile) and self.entry.holds == "weights"
        return "weights" if is_weights else self.role.partition(":")[0]

    @cached_property
    def facts(self) -> dict[str, Any]:
        if stored := self.find():
            return dict(stored.facts)
        self._fresh, findings = self._parse()
        if self.name() != self.hash:
            raise InputError(
                f"{self.entry.file} changed while it was being read. Run again once it is written."
            )
        return {"table": content_hash(self._fresh), "findings": [vars(finding) for finding in findings]}

    @property
    def findings(self) -> list[Finding]:
        return [Finding(**finding) for finding in self.facts["findings"]]

    @property
    def table_ref(self) -> Ref:
        return Ref("table", self.facts["table"])

    def table(self) -> pl.DataFrame:
        """The whole table."""
        folder = self.context.workspace.store.folder(self.table_ref)
        return self._fresh if self._fresh is not None else pl.read_parquet(folder / TABLE, glob=False)

    def build(self, folder: Path) -> Contents:
        def write_table(table_folder: Path) -> Contents:
            self.table().write_parquet(table_folder / TABLE, compression="lz4")
            return Contents({})

        self.context.workspace.store.ensure(self.table_ref, write_table)
        self._fresh = None
        return Contents(self.facts, [self.table_ref])

    def _paths(self) -> list[Path]:
        try:
            return reading.source_files(self.study.path(self.entry.file))
        except MissingDataError as error:
            hints = [str(error)]
            if "ML4T_DATA" in self.entry.file:
                hints.append("This study looks in the folder that $ML4T_DATA names, or else in ./data.")
            if isinstance(self.entry, PriceFile) and self.entry.tickers:
                hints.append("`ml4t download`, given this study, fetches its tickers into that file.")
            raise MissingDataError(" ".join(hints)) from None

    def _parse(self) -> tuple[pl.DataFrame, list[Finding]]:
        with self.context.progress.task(f"Reading {self.entry.file}"):
            read = _READERS[self.holds](self._origin(), self.entry.layout())
            reconciles = self.role == "prices" and not self.context.force
            stored = (
                self.context.workspace.store.find(Ref("table", self.earlier))
                if reconciles and self.earlier
                else None
            )
            if stored is None:
                return read.table, read.findings
            kept = reconcile(
                pl.read_parquet(stored.folder / TABLE, glob=False), read.table, levels_read(self.study)
            )
            return kept.table, [*read.findings, *kept.findings]

    def _origin(self) -> reading.Source:
        if not self.entry.file.startswith(PREFIX):
            return self.study.path(self.entry.file)
        name = self.entry.file.removeprefix(PREFIX)
        if name not in BUILTIN:
            raise InputError(f"There is no built-in data called '{name}'. {suggest(name, BUILTIN)}")
        return BUILTIN[name]()
