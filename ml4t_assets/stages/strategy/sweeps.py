"""The stages of backtests that compete for selection. Each is one artifact for a label."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import Any, ClassVar

import numpy as np

from ml4t_assets.backtest.settings import BacktestSettings, Execution, Overlay, Strategy
from ml4t_assets.engine.artifact import Artifact
from ml4t_assets.engine.asset import Asset
from ml4t_assets.engine.context import RunContext
from ml4t_assets.errors import InputError
from ml4t_assets.instruments.protocol import Instrument
from ml4t_assets.stages.data.prices import Prices
from ml4t_assets.stages.forecast.populations import Population, population_key
from ml4t_assets.stages.forecast.prediction_sets import PredictionSet
from ml4t_assets.stages.strategy.backtests import BacktestRun
from ml4t_assets.stages.strategy.pool import Pool
from ml4t_assets.stages.strategy.sweep import Sweep
from ml4t_assets.study.definition import Definition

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
