"""The share of a default study's time that goes to its portfolios.

That is the risk model and every backtest: the candidates', the cost sweep's and the holdout's.
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any
from unittest.mock import patch

import yaml

from benchmarks.case import DATA
from benchmarks.results import machine, seconds
from ml4t_assets import Study
from ml4t_assets.stages.strategy.costs import CostSweep
from ml4t_assets.stages.strategy.holdout import HoldoutTest

GOAL = 0.2


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.portfolio_share", description=__doc__)
    parser.add_argument("prices", nargs="?", type=Path, default=DATA / "etfs.parquet")
    prices = parser.parse_args().prices.resolve()
    spent: dict[str, float] = {}

    def timed(name: str, work: Callable[..., Any]) -> Callable[..., Any]:
        def run(*arguments: Any, **options: Any) -> Any:
            started, result = time.perf_counter(), work(*arguments, **options)
            spent[name] = spent.get(name, 0.0) + time.perf_counter() - started
            return result

        return run

    with tempfile.TemporaryDirectory() as folder, ExitStack() as patches:
        path = Path(folder) / "default.yaml"
        path.write_text(yaml.safe_dump({"name": "default", "prices": str(prices)}))
        # So that no compilation is timed.
        Study.load(path, workspace=Path(folder) / "preview").run(preview=True)
        for name, stage in {"cost sweep": CostSweep, "holdout backtest": HoldoutTest}.items():
            patches.enter_context(patch.object(stage, "build", timed(name, stage.build)))
        study = Study.load(path, workspace=Path(folder) / "study")
        for phase in ("predictions", "backtests", "report"):
            timed(phase, study.run)(until=phase)
    whole = spent["predictions"] + spent["backtests"] + spent["report"]
    parts = {name: spent.get(name, 0.0) for name in ("backtests", "cost sweep", "holdout backtest")}
    print(machine())
    print(f"{prices.name}: {sum(parts.values()) / whole:.0%} of {seconds(whole)} (goal: under {GOAL:.0%})")
    print(", ".join(f"{name} {seconds(value)}" for name, value in parts.items()))


if __name__ == "__main__":
    main()
