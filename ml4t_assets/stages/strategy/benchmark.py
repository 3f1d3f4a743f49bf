"""The benchmark: every eligible name in equal weights, on the strategy's schedule and costs."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar

from ml4t_assets.backtest.settings import Strategy
from ml4t_assets.engine.artifact import Artifact, Skipped
from ml4t_assets.engine.asset import Asset
from ml4t_assets.engine.context import RunContext
from ml4t_assets.stages.strategy.backtests import BacktestRun
from ml4t_assets.stages.strategy.selection import NOTHING_SELECTED, Selection
from ml4t_assets.study.definition import Definition
from ml4t_resources.store import Contents


def declare(study: Definition) -> Iterator[Asset]:
    if not study.preview:
        yield Asset(
            "benchmark",
            "strategy",
            "Every eligible name in equal weights, on the selected strategy's schedule and costs.",
            Benchmark,
            _benchmark,
            inputs={"selection": "selection"},
        )


def benchmark_of(run: BacktestRun) -> BacktestRun:
    everyone = run.setup.for_everyone()
    equal = everyone.strategy(Strategy(portfolio="equal_weight"))
    return replace(run, setup=everyone, predictions=None, strategy=equal, stage="benchmark")


@dataclass(eq=False)
class Benchmark(Artifact):
    """The benchmark on the validation folds. It never competes, so it is no row of `backtests`."""

    kind: ClassVar[str] = "benchmark"

    run: BacktestRun

    def columns(self) -> Mapping[str, Any]:
        return {"label": self.run.setup.keys.panel.label_name}

    def build(self, folder: Path) -> Contents:
        row = {**self.run.make().facts, "split": "validation"}
        summary = {name: row[name] for name in ("sharpe", "total_return", "max_drawdown")}
        return Contents({"rows": {"benchmarks": [row]}, "summary": summary}, [self.run.ref])


def _benchmark(context: RunContext, selection: Selection) -> Benchmark | Skipped:
    chosen = selection.chosen
    return Benchmark(context, benchmark_of(chosen)) if chosen else Skipped(context, NOTHING_SELECTED)
