"""The append-only journal: a line of JSON for each event."""

import json
import os
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from ml4t_resources.errors import DamagedError, writing_to
from ml4t_resources.files import locked

Entry = Mapping[str, Any]


class Journal:
    """An event counts once its line is whole. A line that a crash cut short is dropped by the next writer."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._entries: list[Entry] = []
        self._read_to = 0
        self._reading = threading.Lock()

    def entries(self, event: str | None = None) -> list[Entry]:
        """Every event so far, or those of one kind, oldest first."""
        if self.path.exists():
            with self._reading, self.path.open("rb") as file:
                file.seek(self._read_to)
                for line in file:
                    if not line.endswith(b"\n"):
                        break  # It may be half written, and its other half would then pass for a line.
                    self._entries.append(self._parse(line))
                    self._read_to += len(line)
        return [entry for entry in self._entries if event in (None, entry["event"])]

    def append(self, entries: Iterable[Entry]) -> None:
        """Add events, each stamped with the time."""
        with self.transaction() as pending:
            pending.extend(entries)

    @contextmanager
    def transaction(self) -> Iterator[list[Entry]]:
        """Keep other writers out while the caller reads the journal and lists what to add to it."""
        with locked(self.path.parent / "locks" / "journal", brief=True), writing_to(self.path.parent):
            pending: list[Entry] = []
            yield pending
            if not pending:
                return
            self.entries()
            time = datetime.now(UTC).isoformat(timespec="seconds")
            lines = "".join(json.dumps({**entry, "time": time}, allow_nan=False) + "\n" for entry in pending)
            with self.path.open("ab") as file:
                file.truncate(self._read_to)
                file.write(lines.encode())
                file.flush()
                os.fsync(file.fileno())

    def _parse(self, line: bytes) -> Entry:
        try:
            entry = json.loads(line)
        except ValueError:
            entry = None
        if not isinstance(entry, dict) or "event" not in entry:
            raise DamagedError(
                f"Line {len(self._entries) + 1} of {self.path} is damaged. "
                "Restore the file from a backup, or delete that line and lose the event it held."
            )
        return entry
