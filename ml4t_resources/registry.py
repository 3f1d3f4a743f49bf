"""The DuckDB registry. It is derived: a new file is built beside the old one, then renamed over it.

So no process ever writes to a file that another has open, and a reader keeps the snapshot that it opened.
"""

import glob
import json
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing, suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import duckdb

from ml4t_resources.digests import digest
from ml4t_resources.errors import DamagedError, DiskFullError, UnusableError, writing_to
from ml4t_resources.files import locked, replacing
from ml4t_resources.store import ArtifactStore, Ref
from ml4t_resources.workspace import Workspace

if TYPE_CHECKING:
    import polars as pl

FILE = "registry.duckdb"
_OFFLINE: dict[str, Any] = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}


@dataclass(frozen=True)
class Table:
    """Columns with their SQL types. Of rows with the same `key`, the last is kept."""

    key: tuple[str, ...]
    columns: Mapping[str, str]

    @classmethod
    def of(cls, key: str, *groups: Mapping[str, str]) -> "Table":
        """Each group maps a type to the names of its columns. Names are separated by spaces."""
        columns = {name: kind for group in groups for kind, names in group.items() for name in names.split()}
        return cls(tuple(key.split()), columns)


@dataclass(frozen=True)
class Files:
    """One Parquet file of each artifact that the query `hashes` lists, as a relation.

    It has `hash`, the row's `position` in its file, and the file's `columns`.
    """

    kind: str
    name: str
    hashes: str
    columns: Mapping[str, str]


@dataclass(frozen=True)
class FileView:
    """A view over artifacts' files. `sql` has a `{placeholder}` for each of `files`."""

    sql: str
    files: Mapping[str, Files]


@dataclass(frozen=True)
class Whole:
    """A table's column that says whether an artifact is whole. A query that reads it has the files checked."""

    column: str
    kind: str
    hash_column: str


