"""The three stages of backtests that compete for selection. Each is one artifact for a label."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import groupby
from pathlib import Path
from typing import Any, ClassVar

from ml4t_assets.backtest.settings import BacktestSettings, Execution, Overlay, Strategy
from ml4t_assets.engine.artifact import UNHASHED, Artifact
from ml4t_assets.engine.asset import Asset
from ml4t_assets.engine.context import RunContext
from ml4t_assets.instruments.protocol import Instrument
from ml4t_assets.parallel import map_threads
from ml4t_assets.stages.data.panels import Keys
from ml4t_assets.stages.data.prices import Prices
from ml4t_assets.stages.forecast.populations import Population, population_key
from ml4t_assets.stages.forecast.prediction_sets import PredictionSet
from ml4t_assets.stages.strategy.backtests import BacktestRun, TradingSetup, setup_of, strategy_of
from ml4t_assets.study.definition import Definition
from ml4t_resources.journal import Entry
from ml4t_resources.store import Contents

Row = Mapping[str, Any]
# The rows of a ranked table in the UI.
SHOWN = 20


_ALLOCATION_KEYS = ("allocators", "allocation_presets")
_OVERLAY_KEYS = ("overlays", "overlay_presets")
_COST_SWEEP_KEYS = ("cost_sweep_bps", "half_spread_sweep", "capacity")


def sweep_keys(study: Definition) -> list[str]:
    """The stages of backtests that the study has, in order."""
    return [asset.key for asset in declare(study)]


def declare(study: Definition) -> Iterator[Asset]:
    spec, backtest = study.spec, study.spec.backtest
    stage = partial(Asset, group="strategy", by_label=True, phase="backtests")
    # Forecasts on another sample than the study's are there to compare, and are never traded.
    traded = [population_key(study, *group) for group in study.groups() if group[1] == spec.sample]
    yield stage(
        "baseline_backtests",
        description="A backtest of every prediction set with each portfolio rule.",
        artifact=Baseline,
        make=_baseline,
        inputs={"prices": "prices", "populations": traded},
        settings={
            "settings": backtest.without(*_ALLOCATION_KEYS, *_OVERLAY_KEYS, *_COST_SWEEP_KEYS),
            "execution": spec.execution,
            "instrument": study.instrument,
        },
        also=BacktestRun.code(),
    )
    earlier = ["baseline_backtests"]
    if backtest.allocators:
        yield stage(
            "allocation_backtests",
            description="The best configurations, each at its best checkpoint, with every allocator.",
            artifact=Allocation,
            inputs={"baseline": "baseline_backtests"},
            settings={"allocators": backtest.allocators, "presets": backtest.allocation_presets},
        )
        earlier = [*earlier, "allocation_backtests"]
    if backtest.overlays:
        yield stage(
            "overlay_backtests",
            description="The best strategies so far, with each stop and time exit.",
            artifact=Overlays,
            inputs={"earlier": earlier},
            settings={"overlays": backtest.overlays, "presets": backtest.overlay_presets},
        )


@dataclass(eq=False)
class Pool:
    """The prediction sets of one label that may be traded, and the terms on which they are."""

    prices: Prices
    populations: Sequence[Population]
    settings: BacktestSettings
    execution: Execution
    instrument: Instrument

    def setup(self, keys: Keys) -> TradingSetup:
        rebalance = self.settings.rebalance or keys.panel.horizon
        return setup_of(keys.context, self.prices.snapshot, keys, self.execution, rebalance, self.instrument)

    @cached_property
    def sets(self) -> dict[str, PredictionSet]:
        """By hash, in the menu's order."""
        found: dict[str, PredictionSet] = {}
        for population in self.populations:
            for member in population.members:
                found.setdefault(member.hash, member)
        return found

    def backtest(self, predictions: PredictionSet, strategy: Strategy, stage: str) -> BacktestRun:
        setup = self.setup(predictions.training.keys)
        strategy = setup.strategy(strategy)
        return BacktestRun(predictions.context, setup, predictions, strategy, self.settings.costs(), stage)


