"""The stages of backtests that compete for selection. Each is one artifact for a label."""

import math
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import groupby, product
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from ml4t_assets.backtest.settings import BacktestSettings, Execution, Overlay, Strategy
from ml4t_assets.engine.artifact import UNHASHED, Artifact
from ml4t_assets.engine.asset import Asset
from ml4t_assets.engine.context import RunContext
from ml4t_assets.errors import InputError
from ml4t_assets.instruments.protocol import Instrument
from ml4t_assets.parallel import map_threads
from ml4t_assets.stages.data.panels import Keys
from ml4t_assets.stages.data.prices import Prices
from ml4t_assets.stages.forecast.derived import Lookup
from ml4t_assets.stages.forecast.populations import Population, population_key
from ml4t_assets.stages.forecast.prediction_sets import PredictionSet
from ml4t_assets.stages.strategy.backtests import BacktestRun, strategy_of
from ml4t_assets.stages.strategy.setup import TradingSetup, setup_of
from ml4t_assets.study.definition import Definition
from ml4t_resources.journal import Entry
from ml4t_resources.store import Contents

Row = Mapping[str, Any]
# The rows of a ranked table in the UI.
SHOWN = 20
# With fewer names a factor model has too little to go on, and the optimiser runs only if it is asked for.
FEWEST_OPTIMISED = 10
# The settings that only later stages read.
_LATER_KEYS = (
    *("optimiser_presets", "allocators", "allocation_presets", "overlays", "overlay_presets"),
    *("select_by", "cost_sweep_bps", "half_spread_sweep", "capacity"),
)


def sweep_keys(study: Definition) -> list[str]:
    """The stages of backtests that the study has, in order."""
    return [asset.key for asset in declare(study)]


def declare(study: Definition) -> Iterator[Asset]:
    spec, backtest = study.spec, study.spec.backtest
    stage = partial(Asset, group="strategy", by_label=True, phase="backtests")
    # Forecasts on another sample than the study's are there to compare, and are never traded.
    traded = [population_key(study, *group) for group in study.groups() if group[1] == spec.sample]
    # Any size will do to tell which rules there are.
    strategies = backtest.fitted([1]).baselines()
    plain = [strategy for strategy in strategies if not strategy.optimiser]
    optimised = [strategy for strategy in strategies if strategy.optimiser]
    inputs: dict[str, str | list[str]] = {"prices": "prices", "populations": traded}
    if any(strategy.neutral for strategy in plain):
        inputs["risk"] = "risk_model"
    yield stage(
        "baseline_backtests",
        description="A backtest of every prediction set with each portfolio rule but the optimiser.",
        artifact=Baseline,
        make=_baseline,
        inputs=inputs,
        settings={
            "settings": backtest.without_optimiser().without(*_LATER_KEYS),
            "execution": spec.execution,
            "instrument": study.instrument,
        },
        also=[
            BacktestRun.code(),
            [study.portfolios[each.plugin.name].version for each in plain if each.plugin],
        ],
    )
    earlier, ranking = ["baseline_backtests"], {"select_by": backtest.select_by}
    if optimised:
        yield stage(
            "optimised_backtests",
            description="The models with the highest IC, each traded by the optimiser on all its labels at once.",
            artifact=Optimised,
            make=_optimised,
            inputs={"baselines": "baseline_backtests", "risk": "risk_model"},
            settings={
                "strategies": optimised,
                "presets": backtest.optimiser_presets if plain else None,
                "fewest_names": FEWEST_OPTIMISED if backtest.has_default_candidates else 0,
            },
            by_label=False,
        )
    if backtest.allocators:
        yield stage(
            "allocation_backtests",
            description="The best configurations, each at its best checkpoint, with every allocator.",
            artifact=Allocation,
            inputs={"baseline": "baseline_backtests"},
            settings={"allocators": backtest.allocators, "presets": backtest.allocation_presets, **ranking},
        )
        earlier = [*earlier, "allocation_backtests"]
    overlays = {"overlays": backtest.overlays, "presets": backtest.overlay_presets, **ranking}
    if backtest.overlays:
        yield stage(
            "overlay_backtests",
            description="The best strategies so far, with each stop and time exit.",
            artifact=Overlays,
            inputs={"earlier": earlier},
            settings=overlays,
        )
    if backtest.overlays and optimised:
        yield stage(
            "optimised_overlay_backtests",
            description="The best optimised strategies, with each stop and time exit.",
            artifact=Overlays,
            make=lambda context, sweep, **settings: Overlays(context, sweep.label, [sweep], **settings),
            inputs={"sweep": "optimised_backtests"},
            settings=overlays,
            by_label=False,
        )


