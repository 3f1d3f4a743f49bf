"""What every stage of competing backtests does: run them, record them as trials and rank them."""

import math
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path
from typing import Any, ClassVar

from ml4t_assets.backtest.settings import Strategy
from ml4t_assets.engine.artifact import UNHASHED, Artifact
from ml4t_assets.engine.code_version import code_version
from ml4t_assets.engine.trials import Row
from ml4t_assets.parallel import map_threads
from ml4t_assets.stages.forecast.prediction_sets import PredictionSet
from ml4t_assets.stages.strategy.backtests import BacktestRun, strategy_of
from ml4t_assets.stages.strategy.pool import Pool
from ml4t_resources.journal import Entry
from ml4t_resources.store import Contents

# The rows of a ranked table in the UI.
SHOWN = 20


@dataclass(eq=False)
class Sweep(Artifact):
    """Every backtest of a stage is a trial, solvent or not."""

    kind: ClassVar[str] = "sweep"
    stage: ClassVar[str]

    label: str = field(metadata=UNHASHED)

    @classmethod
    def code(cls) -> str:
        return code_version(cls.__module__, __name__, Pool.__module__)

    @property
    @abstractmethod
    def pool(self) -> Pool:
        """What it may trade."""

    @abstractmethod
    def trials(self) -> Iterable[tuple[PredictionSet, Strategy]]:
        """What to backtest."""

    @property
    def rows(self) -> Sequence[Row]:
        return self.read().facts["rows"]["backtests"]

    def build(self, folder: Path) -> Contents:
        runs = [
            self.pool.backtest(predictions, strategy, self.stage) for predictions, strategy in self.trials()
        ]
        missing = [run for run in runs if not run.find()]
        with self.context.progress.task(f"{self.label}: {self.stage} backtests", len(missing)) as advance:

            def write(run: BacktestRun) -> None:
                run.write()
                advance(1, run.predictions.title if run.predictions else "")

            for batch in self._batches(missing):
                for run in batch:
                    run.prepare()
                map_threads(write, batch)
        rows = [{**run.row, "split": "validation"} for run in runs]
        return Contents({"rows": {"backtests": rows}}, [run.ref for run in runs])

    def summary(self) -> Mapping[str, Any]:
        counts = {"backtests": len(self.rows), "insolvent": sum(not row["solvent"] for row in self.rows)}
        select_by = self.pool.prices.data.study.spec.backtest.select_by
        best = [self.named(row) for row in ranked(self.rows, select_by)[:SHOWN]]
        return counts | {f"best_{select_by}": best[0][select_by] if best else None, "ranking": best}

    def named(self, row: Row) -> dict[str, Any]:
        """One of its backtests as people read it."""
        shown = (
            "strategy",
            "information_ratio",
            "sharpe",
            "gross_sharpe",
            "cagr",
            "max_drawdown",
            "turnover",
        )
        model = self.pool.sets[row["prediction_hash"]].title
        return {"model": model, "label": self.label, **{name: row[name] for name in shown}}

    def columns(self) -> Mapping[str, Any]:
        return {"label": self.label}

    def events(self) -> Sequence[Entry]:
        data = self.pool.prices.data
        return () if data.study.preview else data.trial_record.new_trials(self.rows)

    def best_of_each_preset(
        self, rows: Iterable[Row], count: int, select_by: str
    ) -> list[tuple[PredictionSet, Strategy]]:
        """The best backtest of each of the `count` best configurations."""
        best: dict[str, tuple[PredictionSet, Strategy]] = {}
        for row in ranked(rows, select_by):
            predictions = self.pool.sets[row["prediction_hash"]]
            best.setdefault(predictions.training.hash, (predictions, strategy_of(row)))
        return list(best.values())[:count]

    def _batches(self, runs: Sequence[BacktestRun]) -> Iterator[list[BacktestRun]]:
        """A configuration at a time, so that its forecasts are read once."""
        for training, batch in groupby(runs, lambda run: run.predictions and run.predictions.training):
            assert training
            training.values()
            yield list(batch)


def can_compete(row: Row) -> bool:
    """Whether it stayed solvent and ever held anything."""
    return bool(row["solvent"] and row["sharpe"] is not None and row["turnover"])


def ranked(rows: Iterable[Row], select_by: str) -> list[Row]:
    """The backtests that can compete, the best first."""
    return sorted(
        filter(can_compete, rows), key=lambda row: math.inf if row[select_by] is None else -row[select_by]
    )
