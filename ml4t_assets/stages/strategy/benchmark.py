"""The benchmark: every eligible name in equal weights, on the strategy's schedule and costs."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar

from ml4t_assets.backtest.settings import Strategy
from ml4t_assets.engine.artifact import Artifact
from ml4t_assets.stages.strategy.backtests import BacktestRun, TradingSetup
from ml4t_resources.store import Contents


def benchmark_of(run: BacktestRun, everyone: TradingSetup) -> BacktestRun:
    equal = everyone.strategy(Strategy(portfolio="equal_weight"))
    return replace(run, setup=everyone, predictions=None, strategy=equal, stage="benchmark")


@dataclass(eq=False)
class Benchmark(Artifact):
    """The benchmark on the validation folds. It never competes, so it is no row of `backtests`."""

    kind: ClassVar[str] = "benchmark"

    run: BacktestRun

    def identity(self) -> Any:
        return self.run

    def columns(self) -> Mapping[str, Any]:
        return {"label": self.run.setup.keys.panel.label_name}

    def build(self, folder: Path) -> Contents:
        row = {**self.run.make().facts, "split": "validation"}
        summary = {name: row[name] for name in ("sharpe", "total_return", "max_drawdown")}
        return Contents({"rows": {"benchmarks": [row]}, "summary": summary}, [self.run.ref])
