"""Runs in processes of their own, to be killed or run side by side, and what they leave in a workspace."""

import multiprocessing
import sqlite3
from contextlib import closing
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any

from ml4t_assets import Study
from ml4t_assets.engine.history import published
from ml4t_assets.progress import Progress
from ml4t_assets.run.maintenance import verify
from ml4t_assets.run.registry import TABLES, VIEWS, registry_of
from ml4t_resources.digests import digest
from ml4t_resources.workspace import Workspace

_SERVER = multiprocessing.get_context("forkserver")
_SERVER.set_forkserver_preload([__name__, "benchmarks.preloaded"])


def _run(study: Path, root: Path, options: dict[str, Any]) -> None:
    result = Study.load(study, workspace=root).run(**options)
    (root.parent / f"{root.name}.{multiprocessing.current_process().pid}.fits").write_text(
        str(result.fits_run)
    )


def start(study: Path, root: Path, **options: Any) -> BaseProcess:
    """A run in a process of its own."""
    process = _SERVER.Process(target=_run, args=(study, root, options))
    process.start()
    return process


def finish(process: BaseProcess, root: Path) -> int:
    """Wait for a run, which must succeed, and give the number of fits that it ran."""
    process.join()
    assert process.exitcode == 0, f"the run in {root} ended with status {process.exitcode}"
    return int((root.parent / f"{root.name}.{process.pid}.fits").read_text())


def outcome(root: Path, study: str = "small") -> dict[str, Any]:
    """The hash of every current artifact, and a digest of every number that the registry gives."""
    workspace = Workspace(root)
    found: dict[str, Any] = {"slots": published(workspace.journal, study)}
    for name in (*TABLES, *VIEWS):
        rows = registry_of(workspace).query(f"FROM {name}").rows()
        found[name] = len(rows), digest(sorted(map(repr, rows)))
    return found


def stored_fits(root: Path) -> int:
    store = Workspace(root).store
    return sum("state.safetensors" in store.manifest(ref).files for ref in store.refs())


def unfinished_runs(root: Path) -> int:
    """How many runs Dagster shows as under way."""
    with closing(sqlite3.connect(root / "dagster" / "history" / "runs.db")) as history:
        return history.execute(
            "SELECT count(*) FROM runs WHERE status NOT IN ('SUCCESS', 'FAILURE')"
        ).fetchone()[0]


def check_recovery(study: Path, root: Path, expected: dict[str, Any]) -> int:
    """After a kill nothing is damaged, no stored fit is repeated, and the rerun ends as expected.

    Returns the number of fits that the killed run had stored.
    """
    kept = stored_fits(root)
    faults = [ref for ref in Workspace(root).store.refs() if not Workspace(root).store.find(ref)]
    assert not faults, f"{faults} look stored and are not whole"
    refitted = finish(start(study, root), root)
    assert kept + refitted == stored_fits(root), "a stored fit was run again"
    found = outcome(root)
    assert found == expected, f"these differ: {[name for name in expected if found[name] != expected[name]]}"
    assert not Workspace(root).store.leftovers()
    assert not verify(root, Progress()).damaged
    return kept
