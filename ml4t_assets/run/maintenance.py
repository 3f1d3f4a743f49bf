"""Looking after a workspace: finding what is damaged, and what nothing refers to any more."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from pathlib import Path

from ml4t_assets.engine.history import vouched_for, wanted
from ml4t_assets.errors import InputError
from ml4t_assets.progress import Progress
from ml4t_assets.run.registry import registry_of
from ml4t_assets.stages.forecast.forecasts import Forecasts
from ml4t_resources.errors import DamagedError
from ml4t_resources.store import ArtifactStore, Ref
from ml4t_resources.workspace import Workspace

Parts = Mapping[Ref, Sequence[Ref]]


@dataclass(frozen=True)
class Damage:
    artifact: str
    fault: str


@dataclass(frozen=True)
class Verified:
    """`removed` has the damaged artifacts, and those that are not whole without them."""

    checked: int
    damaged: list[Damage]
    removed: list[str]


@dataclass(frozen=True)
class Garbage:
    artifact: str
    bytes: int


@dataclass(frozen=True)
class Collected:
    """`leftovers` are what killed runs left half written."""

    unused: list[Garbage]
    leftovers: list[Garbage]
    kept: int
    deleted: bool


def verify(root: Path, progress: Progress) -> Verified:
    """Check every digest, take out what is not whole so that the next run makes it, and rebuild the registry."""
    workspace = _existing(root)
    with workspace.in_use():
        parts, faults = _inspect(workspace.store, list(workspace.store.refs()), progress)
        checked = len(parts) + len(faults)
        try:
            _require_journal(workspace)
            faults |= _missing(workspace, parts)
        except DamagedError as fault:
            return Verified(checked, [*_named(faults), Damage(workspace.journal.path.name, str(fault))], [])
        if not faults:
            registry_of(workspace).refresh(force=True)
            return Verified(checked, [], [])
    with _alone(workspace, progress):
        # A run may have repaired or added artifacts since they were looked at.
        faults = _inspect(workspace.store, list(faults), Progress())[1]
        parts = _parts(workspace.store)
        broken = set(faults)
        while more := {ref for ref, own in parts.items() if broken.intersection(own)} - broken:
            broken |= more
        _remove(workspace, broken, parts, "verify")
    return Verified(checked, _named(faults), sorted(map(str, broken)))


def collect(root: Path, progress: Progress, *, delete: bool) -> Collected:
    """List what nothing current or named refers to. To delete it, wait until no run is using the workspace."""
    workspace = _existing(root)
    if not delete:
        return _collect(workspace, delete=False)
    with _alone(workspace, progress):
        return _collect(workspace, delete=True)


def _collect(workspace: Workspace, *, delete: bool) -> Collected:
    _require_journal(workspace)
    store, parts = workspace.store, _parts(workspace.store)
    kept = set(_with_parts(wanted(workspace.journal), parts)) & parts.keys()
    unused = sorted(parts.keys() - kept)
    found = Collected(
        [Garbage(str(ref), _size(store.folder(ref))) for ref in unused],
        [Garbage(str(path.relative_to(store.root)), _size(path)) for path in store.leftovers()],
        len(kept),
        delete,
    )
    if delete:
        store.tidy()
        if unused:
            _remove(workspace, unused, parts, "gc")
    return found


def _existing(root: Path) -> Workspace:
    workspace = Workspace(root)
    if not workspace.exists():
        raise InputError(f"Nothing has been run in {workspace.root}. Name a workspace with --workspace.")
    return workspace


def _alone(workspace: Workspace, progress: Progress) -> AbstractContextManager[None]:
    return workspace.store.lock.alone(lambda: progress.note("Waiting for the runs in this workspace to end."))


def _require_journal(workspace: Workspace) -> None:
    if not workspace.journal.entries() and any(ref.kind == Forecasts.kind for ref in workspace.store.refs()):
        raise DamagedError(
            f"{workspace.journal.path} is missing or empty, so nothing says which results are current. "
            "Restore it from a backup, or run each study again, which reuses what is stored."
        )


def _inspect(store: ArtifactStore, refs: Sequence[Ref], progress: Progress) -> tuple[Parts, dict[Ref, str]]:
    """The parts of each artifact whose own files are whole, and the fault of each other."""
    parts: dict[Ref, Sequence[Ref]] = {}
    faults = {}
    with progress.task("Checking digests", len(refs)) as advance:
        for ref in refs:
            try:
                parts[ref] = store.inspect(ref).parts
            except DamagedError as fault:
                faults[ref] = str(fault)
            advance(1, ref.kind)
    return parts, faults


def _missing(workspace: Workspace, parts: Parts) -> dict[Ref, str]:
    owed = wanted(workspace.journal) & vouched_for(workspace.journal)
    owed |= {part for own in parts.values() for part in own}
    return {ref: "it is missing" for ref in owed if not workspace.store.folder(ref).is_dir()}


def _parts(store: ArtifactStore) -> Parts:
    """Of every artifact on disk, as far as its manifest can say."""
    parts: dict[Ref, Sequence[Ref]] = dict.fromkeys(store.refs(), ())
    for ref in parts:
        with suppress(DamagedError):
            parts[ref] = store.manifest(ref).parts
    return parts


def _with_parts(refs: Iterable[Ref], parts: Parts, seen: set[Ref] | None = None) -> Iterator[Ref]:
    """Each once, after its parts."""
    seen = set() if seen is None else seen
    for ref in refs:
        if ref not in seen:
            seen.add(ref)
            yield from _with_parts(parts.get(ref, ()), parts, seen)
            yield ref


def _remove(workspace: Workspace, refs: Iterable[Ref], parts: Parts, by: str) -> None:
    """Safe to kill, and to run on a full disk: the registry goes first, and a whole goes before its parts."""
    registry, doomed = registry_of(workspace), set(refs)
    registry.discard()
    for ref in reversed(list(_with_parts(doomed, parts))):
        if ref in doomed and ref in parts:
            workspace.store.remove(ref)
    workspace.journal.append([{"event": "removed", "by": by, "refs": sorted(doomed)}] if doomed else [])
    registry.refresh()


def _named(faults: Mapping[Ref, str]) -> list[Damage]:
    return [Damage(str(ref), fault) for ref, fault in sorted(faults.items())]


def _size(path: Path) -> int:
    with suppress(FileNotFoundError):  # A run that is under way may just have finished with it.
        return sum(file.lstat().st_size for file in (path.iterdir() if path.is_dir() else [path]))
    return 0
