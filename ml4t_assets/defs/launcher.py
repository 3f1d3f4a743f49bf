"""Starting the UI's runs without the second that importing Dagster takes."""

import multiprocessing
import os
import signal
import time
from contextlib import redirect_stderr, suppress
from multiprocessing import forkserver
from pathlib import Path
from threading import Thread
from typing import Any

import dagster as dg
import psutil
from dagster._cli.api import execute_run_command
from dagster._grpc.types import ExecuteRunArgs

from ml4t_assets.defs.instance import process_of, process_tag
from ml4t_assets.defs.studies import named_studies
from ml4t_assets.study.shipped import shipped_studies

# Libraries only. Our own modules are imported by each run, so that it runs the code that its hashes name.
# Polars is left out too: it starts threads, which a fork would lose.
_PRELOADED = ["dagster", "dagster._cli.api", "dagster._core.storage.sqlite_storage", "upath"]
_PRELOADED += ["numba", "duckdb", "scipy.linalg", "scipy.special"]
_SECONDS_TO_STOP = 5


def prepare_to_launch() -> None:
    """Start the process that runs are forked from."""
    multiprocessing.set_forkserver_preload(_PRELOADED)
    forkserver.ensure_running()


class ForkingRunLauncher(dg.DefaultRunLauncher):
    """Runs each job in a fork of a process that has imported the libraries already."""

    def launch_run(self, context: Any) -> None:
        run = context.dagster_run
        arguments = ExecuteRunArgs(context.job_code_origin, run.run_id, self._instance.get_ref())
        prepare_to_launch()
        process = multiprocessing.get_context("forkserver").Process(
            target=_execute, args=(dg.serialize_value(arguments), _studies_of(run))
        )
        process.start()
        self._instance.add_run_tags(run.run_id, process_tag(process.pid))
        Thread(target=self._end_with, args=(process, run.run_id), daemon=True).start()

    def terminate(self, run_id: str) -> bool:
        """Interrupt the run's process, whether the UI, the daemon or a shell started it."""
        record = self._instance.get_run_record_by_id(run_id)
        if record is None or record.dagster_run.is_finished or not (process := process_of(record)):
            return False
        self._instance.report_run_canceling(record.dagster_run)
        with suppress(psutil.NoSuchProcess):
            process.send_signal(signal.SIGINT)
        if (
            record.dagster_run.job_code_origin
        ):  # A run without one is in a shell or a notebook, which must live.
            Thread(target=kill_unless_ended, args=(process, _SECONDS_TO_STOP), daemon=True).start()
        return True

    def _end_with(self, process: Any, run_id: str) -> None:
        process.join()
        run = self._instance.get_run_by_id(run_id)
        if run and run.status == dg.DagsterRunStatus.CANCELING:
            self._instance.report_run_canceled(run)
        elif run and not run.is_finished:
            self._instance.report_run_failed(run, f"Its process ended with the code {process.exitcode}.")


def kill_unless_ended(process: psutil.Process, seconds: float) -> None:
    """An interrupt waits for the fits under way, which can take minutes. Those that are finished are stored."""
    time.sleep(seconds)
    with suppress(psutil.NoSuchProcess):
        for each in (*process.children(recursive=True), process):
            with suppress(psutil.NoSuchProcess):
                each.kill()


def _studies_of(run: dg.DagsterRun) -> list[str]:
    """The studies that a run must load. Of the shipped ones that is its own, since all of them take seconds."""
    names = {run.job_name, *(key.path[0] for key in run.asset_selection or ())}
    return named_studies() or [
        each for each in shipped_studies() if any(name.startswith(each) for name in names)
    ]


def _execute(arguments: str, studies: list[str]) -> None:
    os.environ["ML4T_STUDIES"] = os.pathsep.join(studies)
    with Path(os.devnull).open("w") as nowhere, redirect_stderr(nowhere):  # The run's log is in the UI.
        execute_run_command.main([arguments])
