"""The artifact store: immutable folders that appear by atomic rename, each with a manifest of digests."""

import json
import os
import re
import shutil
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from ml4t_resources.digests import HASH_LENGTH, bytes_digest, digest, file_digest
from ml4t_resources.errors import DamagedError, writing_to
from ml4t_resources.files import PARTIAL, locked
from ml4t_resources.workspace_lock import WorkspaceLock

MANIFEST = "manifest.json"
_PLAIN_NAME = re.compile(r"\w[\w.]*", re.ASCII)
# Nothing is ever deleted unless its name shows that we made it: a workspace may be a stranger's, links and all.
_HASH = re.compile(f"[0-9a-f]{{{HASH_LENGTH}}}")
_STAGED = re.compile(r"\d+-[0-9a-f]{32}")


class Ref(NamedTuple):
    """An artifact's name."""

    kind: str
    hash: str

    def __str__(self) -> str:
        return f"{self.kind}/{self.hash}"


@dataclass(frozen=True)
class Contents:
    """What a manifest says besides its digests.

    Attributes:
        facts: JSON data.
        parts: other artifacts without which this one is not whole.
    """

    facts: Mapping[str, Any]
    parts: Sequence[Ref] = ()


@dataclass(frozen=True)
class StoredArtifact:
    """A stored artifact."""

    ref: Ref
    folder: Path
    facts: Mapping[str, Any]
    parts: tuple[Ref, ...]
    files: Mapping[str, str]


