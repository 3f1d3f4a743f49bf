"""The SQLite storage of a workspace's Dagster history. Dagster exports none of these classes."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import dagster as dg
from dagster._core.storage.sqlite_storage import DagsterSqliteStorage, SqliteEventLogStorage
from sqlalchemy import Connection, Engine, NullPool, QueuePool, create_engine, event, inspect

from ml4t_assets.defs.instance import DATABASES, checked_history

_INDEX = "index"
_BUSY_SECONDS = 30


class WorkspaceHistory(DagsterSqliteStorage):
    """Dagster's own files, in `base_dir`. Without one they are those of $ML4T_WORKSPACE."""

    def __init__(self, base_dir: str, inst_data: Any = None) -> None:
        super().__init__(base_dir, inst_data)
        self._event_log_storage = _EventLog(f"{base_dir}/history/runs")
        for database in DATABASES:
            _share(Path(base_dir, database))

    @classmethod
    def config_type(cls) -> Any:
        return {"base_dir": dg.Field(str, is_required=False)}

    @classmethod
    def from_config_value(cls, inst_data: Any, config_value: Any) -> "WorkspaceHistory":
        return cls.from_local(config_value.get("base_dir") or str(checked_history()), inst_data)


class _EventLog(SqliteEventLogStorage):
    """The same files with less work. Dagster's own makes an engine and compiles its SQL for each query."""

    def __init__(self, base_dir: str) -> None:
        self._engine = lru_cache(maxsize=16)(self._new_engine)
        super().__init__(base_dir)

    def has_table(self, table_name: str) -> bool:
        return inspect(self._engine(_INDEX)).has_table(table_name)

    def dispose(self) -> None:
        super().dispose()
        self._engine(_INDEX).dispose()

    @contextmanager
    def _connect(self, shard: str) -> Iterator[Connection]:
        with self._db_lock:
            engine = self._engine(shard)
            if shard not in self._initialized_dbs:
                self._initdb(engine)
                self._initialized_dbs.add(shard)
                _share(Path(self.path_for_shard(shard)))
            with engine.begin() as connection:
                yield connection

    def _new_engine(self, shard: str) -> Engine:
        """A run's log keeps no connection, since the UI learns of new events when closing one writes the file.

        Neither waits for the disk at each event. A power cut can cost the last events, or the log of one run.
        """
        pool, waits = (QueuePool, "NORMAL") if shard == _INDEX else (NullPool, "OFF")
        url = self.conn_string_for_shard(shard)
        engine = create_engine(url, poolclass=pool, connect_args={"timeout": _BUSY_SECONDS})
        event.listen(
            engine, "connect", lambda connection, _: connection.execute(f"PRAGMA synchronous={waits}")
        )
        return engine


def _share(database: Path) -> None:
    """Let whoever may write the folder write the file. SQLite creates it for its owner alone, whatever the umask."""
    mode = database.parent.stat().st_mode & 0o666
    if database.stat().st_mode & 0o777 != mode:
        with suppress(PermissionError):  # It is another's.
            database.chmod(mode)
