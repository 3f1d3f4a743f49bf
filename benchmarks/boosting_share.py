"""A default study's time as a whole command, over the time that LightGBM spends growing its trees.

Boosting counts for the cores that it is given: two fits side by side on two cores count once, and one fit on
one of two cores counts half.
"""

import argparse
import atexit
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import yaml

from benchmarks.case import DATA
from benchmarks.measure import time_command
from benchmarks.results import ROOT, machine, seconds
from ml4t_assets import cli
from ml4t_assets.parallel import cores

GOAL = 1.25


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.boosting_share", description=__doc__)
    parser.add_argument("prices", nargs="?", type=Path, default=DATA / "etfs.parquet")
    prices = parser.parse_args().prices.resolve()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "default.yaml"
        path.write_text(yaml.safe_dump({"name": "default", "prices": str(prices)}))
        command = [sys.executable, "-c", f"import {__spec__.name} as own; own.timed_ml4t()", "run"]
        # So that no compilation is timed.
        time_command([*command, "quickstart", "--workspace", f"{folder}/first"], ROOT, {})
        output, run = time_command([*command, path, "--workspace", f"{folder}/study"], ROOT, {})
    boosting = float(output.splitlines()[-1])
    print(machine())
    print(f"{prices.name}: {seconds(run.seconds)}, of which boosting {seconds(boosting)}")
    print(f"{run.seconds / boosting:.2f} times the boosting (goal: at most {GOAL})")


def timed_ml4t() -> None:
    """The `ml4t` command, which ends by printing the seconds of boosting."""
    import lightgbm

    update, core_seconds = lightgbm.Booster.update, []

    def timed(booster: lightgbm.Booster, *arguments: Any) -> bool:
        started, finished = time.perf_counter(), update(booster, *arguments)
        core_seconds.append((time.perf_counter() - started) * booster.params["num_threads"])
        return finished

    lightgbm.Booster.update = timed  # type: ignore[method-assign,assignment]
    atexit.register(lambda: print(sum(core_seconds) / cores()))
    cli.main()


if __name__ == "__main__":
    main()
