"""The three stages of backtests that compete for selection. Each is one artifact for a label."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any, ClassVar

from ml4t_assets.backtest.settings import BacktestSettings, Strategy
from ml4t_assets.engine.artifact import Artifact
from ml4t_assets.engine.history import TrialRecord
from ml4t_assets.parallel import map_threads
from ml4t_assets.stages.data.panels import Keys
from ml4t_assets.stages.forecast.populations import Population
from ml4t_assets.stages.forecast.prediction_sets import PredictionSet
from ml4t_assets.stages.strategy.backtests import BacktestRun, TradingSetup, strategy_of
from ml4t_resources.journal import Entry
from ml4t_resources.store import Contents

Row = Mapping[str, Any]


@dataclass(eq=False)
class Pool:
    """The prediction sets of one label that may be traded: the union of the study's populations."""

    label: str
    populations: Sequence[Population]
    settings: BacktestSettings
    setup_of: Callable[[Keys], TradingSetup]
    trial_record: TrialRecord | None

    @property
    def sets(self) -> dict[str, PredictionSet]:
        """By hash, in the menu's order."""
        found: dict[str, PredictionSet] = {}
        for population in self.populations:
            for member in population.members:
                found.setdefault(member.hash, member)
        return found

    def backtest(self, predictions: PredictionSet, strategy: Strategy, stage: str) -> BacktestRun:
        setup = self.setup_of(predictions.training.keys)
        strategy = setup.strategy(strategy)
        return BacktestRun(predictions.context, setup, predictions, strategy, self.settings.costs(), stage)


@dataclass(eq=False)
class Sweep(Artifact):
    """Every backtest of a stage is a trial, solvent or not."""

    kind: ClassVar[str] = "sweep"
    stage: ClassVar[str]

    pool: Pool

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
        with self.context.progress.task(
            f"{self.pool.label}: {self.stage} backtests", len(missing)
        ) as advance:

            def write(run: BacktestRun) -> None:
                run.write()
                advance(1, run.predictions.title if run.predictions else "")

            # A configuration at a time, so that its forecasts are read once.
            for training, batch in groupby(missing, lambda run: run.predictions and run.predictions.training):
                assert training
                training.values()
                map_threads(write, list(batch))
        rows = [{**run.row, "split": "validation"} for run in runs]
        best = next(iter(ranked(rows)), {})
        summary: dict[str, Any] = {
            "backtests": len(rows),
            "insolvent": sum(not row["solvent"] for row in rows),
        }
        summary |= {"best_sharpe": best.get("sharpe")}
        return Contents({"rows": {"backtests": rows}, "summary": summary}, [run.ref for run in runs])

    def columns(self) -> Mapping[str, Any]:
        return {"label": self.pool.label}

    def events(self) -> Sequence[Entry]:
        sharpes = {row["trial"]: row["sharpe"] for row in self.rows}
        return self.pool.trial_record.new_trials(sharpes) if self.pool.trial_record else ()

    def best_of_each_preset(self, rows: Iterable[Row], count: int) -> list[tuple[PredictionSet, Strategy]]:
        """The best backtest of each of the `count` best configurations."""
        sets = self.pool.sets
        best: dict[str, tuple[PredictionSet, Strategy]] = {}
        for row in ranked(rows):
            predictions = sets[row["prediction_hash"]]
            if predictions.training.hash not in best and len(best) < count:
                best[predictions.training.hash] = predictions, strategy_of(row)
        return list(best.values())


@dataclass(eq=False)
class Baseline(Sweep):
    """Every prediction set, with equal weights."""

    stage: ClassVar[str] = "baseline"

    def identity(self) -> Any:
        settings, sets = self.pool.settings, self.pool.sets
        desks = [
            self.pool.setup_of(keys).identity()
            for keys in dict.fromkeys(s.training.keys for s in sets.values())
        ]
        return [list(sets), desks, settings.baselines(), settings.costs(), BacktestRun.code()]

    def trials(self) -> Iterable[tuple[PredictionSet, Strategy]]:
        for population in self.pool.populations:
            population.read()
        strategies = self.pool.settings.baselines()
        return [(predictions, strategy) for predictions in self.pool.sets.values() for strategy in strategies]


@dataclass(eq=False)
class Allocation(Sweep):
    """The best configurations, each at its best checkpoint, with every portfolio size and allocator."""

    stage: ClassVar[str] = "allocation"

    baseline: Baseline

    def identity(self) -> Any:
        return [self.baseline, self.pool.settings.allocators, self.pool.settings.allocation_presets]

    def trials(self) -> Iterable[tuple[PredictionSet, Strategy]]:
        settings = self.pool.settings
        return [
            (predictions, strategy.model_copy(update={"allocator": allocator}))
            for predictions, _ in self.best_of_each_preset(self.baseline.rows, settings.allocation_presets)
            for strategy in settings.baselines()
            for allocator in settings.allocators
            if strategy.picks_names and allocator != "equal"
        ]


@dataclass(eq=False)
class Overlays(Sweep):
    """The best strategies of the earlier stages, with each overlay."""

    stage: ClassVar[str] = "overlay"

    earlier: Sequence[Sweep]

    def identity(self) -> Any:
        return [self.earlier, self.pool.settings.overlays, self.pool.settings.overlay_presets]

    def trials(self) -> Iterable[tuple[PredictionSet, Strategy]]:
        settings, rows = self.pool.settings, [row for sweep in self.earlier for row in sweep.rows]
        return [
            (predictions, strategy.model_copy(update={"overlay": overlay}))
            for predictions, strategy in self.best_of_each_preset(rows, settings.overlay_presets)
            for overlay in settings.overlays
        ]


def can_compete(row: Row) -> bool:
    return bool(row["solvent"] and row["sharpe"] is not None)


def ranked(rows: Iterable[Row]) -> list[Row]:
    """The backtests that can compete, the highest Sharpe ratio first."""
    return sorted(filter(can_compete, rows), key=lambda row: -row["sharpe"])
