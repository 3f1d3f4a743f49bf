"""Dagster's own history, which a workspace keeps beside the artifacts. No result depends on it."""

import os
import shutil
import socket
from collections.abc import Callable
from pathlib import Path

import dagster as dg
import psutil
import yaml

from ml4t_assets.study.workspace_path import workspace_path
from ml4t_resources.files import locked, replacing
from ml4t_resources.workspace import MARKER, Workspace

PROCESS_TAG = "ml4t/process"
UNFINISHED = [each for each in dg.DagsterRunStatus if each.name not in ("SUCCESS", "FAILURE", "CANCELED")]
# Capturing a step's output starts two processes for it, and would take the terminal from the progress bars.
_NO_CAPTURE = {
    "compute_logs": {
        "module": "dagster._core.storage.noop_compute_log_manager",
        "class": "NoOpComputeLogManager",
    }
}
_SETTINGS = _NO_CAPTURE | {
    "telemetry": {"enabled": False},
    "nux": {"enabled": False},
    # No queue, which is looked at only every few seconds: the runs of a study take turns by a file lock.
    "run_coordinator": {"module": "dagster._core.run_coordinator", "class": "DefaultRunCoordinator"},
    "run_launcher": {"module": "ml4t_assets.defs.launcher", "class": "ForkingRunLauncher"},
}
DATABASES = ("history/runs.db", "history/runs/index.db", "schedules/schedules.db")
# SQLite's words, which SQLAlchemy and Dagster pass on.
_CORRUPT = ("disk image is malformed", "file is not a database", "no such table", "no such column")
# How far the system's record of when a process started may stray from the clock.
_CLOCK_SLACK_SECONDS = 60


def dagster_home(workspace: Path) -> Path:
    """$DAGSTER_HOME, or else the workspace's own."""
    return _team_home() or _own_home(workspace)


def open_instance(workspace: Path, note: Callable[[str], None] = lambda text: None) -> dg.DagsterInstance:
    """The instance, in which no run whose process has died still shows as started."""
    if not (home := _team_home()):
        return _own_instance(workspace, note)
    # Two processes that create Dagster's databases at once spoil them.
    with locked(workspace / "locks" / "dagster_home"):
        instance = _instance_at(home)
        _end_runs(instance, _was_killed, "Its process was killed.")
    return instance


def checked_history() -> Path:
    """The folder of $ML4T_WORKSPACE's history, made or mended if need be."""
    workspace = workspace_path(None)
    _own_instance(workspace).dispose()
    return workspace / "dagster"


def process_tag(pid: int | None = None) -> dict[str, str]:
    """Marks a run as a process's, by default this one's, so that another can stop it or tell that it died."""
    return {PROCESS_TAG: f"{pid or os.getpid()}@{socket.gethostname()}"}


def process_of(record: dg.RunRecord) -> psutil.Process | None:
    """A run's process, if it is alive and on this machine."""
    if not (pid := _local_pid(record)):
        return None
    try:
        process = psutil.Process(pid)
        is_another = process.create_time() > record.update_timestamp.timestamp() + _CLOCK_SLACK_SECONDS
        return None if is_another or process.status() == psutil.STATUS_ZOMBIE else process
    except psutil.NoSuchProcess:
        return None


def is_corrupt(error: Exception) -> bool:
    """Whether an error comes from a database that is spoilt, rather than busy or out of room."""
    return any(words in str(error) for words in _CORRUPT)


def condemn(workspace: Path) -> None:
    """Have the workspace's own history started afresh when it is next opened."""
    if not _team_home():
        (workspace / "dagster" / "unfinished").touch()


def _team_home() -> Path | None:
    return Path(home).expanduser() if (home := os.environ.get("DAGSTER_HOME")) else None


def _own_home(root: Path) -> Path:
    """A folder for our settings alone, which are written afresh: a stranger's could name code to run.

    A dagster.yaml anywhere else in the workspace is the user's, and is neither read nor replaced.
    """
    home = root / "dagster" / "ml4t-settings"
    storage = {"module": "ml4t_assets.defs.storage", "class": "WorkspaceHistory"}
    settings = _SETTINGS | {"storage": {"custom": storage | {"config": {"base_dir": str(home.parent)}}}}
    with Workspace(root).in_use(), replacing(home / "dagster.yaml") as partial:
        comment = "# Written on every run. For settings of your own, set DAGSTER_HOME.\n"
        partial.write_text(comment + yaml.safe_dump(settings))
    return home


def _instance_at(home: Path) -> dg.DagsterInstance:
    """Despite its name, `local_temp` is Dagster's public way to open a home with some settings overridden."""
    return dg.DagsterInstance.local_temp(str(home), overrides=_NO_CAPTURE)


def _own_instance(root: Path, note: Callable[[str], None] = lambda text: None) -> dg.DagsterInstance:
    Workspace(root).create()
    home = _own_home(root)
    with locked(root / "locks" / "dagster"):
        try:
            return _checked_instance(home)
        except Exception as error:
            if not is_corrupt(error):
                raise
        note("Dagster's history was damaged, and starts afresh. No result is lost.")
        (home.parent / "unfinished").touch()
        return _checked_instance(home)


def _checked_instance(home: Path) -> dg.DagsterInstance:
    """Dagster creates its tables one by one, and never mends a half-made database. So that is begun again."""
    folder = home.parent
    unfinished = folder / "unfinished"
    if unfinished.exists() or not all((folder / name).exists() for name in DATABASES):
        unfinished.touch()
        for name in ("history", "schedules"):
            shutil.rmtree(folder / name, ignore_errors=True)
    instance = _instance_at(home)
    instance.get_asset_keys(limit=1)
    instance.all_instigator_state()
    unfinished.unlink(missing_ok=True)
    # No copy can carry these numbers over. A queued run names the code that the daemon would run for it.
    marker, seen = (folder.parent / MARKER).stat(), folder / "original"
    original = f"{marker.st_ino} {marker.st_ctime_ns}".encode()
    if not seen.exists() or seen.read_bytes() != original:
        _end_runs(instance, lambda record: True, "The workspace was copied before it ended.")
        seen.unlink(missing_ok=True)
        seen.write_bytes(original)
    _end_runs(instance, _was_killed, "Its process was killed.")
    return instance


def _end_runs(instance: dg.DagsterInstance, is_over: Callable[[dg.RunRecord], bool], why: str) -> None:
    for record in filter(is_over, instance.get_run_records(dg.RunsFilter(statuses=UNFINISHED))):
        instance.report_run_failed(record.dagster_run, f"{why} The fits that it finished are stored.")


def _was_killed(record: dg.RunRecord) -> bool:
    """Only this machine's processes can be known to be dead."""
    return _local_pid(record) is not None and process_of(record) is None


def _local_pid(record: dg.RunRecord) -> int | None:
    pid, _, host = record.dagster_run.tags.get(PROCESS_TAG, "").partition("@")
    return int(pid) if host == socket.gethostname() and pid.isdecimal() else None
