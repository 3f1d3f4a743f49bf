"""A workspace: one folder that holds the artifacts, the journal, the registry and Dagster's history."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

from ml4t_resources.errors import UnusableError, writing_to
from ml4t_resources.files import locked, replacing
from ml4t_resources.journal import Journal
from ml4t_resources.store import ArtifactStore, Ref

FORMAT = 1
MARKER = "workspace.json"


class Workspace:
    """Opening a workspace writes nothing. It holds no absolute path, so it can be moved."""

    def __init__(self, root: Path, on_damage: Callable[[Ref, str], None] = lambda ref, fault: None) -> None:
        self.root = root.expanduser().resolve()
        self.store = ArtifactStore(self.root, on_damage)
        self.journal = Journal(self.root / "journal.jsonl")
        if self.root.is_file():
            raise UnusableError(f"The workspace {self.root} is a file. Give a folder.")
        if self.exists() and (found := self._format()) > FORMAT:
            raise UnusableError(
                f"The workspace {self.root} has format {found}, and this release reads up to {FORMAT}. "
                "Upgrade ml4t-assets, or use another workspace."
            )

    def exists(self) -> bool:
        """Whether anything has been stored here."""
        return (self.root / MARKER).exists()

    def create(self) -> None:
        """Mark the folder as a workspace, before anything else is stored in it."""
        if self.exists():
            return
        with writing_to(self.root), self.store.lock.shared(), locked(self.root / "locks" / "marker"):
            if not self.exists():
                with replacing(self.root / MARKER) as partial:
                    partial.write_text(json.dumps({"format": FORMAT}) + "\n")

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Keep `gc` and `verify` from deleting anything. Whoever comes first clears what a crash left."""
        present = self.store.lock.shared(self.store.tidy) if self.exists() else nullcontext()
        with writing_to(self.root), present:
            yield

    def _format(self) -> int:
        try:
            return int(json.loads((self.root / MARKER).read_bytes())["format"])
        except (ValueError, KeyError, TypeError):
            raise UnusableError(
                f'{self.root / MARKER} does not give the workspace\'s format. It should be {{"format": {FORMAT}}}.'
            ) from None
