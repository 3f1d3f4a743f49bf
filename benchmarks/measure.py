"""Wall time, CPU time and peak memory of a call or a command."""

import gc
import os
import statistics
import subprocess
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

SAMPLE_SECONDS = 0.01
SAMPLES_PER_SEARCH = 50
# Work is repeated until it has taken this long. A run that takes over LONG_SECONDS is not repeated at all.
ENOUGH_SECONDS, LONG_SECONDS = 3, 15


@dataclass
class Run:
    """CPU time counts every thread and finished subprocess. Memory is sampled, and resident."""

    seconds: float = 0.0
    cpu_seconds: float = 0.0
    peak_bytes: int = 0


def summary(runs: Sequence[Run]) -> dict[str, Any]:
    seconds = [run.seconds for run in runs]
    return {
        "median": statistics.median(seconds),
        "seconds": seconds,
        "cpu_seconds": statistics.median(run.cpu_seconds for run in runs),
        "peak_bytes": max(run.peak_bytes for run in runs),
    }


def wants_more(runs: Sequence[Run], repeats: int) -> bool:
    spent = sum(run.seconds for run in runs)
    return len(runs) < repeats and spent < (LONG_SECONDS if len(runs) == 1 else ENOUGH_SECONDS)


def time_call(work: Callable[[], Any]) -> tuple[Any, Run]:
    """The result, and a run whose memory is what the call added to this process at its peak."""
    gc.collect()
    process = psutil.Process()
    before = process.memory_info().rss
    with watched(lambda: [process]) as run:
        result = work()
    run.peak_bytes = max(run.peak_bytes, process.memory_info().rss, before) - before
    return result, run


def time_command(command: Sequence[Any], folder: Path, environment: Mapping[str, str]) -> tuple[str, Run]:
    """Its standard output, and a run whose memory is that of its largest process."""
    # The peers are installed with their bytecode, so ours is kept too.
    variables = {**os.environ, "PYTHONDONTWRITEBYTECODE": "", **environment}
    with watched_subprocesses() as run:
        done = subprocess.run(
            list(map(str, command)), cwd=folder, env=variables, capture_output=True, text=True
        )
    if done.returncode:
        raise RuntimeError(f"{' '.join(done.args)} exited with {done.returncode}:\n{done.stderr[-3000:]}")
    return done.stdout, run


@contextmanager
def watched_subprocesses() -> Iterator[Run]:
    with watched(lambda: psutil.Process().children(recursive=True)) as run:
        yield run


@contextmanager
def watched(find: Callable[[], list[psutil.Process]]) -> Iterator[Run]:
    """Measure the block. The peak is the most that any one of the processes held."""
    run, ended = Run(), threading.Event()

    def sample() -> None:
        processes: list[psutil.Process] = []
        count = 0
        while not ended.wait(SAMPLE_SECONDS):
            if not processes or count % SAMPLES_PER_SEARCH == 0:
                processes = find()
            count += 1
            for process in processes:
                with suppress(psutil.Error):
                    run.peak_bytes = max(run.peak_bytes, process.memory_info().rss)

    sampler = threading.Thread(target=sample)
    sampler.start()
    cpu, started = _cpu_seconds(), time.perf_counter()
    try:
        yield run
    finally:
        run.seconds, run.cpu_seconds = time.perf_counter() - started, _cpu_seconds() - cpu
        ended.set()
        sampler.join()


def _cpu_seconds() -> float:
    times = os.times()
    return time.process_time() + times.children_user + times.children_system
