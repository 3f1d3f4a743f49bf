"""The assets from the first backtest to the holdout."""

from collections.abc import Iterator
from functools import partial

from ml4t_assets.engine.asset import Asset
from ml4t_assets.graph.models import population_key
from ml4t_assets.run.resolved import ResolvedStudy
from ml4t_assets.stages.data.prices import HoldoutPrices
from ml4t_assets.stages.forecast.fits import Replay
from ml4t_assets.stages.strategy.backtests import BacktestRun
from ml4t_assets.stages.strategy.benchmark import Benchmark
from ml4t_assets.stages.strategy.costs import CostSweep
from ml4t_assets.stages.strategy.holdout import HoldoutTest
from ml4t_assets.stages.strategy.selection import Candidates, Selection
from ml4t_assets.stages.strategy.sweeps import Sweep
from ml4t_assets.study.definition import Definition
from ml4t_resources.digests import digest

_SWEEPS = {
    "baseline": "A backtest of every prediction set at each portfolio size, in equal weights.",
    "allocation": "The best configurations, each at its best checkpoint, with every allocator.",
    "overlay": "The best strategies so far, with each stop and time exit.",
}


def strategy_nodes(study: Definition) -> Iterator[Asset]:
    sweeps = list(_sweep_nodes(study))
    yield from sweeps
    if not study.preview:
        yield from _selection_nodes([node.key for node in sweeps])
        if study.spec.holdout:
            yield from _holdout_nodes(study)


def _sweep_nodes(study: Definition) -> Iterator[Asset]:
    backtest = study.spec.backtest
    deps = [population_key(study, *group) for group in study.groups() if group[1] == study.spec.sample]
    for stage, wanted in {
        "baseline": True,
        "allocation": backtest.allocators,
        "overlay": backtest.overlays,
    }.items():
        if wanted:
            code, key = digest([Sweep.code(), BacktestRun.code()]), f"{stage}_backtests"
            artifact = partial(_sweep, stage=stage)
            yield Asset(
                key, "strategy", _SWEEPS[stage], code, artifact, deps, by_label=True, phase="backtests"
            )
            deps = [key]


def _sweep(results: ResolvedStudy, label: str, stage: str) -> Sweep:
    return results.sweeps(label)[stage]


def _selection_nodes(sweeps: list[str]) -> Iterator[Asset]:
    yield Asset(
        "candidates",
        stage="strategy",
        description="The frozen set of backtests that may be selected: solvent, complete, and not always in cash.",
        code=Candidates.code(),
        artifact=lambda results, _: results.candidates,
        deps=sweeps,
    )
    yield Asset(
        "selection",
        stage="strategy",
        description="The candidate with the highest net validation Sharpe ratio, on the dates that all share.",
        code=Selection.code(),
        artifact=lambda results, _: results.selection,
        deps=["candidates"],
    )
    yield Asset(
        "benchmark",
        stage="strategy",
        description="Every eligible name in equal weights, on the selected strategy's schedule and costs.",
        code=Benchmark.code(),
        artifact=lambda results, _: results.benchmark,
        deps=["selection"],
    )
    yield Asset(
        "cost_backtests",
        stage="strategy",
        description="The selected strategy at each level of cost and of capital, with its break-even.",
        code=CostSweep.code(),
        artifact=lambda results, _: results.costs,
        deps=["selection"],
    )


def _holdout_nodes(study: Definition) -> Iterator[Asset]:
    yield Asset(
        "holdout_prices",
        stage="holdout",
        description="The study's tables to the end of the holdout. Nothing before selection depends on them.",
        code=HoldoutPrices.code(),
        artifact=lambda results, _: HoldoutPrices(results.context, results.plan, results.spec.sample),
        phase="predictions",
    )
    yield Asset(
        "holdout_predictions",
        stage="holdout",
        description="The selected checkpoint, refitted on all earlier history and run on the holdout.",
        code=Replay.code(),
        artifact=lambda results, _: results.holdout_predictions,
        deps=["selection", "holdout_prices"],
        neural=study.has_networks,
    )
    yield Asset(
        "holdout_backtest",
        stage="holdout",
        description="The selected strategy and the benchmark, traded on the holdout.",
        code=HoldoutTest.code(),
        artifact=lambda results, _: results.holdout,
        deps=["holdout_predictions"],
    )