@dataclass(eq=False)
class Pool:
    """The prediction sets of one label that may be traded, and the terms on which they are.

    Attributes:
        others: the pools of the other labels, in a stage that can blend them in.
    """

    prices: Prices
    populations: Sequence[Population]
    settings: BacktestSettings
    execution: Execution
    instrument: Instrument
    others: Sequence["Pool"] = ()

    def setup(self, keys: Keys, strategy: Strategy) -> TradingSetup:
        every = strategy.rebalance(
            self.settings.rebalance or keys.panel.horizon, self.prices.plan.bars_per_year
        )
        return setup_of(keys.context, self.prices.snapshot, keys, self.execution, every, self.instrument)

    @cached_property
    def sets(self) -> dict[str, PredictionSet]:
        """By hash, in the menu's order."""
        found: dict[str, PredictionSet] = {}
        for population in self.populations:
            for member in population.members:
                found.setdefault(member.hash, member)
        return found

    def terms(self, strategies: Sequence[Strategy]) -> Any:
        """Whatever can change these strategies' backtests of its sets."""
        keys = dict.fromkeys(predictions.training.keys for predictions in self.sets.values())
        setups = [(self.setup(each, strategy), strategy) for each in keys for strategy in strategies]
        terms = [[setup, strategy, setup.inputs_identity(strategy)] for setup, strategy in setups]
        return [
            [list(pool.sets) for pool in (self, *self.others)],
            terms,
            self.settings.costs(),
            BacktestRun.code(),
        ]

    def other_labels(self, predictions: PredictionSet) -> list[PredictionSet]:
        """The same model's sets on the other labels. Outside scores, which are alike on all, have none."""
        if isinstance(predictions.training.forecasts[0], Lookup):
            return []
        return [
            each for pool in self.others for each in pool.sets.values() if each.title == predictions.title
        ]

    def backtest(self, predictions: PredictionSet, strategy: Strategy, stage: str) -> BacktestRun:
        setup, costs = self.setup(predictions.training.keys, strategy), self.settings.costs()
        others = self.other_labels(predictions) if strategy.optimiser and strategy.optimiser.blend else []
        return BacktestRun(
            predictions.context, setup, predictions, setup.strategy(strategy), costs, stage, others
        )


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


@dataclass(eq=False)
class Baseline(Sweep):
    """Every prediction set, with each rule that is quick to run."""

    stage: ClassVar[str] = "baseline"

    traded: Pool

    @property
    def pool(self) -> Pool:
        return self.traded

    @property
    def strategies(self) -> list[Strategy]:
        return [strategy for strategy in self.pool.settings.baselines() if not strategy.optimiser]

    def identity(self) -> Any:
        return self.pool.terms(self.strategies)

    def trials(self) -> Iterable[tuple[PredictionSet, Strategy]]:
        for population in self.pool.populations:
            population.read()
        self._check_benchmark()
        return list(product(self.pool.sets.values(), self.strategies))

    def _check_benchmark(self) -> None:
        index, folds = self.pool.prices.snapshot.dataset.benchmark, self.pool.prices.plan.folds
        lacking = np.isnan(index.realised[folds[0].first + 1 : folds[-1].last + 1]) if index else None
        if index and lacking is not None and lacking.any():
            share = f"{index.name} has no return on {lacking.sum():,} of the {len(lacking):,} validation bars"
            if lacking.mean() > 1 / 2:
                raise InputError(f"benchmark: {share}. Give a longer history of it, or remove `benchmark`.")
            self.context.progress.note(f"The benchmark {share}. Figures against it leave those out.")