@dataclass(eq=False)
class Sweep(Artifact):
    """Every backtest of a stage is a trial, solvent or not."""

    kind: ClassVar[str] = "sweep"
    stage: ClassVar[str]

    label: str = field(metadata=UNHASHED)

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

            # A configuration at a time, so that its forecasts are read once.
            for training, batch in groupby(missing, lambda run: run.predictions and run.predictions.training):
                assert training
                training.values()
                map_threads(write, list(batch))
        rows = [{**run.row, "split": "validation"} for run in runs]
        return Contents({"rows": {"backtests": rows}}, [run.ref for run in runs])

    def summary(self) -> Mapping[str, Any]:
        counts = {"backtests": len(self.rows), "insolvent": sum(not row["solvent"] for row in self.rows)}
        best = [self.named(row) for row in ranked(self.rows)[:SHOWN]]
        return counts | {"best_sharpe": best[0]["sharpe"] if best else None, "ranking": best}

    def named(self, row: Row) -> dict[str, Any]:
        """One of its backtests as people read it."""
        figures = {name: row[name] for name in ("strategy", "sharpe", "cagr", "max_drawdown", "turnover")}
        return {"model": self.pool.sets[row["prediction_hash"]].title, "label": self.label, **figures}

    def columns(self) -> Mapping[str, Any]:
        return {"label": self.label}

    def events(self) -> Sequence[Entry]:
        sharpes = {row["trial"]: row["sharpe"] for row in self.rows}
        data = self.pool.prices.data
        return () if data.study.preview else data.trial_record.new_trials(sharpes)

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

    traded: Pool

    @property
    def pool(self) -> Pool:
        return self.traded

    def identity(self) -> Any:
        settings, sets = self.pool.settings, self.pool.sets
        setups = [
            self.pool.setup(keys).identity() for keys in dict.fromkeys(s.training.keys for s in sets.values())
        ]
        return [list(sets), setups, settings.baselines(), settings.costs(), BacktestRun.code()]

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
    allocators: Sequence[str]
    presets: int

    @property
    def pool(self) -> Pool:
        return self.baseline.pool

    def trials(self) -> Iterable[tuple[PredictionSet, Strategy]]:
        settings = self.pool.settings
        return [
            (predictions, strategy.model_copy(update={"allocator": allocator}))
            for predictions, _ in self.best_of_each_preset(self.baseline.rows, self.presets)
            for strategy in settings.baselines()
            for allocator in self.allocators
            if strategy.picks_names and allocator != "equal"
        ]


@dataclass(eq=False)
class Overlays(Sweep):
    """The best strategies of the earlier stages, with each overlay."""

    stage: ClassVar[str] = "overlay"

    earlier: Sequence[Sweep]
    overlays: Sequence[Overlay]
    presets: int

    @property
    def pool(self) -> Pool:
        return self.earlier[0].pool

    def trials(self) -> Iterable[tuple[PredictionSet, Strategy]]:
        rows = [row for sweep in self.earlier for row in sweep.rows]
        return [
            (predictions, strategy.model_copy(update={"overlay": overlay}))
            for predictions, strategy in self.best_of_each_preset(rows, self.presets)
            for overlay in self.overlays
        ]


def _baseline(
    context: RunContext,
    label: str,
    prices: Prices,
    populations: Sequence[Population],
    settings: BacktestSettings,
    execution: Execution,
    instrument: Instrument,
) -> Baseline:
    settings = settings.model_copy(update={"top_k": prices.plan.top_k})
    execution = execution.model_copy(update={"fill": prices.plan.choices.fill})
    return Baseline(context, label, Pool(prices, populations, settings, execution, instrument))


def can_compete(row: Row) -> bool:
    return bool(row["solvent"] and row["sharpe"] is not None)


def ranked(rows: Iterable[Row]) -> list[Row]:
    """The backtests that can compete, the highest Sharpe ratio first."""
    return sorted(filter(can_compete, rows), key=lambda row: -row["sharpe"])