@dataclass(frozen=True)
class Registry:
    """`rows` gives every table's rows from the truth, and `version` changes whenever they may have."""

    workspace: Workspace
    tables: Mapping[str, Table]
    views: Mapping[str, FileView]
    rows: Callable[[], Iterable[tuple[str, Mapping[str, Any]]]]
    version: Callable[[], str]
    checked: Mapping[str, Whole] = field(default_factory=dict)

    def refresh(self, *, force: bool = False) -> None:
        """Rebuild the file, unless it is up to date."""
        if not force and self._is_fresh():
            return
        root, present = self.workspace.root, self.workspace.store.lock.shared()
        with writing_to(root), present, locked(root / "locks" / "registry", brief=True):
            if force or not self._is_fresh():
                with replacing(root / FILE) as partial, closing(self._connect()) as connection:
                    connection.execute(
                        f"ATTACH {_text(str(partial))} AS registry (BLOCK_SIZE 16384); USE registry"
                    )
                    # Closing would write the file too, but would keep quiet about a full disk.
                    self._fill(connection).execute("CHECKPOINT registry")
                    (root / f"{FILE}.wal").unlink(
                        missing_ok=True
                    )  # The log of someone's edits to the old file.

    def discard(self) -> None:
        """Delete the file. Whoever next reads the registry builds it again."""
        (self.workspace.root / FILE).unlink(missing_ok=True)

    def query(self, sql: str) -> "pl.DataFrame":
        """Run one query. It can read the registry and the artifacts, and nothing else, and cannot write."""
        try:
            try:
                return self._answer(sql)
            except duckdb.IOException:  # A block of the file fails its checksum.
                self.discard()
                return self._answer(sql)
        except duckdb.Error as error:
            names = ", ".join(name for name in (*self.tables, *self.views) if name != "parts")
            hint = f"\nThe registry has: {names}." if isinstance(error, duckdb.CatalogException) else ""
            raise UnusableError(f"{error}{hint}") from None

    def _answer(self, sql: str) -> "pl.DataFrame":
        def is_named(name: str) -> bool:
            return bool(re.search(rf"(?i)\b{name}\b", sql))

        with closing(self._open()) as connection:
            # DuckDB checks a path both as the pattern that names it and as the file that it finds.
            folder = str(self.workspace.root / "artifacts")
            artifacts = f"{_text(folder)}, {_text(glob.escape(folder))}"
            connection.execute(f"SET allowed_directories = [{artifacts}]; SET enable_external_access = false")
            statements = connection.extract_statements(sql)
            if len(statements) != 1 or statements[0].type != duckdb.StatementType.SELECT:
                raise UnusableError("The registry takes one query that reads, such as SELECT or DESCRIBE.")
            for name, view in self.views.items():
                self._create_view(connection, name, view, wanted=is_named(name))
            for name in filter(is_named, self.checked):
                self._check_on_reading(connection, name, self.checked[name])
            return connection.execute("SET lock_configuration = true").sql(sql).pl()

    def _check_on_reading(self, connection: duckdb.DuckDBPyConnection, table: str, whole: Whole) -> None:
        """DuckDB calls the function only if the query reads the column."""
        store = ArtifactStore(self.workspace.root)

        def is_whole(name: str) -> bool:
            return bool(store.find(Ref(whole.kind, name)))

        connection.create_function(f"is_whole_{table}", is_whole)
        column = f"is_whole_{table}({whole.hash_column}) AS {whole.column}"
        connection.execute(
            f"CREATE TEMP VIEW {table} AS SELECT * REPLACE ({column}) FROM registry.main.{table}"
        )

    def _connect(self) -> duckdb.DuckDBPyConnection:
        return duckdb.connect(config=_OFFLINE).execute("SET enable_progress_bar = false")

    def _attach(self) -> duckdb.DuckDBPyConnection:
        """Attaching, unlike connecting, never hands back a file that this process opened earlier."""
        path = _text(str(self.workspace.root / FILE))
        return self._connect().execute(f"ATTACH {path} AS registry (TYPE duckdb, READ_ONLY); USE registry")

    def _open(self) -> duckdb.DuckDBPyConnection:
        """In memory, if the disk is full or read-only, or if this process has the file open for writing."""
        if self.workspace.exists():
            with suppress(OSError, DiskFullError, duckdb.Error):
                self.refresh()
                return self._attach()
        return self._fill(self._connect().execute("ATTACH ':memory:' AS registry; USE registry"))

    def _stamp(self) -> str:
        return digest([self.version(), {name: table.columns for name, table in self.tables.items()}])

    def _is_fresh(self) -> bool:
        try:
            with closing(self._attach()) as connection:
                stamps = connection.execute(
                    "SELECT comment FROM duckdb_tables() WHERE database_name = 'registry'"
                )
                return stamps.fetchall() == [(self._stamp(),)] * len(self.tables)
        except duckdb.Error:
            return False

    def _fill(self, connection: duckdb.DuckDBPyConnection) -> duckdb.DuckDBPyConnection:
        stamp = self._stamp()
        kept: dict[str, dict[tuple[Any, ...], Mapping[str, Any]]] = {name: {} for name in self.tables}
        for name, row in self.rows():
            if name in kept:
                kept[name][tuple(row.get(column) for column in self.tables[name].key)] = row
        connection.begin()
        for name, table in self.tables.items():
            rows = f"from_json($rows, {_text(json.dumps([table.columns]))})"
            create = f"CREATE TABLE {name} AS SELECT unnest({rows}, max_depth := 2)"
            connection.execute(create, {"rows": json.dumps(list(kept[name].values()))})
            connection.execute(f"COMMENT ON TABLE {name} IS '{stamp}'")
        return connection.commit()

    def _create_view(
        self, connection: duckdb.DuckDBPyConnection, name: str, view: FileView, wanted: bool
    ) -> None:
        """A view that the query does not name is left empty, so that its files need not be checked."""
        relations = {
            placeholder: _relation(files, self._whole_files(connection, files) if wanted else [])
            for placeholder, files in view.files.items()
        }
        connection.execute(f"CREATE TEMP VIEW {name} AS {view.sql.format(**relations)}")

    def _whole_files(self, connection: duckdb.DuckDBPyConnection, files: Files) -> list[str]:
        paths = []
        for (name,) in sorted(set(connection.execute(files.hashes).fetchall())):
            try:
                paths.append(str(self.workspace.store.inspect(Ref(files.kind, name)).folder / files.name))
            except DamagedError as fault:
                raise DamagedError(
                    f"{files.kind}/{name} is damaged: {fault}. Run `ml4t verify`, then the study again."
                ) from None
        return paths


def _relation(files: Files, paths: list[str]) -> str:
    if not paths:
        columns = {"hash": "VARCHAR", "position": "BIGINT", **files.columns}
        return (
            f"(SELECT {', '.join(f'NULL::{kind} AS {name}' for name, kind in columns.items())} WHERE false)"
        )
    listed = ", ".join(_text(glob.escape(path)) for path in paths)
    scan = f"read_parquet([{listed}], filename = true, file_row_number = true, hive_partitioning = false)"
    keys = "parse_filename(parse_dirpath(filename)) AS hash, file_row_number AS position"
    return f"(SELECT {keys}, {', '.join(files.columns)} FROM {scan})"


def _text(value: str) -> str:
    return "'" + value.replace("'", "''") + "'"