@dataclass(eq=False)
class Optimised(Sweep):
    """The configurations with the highest IC, each at its best checkpoint, traded by the optimiser.

    They trade on the first label's schedule. Where `presets` is None no other rule has counted the prediction sets
    as trials, so every one of them is traded.
    """

    stage: ClassVar[str] = "optimised"

    traded: Pool
    strategies: Sequence[Strategy]
    presets: int | None

    @property
    def pool(self) -> Pool:
        return self.traded

    def identity(self) -> Any:
        return [self.pool.terms(self.strategies), self.presets]

    def trials(self) -> Iterable[tuple[PredictionSet, Strategy]]:
        sets = list(self.pool.sets.values())
        if self.presets:
            best: dict[str, PredictionSet] = {}
            for predictions in sorted(sets, key=self._standing, reverse=True):
                best.setdefault(predictions.training.hash, predictions)
            sets = list(best.values())[: self.presets]
        return list(product(sets, self.strategies))

    def _standing(self, predictions: PredictionSet) -> tuple[bool, float]:
        """Sets with an IC on every date come first, and then those with the highest mean over the labels."""
        metrics = [each.metrics for each in (predictions, *self.pool.other_labels(predictions))]
        return metrics[0]["full_coverage"], sum(each["ic_daily_mean"] or 0 for each in metrics) / len(metrics)

    def _batches(self, runs: Sequence[BacktestRun]) -> Iterator[list[BacktestRun]]:
        """Deciding takes far longer than reading forecasts, so different configurations run side by side."""
        yield list(runs)


@dataclass(eq=False)
class Allocation(Sweep):
    """The best configurations, each at its best checkpoint, with every portfolio size and allocator."""

    stage: ClassVar[str] = "allocation"

    baseline: Baseline
    allocators: Sequence[str]
    presets: int
    select_by: str

    @property
    def pool(self) -> Pool:
        return self.baseline.pool

    def trials(self) -> Iterable[tuple[PredictionSet, Strategy]]:
        for allocator in self.allocators:
            if not any(strategy.takes(allocator) for strategy in self.baseline.strategies):
                self.context.progress.note(
                    f"No candidate can be sized by {allocator}. List a plain top_k for it."
                )
        return [
            (predictions, strategy.model_copy(update={"allocator": allocator}))
            for predictions, _ in self.best_of_each_preset(self.baseline.rows, self.presets, self.select_by)
            for strategy in self.baseline.strategies
            for allocator in self.allocators
            if strategy.allocator == "equal" != allocator and strategy.takes(allocator)
        ]


@dataclass(eq=False)
class Overlays(Sweep):
    """The best strategies of the earlier stages, with each overlay."""

    stage: ClassVar[str] = "overlay"

    earlier: Sequence[Sweep]
    overlays: Sequence[Overlay]
    presets: int
    select_by: str

    @property
    def pool(self) -> Pool:
        return self.earlier[0].pool

    def trials(self) -> Iterable[tuple[PredictionSet, Strategy]]:
        rows = [row for sweep in self.earlier for row in sweep.rows]
        return [
            (predictions, strategy.model_copy(update={"overlay": overlay}))
            for predictions, strategy in self.best_of_each_preset(rows, self.presets, self.select_by)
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
    risk: Artifact | None = None,
) -> Baseline:
    """`risk` reaches its backtests through their setup, as it does on later snapshots."""
    execution = execution.model_copy(update={"fill": prices.plan.choices.fill})
    return Baseline(
        context, label, Pool(prices, populations, settings.fitted(prices.plan.top_k), execution, instrument)
    )


def _optimised(
    context: RunContext,
    baselines: Mapping[str, Baseline],
    risk: Artifact,
    strategies: Sequence[Strategy],
    presets: int | None,
    fewest_names: int,
) -> Optimised:
    label = next(iter(baselines))
    pool = pool_of(baselines, label)
    return Optimised(
        context, label, pool, strategies if pool.prices.plan.n_symbols >= fewest_names else [], presets
    )


def pool_of(baselines: Mapping[str, Baseline], label: str) -> Pool:
    """A label's pool, with the others. It can name any candidate on that label, and needs no stored sweep."""
    return replace(
        baselines[label].pool, others=[each.pool for name, each in baselines.items() if name != label]
    )


def can_compete(row: Row) -> bool:
    """Whether it stayed solvent and ever held anything."""
    return bool(row["solvent"] and row["sharpe"] is not None and row["turnover"])


def ranked(rows: Iterable[Row], select_by: str) -> list[Row]:
    """The backtests that can compete, the best first."""
    return sorted(
        filter(can_compete, rows), key=lambda row: math.inf if row[select_by] is None else -row[select_by]
    )
