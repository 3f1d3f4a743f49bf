"""A study's time while other programs keep every core busy, over its time alone."""

import argparse
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack

from benchmarks.results import machine, seconds
from ml4t_assets.parallel import cores

GOAL = 2.3


def timed_run(study: str, busy: int) -> float:
    """In an empty workspace, beside so many programs that each use a whole core."""
    with tempfile.TemporaryDirectory() as workspace, ExitStack() as running:
        for _ in range(busy):
            program = running.enter_context(subprocess.Popen([sys.executable, "-c", "while True: pass"]))
            running.callback(program.kill)
        started = time.perf_counter()
        command = [sys.executable, "-m", "ml4t_assets", "run", study, "--workspace", workspace]
        subprocess.run(command, check=True, capture_output=True)
        return time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.crowded", description=__doc__)
    parser.add_argument("study", nargs="?", default="quickstart")
    study = parser.parse_args().study
    timed_run(study, 0)  # So that no compilation is timed.
    alone, crowded = timed_run(study, 0), timed_run(study, cores())
    print(machine())
    print(
        f"{seconds(alone)} alone, {seconds(crowded)} crowded: {crowded / alone:.1f} times (goal: at most {GOAL})"
    )


if __name__ == "__main__":
    main()
