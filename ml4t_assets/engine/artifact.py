"""The base of every artifact that a study produces."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields, is_dataclass
from datetime import date
from functools import cached_property, partial
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from pydantic import BaseModel

from ml4t_assets.engine.code_version import code_version
from ml4t_assets.engine.context import RunContext
from ml4t_assets.errors import Ml4tError
from ml4t_resources.digests import digest
from ml4t_resources.journal import Entry
from ml4t_resources.store import Contents, Ref, StoredArtifact


class NotMadeError(Ml4tError):
    """An artifact is needed that no earlier asset has made."""


# The metadata of a field that cannot change an artifact, and so stays out of its name.
UNHASHED = {"hashed": False}


@dataclass(eq=False)
class Artifact(ABC):
    """An artifact that may not exist yet. Its name follows from its code and `identity` alone.

    Its code is its own module with the numerical modules that this imports. In its facts, `rows` go
    into the registry.
    """

    kind: ClassVar[str]
    # Whether it comes before the fits, so that forcing a retrain leaves it alone.
    is_data: ClassVar[bool] = False

    context: RunContext = field(metadata=UNHASHED)

    def identity(self) -> Any:
        """Whatever can change it, and nothing else. Unless it says otherwise, that is its fields."""
        return {each.name: getattr(self, each.name) for each in fields(self) if each.metadata != UNHASHED}

    @abstractmethod
    def build(self, folder: Path) -> Contents:
        """Write its files into an empty folder."""

    @classmethod
    def code(cls) -> str:
        return code_version(cls.__module__)

    def name(self) -> str:
        return digest([self.kind, type(self).__name__, self.code(), plain(self.identity())])

    @cached_property
    def hash(self) -> str:
        return self.name()

    @property
    def ref(self) -> Ref:
        return Ref(self.kind, self.hash)

    def find(self, *, expected: bool = False) -> StoredArtifact | None:
        """The stored artifact, if it is whole and may be reused."""
        if self._forced and self.ref not in self.context.built:
            return None
        return self.context.workspace.store.find(self.ref, expected=expected)

    def make(self) -> StoredArtifact:
        """The artifact, built first if need be."""
        if self._forced:
            return self.find() or self.write()
        return self.context.workspace.store.ensure(self.ref, partial(self._build, self.build))

    def write(self, build: Callable[[Path], Contents] | None = None) -> StoredArtifact:
        """Build and store it without taking its lock, for a caller that holds a wider one.

        `build` stands in for its own, for a caller that has done the work elsewhere.
        """
        return self.context.workspace.store.write(
            self.ref, partial(self._build, build or self.build), replace=self._forced
        )

    def read(self) -> StoredArtifact:
        """The artifact, which an earlier asset must have made."""
        if artifact := self.context.workspace.store.find(self.ref):
            return artifact
        raise NotMadeError(
            f"This needs {self.ref}, which is missing or damaged. "
            "Materialize the assets upstream first, or run the whole study with `ml4t run`."
        )

    def summary(self) -> Mapping[str, Any]:
        """What the UI shows of it once it is stored: figures, words, and tables as lists of rows."""
        return self.read().facts.get("summary", {})

    def columns(self) -> Mapping[str, Any]:
        """The study's own names for it, which the registry adds to its rows. They are in no hash."""
        return {}

    def events(self) -> Sequence[Entry]:
        """What the journal must record, for good, when a study publishes it."""
        return ()

    def uses(self) -> Sequence[Ref]:
        """Artifacts that are worth keeping while it is current, though it is whole without them."""
        return ()

    def exports(self) -> Mapping[str, str]:
        """Files of its own that people open, by where in the workspace a copy of each belongs."""
        return {}

    @property
    def _forced(self) -> bool:
        return self.context.force and not self.is_data

    def _build(self, build: Callable[[Path], Contents], folder: Path) -> Contents:
        contents = build(folder)
        self.context.built.add(self.ref)
        return Contents(plain(contents.facts), contents.parts)


@dataclass(eq=False)
class Skipped(Artifact):
    """What an asset holds when there is nothing for it to do, and why."""

    kind: ClassVar[str] = "nothing"

    reason: str

    def build(self, folder: Path) -> Contents:
        return Contents({"summary": {"skipped": self.reason}})


def plain(value: Any) -> Any:
    """The value as JSON data: undefined numbers become None, dates become text, and artifacts their hashes."""
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, Artifact):
        return value.hash
    if hasattr(value, "identity"):
        return plain(value.identity())
    if isinstance(value, BaseModel):
        return plain(value.model_dump(mode="json"))
    if isinstance(value, np.ndarray | np.generic):
        return plain(value.tolist())
    if isinstance(value, date):
        return value.isoformat()
    if is_dataclass(value) and not isinstance(value, type):
        return {each.name: plain(getattr(value, each.name)) for each in fields(value)}
    raise TypeError(f"{type(value).__name__} cannot be stored as JSON")