class ArtifactStore:
    """Artifacts under `root/artifacts/<kind>/<hash>/`.

    An instance checks each artifact's digests once, so it should last no longer than a run.
    `on_damage` hears of each damaged artifact, which is then treated as absent.
    """

    def __init__(self, root: Path, on_damage: Callable[[Ref, str], None] = lambda ref, fault: None) -> None:
        self.root = root
        self.lock = WorkspaceLock(root)
        self._on_damage = on_damage
        self._whole: dict[Ref, StoredArtifact] = {}
        self._reported: set[Ref] = set()

    def folder(self, ref: Ref) -> Path:
        """Where an artifact is, or would be."""
        if not all(_PLAIN_NAME.fullmatch(name) for name in ref):
            raise DamagedError(f"{str(ref)!r} is not the name of an artifact.")
        return self.root / "artifacts" / ref.kind / ref.hash

    def refs(self) -> Iterator[Ref]:
        """Every artifact on disk, whole or not."""
        for folder in sorted(self.root.glob("artifacts/*/*/")):
            if _HASH.fullmatch(folder.name) and _PLAIN_NAME.fullmatch(folder.parent.name):
                yield Ref(folder.parent.name, folder.name)

    def manifest(self, ref: Ref) -> StoredArtifact:
        """An artifact as its manifest describes it. The manifest is checked; the other files are not."""
        folder = self.folder(ref)
        try:
            sealed = json.loads((folder / MANIFEST).read_bytes())
            body = sealed["artifact"]
            if sealed["digest"] != _seal(body) or body["ref"] != list(ref):
                raise DamagedError("its manifest was altered")
            parts = tuple(Ref(*part) for part in body["parts"])
            return StoredArtifact(ref, folder, dict(body["facts"]), parts, dict(body["files"]))
        except (FileNotFoundError, NotADirectoryError):
            raise DamagedError("it has no manifest" if folder.exists() else "it is missing") from None
        except (ValueError, KeyError, TypeError):
            raise DamagedError("its manifest cannot be read") from None

    def inspect(self, ref: Ref) -> StoredArtifact:
        """Check an artifact's own files against its manifest. `DamagedError` says what is wrong."""
        artifact = self.manifest(ref)
        for name, expected in artifact.files.items():
            if not _PLAIN_NAME.fullmatch(name) or not (artifact.folder / name).is_file():
                raise DamagedError(f"{name} is missing")
            if file_digest(artifact.folder / name) != expected:
                raise DamagedError(f"{name} was truncated or altered")
        return artifact

    def find(self, ref: Ref, *, expected: bool = False) -> StoredArtifact | None:
        """The artifact, if it and its parts are whole. If it is `expected`, its absence counts as damage."""
        if ref in self._whole:
            return self._whole[ref]
        if not expected and not self.folder(ref).exists():
            return None
        try:
            artifact = self.inspect(ref)
        except DamagedError as fault:
            if ref not in self._reported:
                self._reported.add(ref)
                self._on_damage(ref, str(fault))
            return None
        if None in [self.find(part, expected=True) for part in artifact.parts]:
            return None
        self._whole[ref] = artifact
        return artifact

    def ensure(self, ref: Ref, build: Callable[[Path], Contents]) -> StoredArtifact:
        """The artifact, built first if need be. Of several processes that need it, one builds it."""
        if artifact := self.find(ref):
            return artifact
        with self.claim(str(ref)):
            return self.find(ref) or self.write(ref, build)

    @contextmanager
    def claim(self, work: str, on_wait: Callable[[], None] = lambda: None) -> Iterator[None]:
        """Be the only one to do the work of this name."""
        with self.lock.shared(), locked(self.root / "locks" / "work" / digest(work), on_wait):
            yield

    def write(self, ref: Ref, build: Callable[[Path], Contents], *, replace: bool = False) -> StoredArtifact:
        """Have `build` fill an empty folder, then publish that folder in one step.

        A whole artifact of that name stays as it is, unless it is to be replaced.
        """
        with self._staged() as staging:
            staging.mkdir()
            contents = build(staging)
            for path in staging.iterdir():  # safetensors keeps its files to their owner, whatever the umask.
                path.chmod(staging.stat().st_mode & 0o666)
            body = {
                "ref": ref,
                "facts": contents.facts,
                "parts": list(contents.parts),
                "files": {path.name: file_digest(path) for path in sorted(staging.iterdir())},
            }
            (staging / MANIFEST).write_text(json.dumps({"digest": _seal(body), "artifact": body}))
            self._publish(staging, ref, tuple(contents.parts), replace)
            self._whole[ref] = self.manifest(ref)
        return self._whole[ref]

    def remove(self, ref: Ref) -> None:
        """Take an artifact out in one step, so that no half-deleted folder keeps its name."""
        self._whole.pop(ref, None)
        with self._staged() as doomed, suppress(FileNotFoundError):
            self.folder(ref).rename(doomed)

    def leftovers(self) -> list[Path]:
        """What is being written now or, if nobody is present, what killed processes left half written."""
        staged = [path for path in self.root.glob("staging/*") if _STAGED.fullmatch(path.name)]
        hidden = [path for depth in range(3) for path in self.root.glob("*/" * depth + ".*.partial*")]
        return staged + [path for path in hidden if PARTIAL.fullmatch(path.name)]

    def tidy(self) -> None:
        """Delete the leftovers and the files of past claims. Only for whoever is alone in the workspace."""
        claims = [path for path in self.root.glob("locks/work/*") if _HASH.fullmatch(path.name)]
        for path in (*self.leftovers(), *claims):
            _delete(path)

    @contextmanager
    def _staged(self) -> Iterator[Path]:
        path = self.root / "staging" / f"{os.getpid()}-{uuid.uuid4().hex}"
        with writing_to(self.root), self.lock.shared():
            path.parent.mkdir(exist_ok=True)
            try:
                yield path
            finally:
                _delete(path)

    def _publish(self, staging: Path, ref: Ref, parts: tuple[Ref, ...], replace: bool) -> None:
        target = self.folder(ref)
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            staging.rename(target)
        except OSError:
            if not target.exists():
                raise
            with self.claim(f"replacing {ref}"):
                with suppress(DamagedError):
                    if not replace and self.inspect(ref).parts == parts:
                        return  # Another process was first with the same artifact.
                self.remove(ref)
                staging.rename(target)


def _delete(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)


def _seal(body: Mapping[str, Any]) -> str:
    return bytes_digest(json.dumps(body, allow_nan=False).encode())
