"""The benchmark: the study's own, or every eligible name in equal weights on the strategy's schedule and costs."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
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
            "The study's benchmark on the selected strategy's bars. By default, every eligible name in equal weights.",
            Benchmark,
            _benchmark,
            inputs={"selection": "selection"},
        )


def benchmark_of(run: BacktestRun) -> BacktestRun:
    """The study's own benchmark on the same bars, or else every eligible name in equal weights."""
    everyone = run.setup.for_everyone()
    equal = everyone.strategy(Strategy(portfolio="equal_weight"))
    return BacktestRun(run.context, everyone, None, equal, run.costs.for_benchmark(), "benchmark")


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
