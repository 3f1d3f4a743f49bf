"""What a report shows of the selected strategy, gathered from its artifacts."""

import json
from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from ml4t_assets.arrays import Dates
from ml4t_assets.backtest.cost_words import cost_words
from ml4t_assets.backtest.measures import conflict_notes, trading_notes
from ml4t_assets.engine.artifact import Skipped
from ml4t_assets.evaluation.period import PeriodFigures
from ml4t_assets.evaluation.summary import IcSummary
from ml4t_assets.panel.rows import training_rows
from ml4t_assets.report.data import Holdout, Record, Refit, Risk, Selected, Trial
from ml4t_assets.report.wording import listed, schedule
from ml4t_assets.risk.attribution import split_risk
from ml4t_assets.stages.forecast.derived import Blend
from ml4t_assets.stages.forecast.fits import Fit, fits_behind
from ml4t_assets.stages.forecast.forecasts import Forecasts
from ml4t_assets.stages.forecast.prediction_sets import PredictionSet
from ml4t_assets.stages.results.assessment import Assessment, returns_on
from ml4t_assets.stages.results.cost_data import cost_data
from ml4t_assets.stages.results.facts import typed
from ml4t_assets.stages.strategy.backtests import BacktestRun, strategy_of
from ml4t_assets.stages.strategy.benchmark import Benchmark
from ml4t_assets.stages.strategy.costs import CostSweep
from ml4t_assets.stages.strategy.risk_model import FittedRisk, risk_of
from ml4t_assets.stages.strategy.selection import Selection
from ml4t_assets.stages.strategy.setup import TradingSetup


def selected_data(
    assessment: Assessment,
    trials: Sequence[Trial],
    costs: CostSweep | Skipped | None,
    risk: FittedRisk | None,
) -> Selected | None:
    selection, benchmark = assessment.selection, assessment.benchmark
    if not (chosen := selection.chosen) or not isinstance(benchmark, Benchmark):
        return None
    assert chosen.predictions
    spec, days = json.loads(chosen.row["spec"]), selection.candidates.returns()[0]
    rival, has_own = benchmark.run.row["strategy"], "benchmark" in assessment.prices.data.sources
    figures, warnings = assessment.judged.validation, selection.read().facts["notes"]
    fits = fits_behind(chosen.predictions.training.forecasts)
    return Selected(
        trial=next(trial for trial in trials if trial.backtest_hash == chosen.hash),
        candidates=len(selection.candidates.rows),
        measure=_measure(selection, chosen.setup),
        labels=[each.training.label for each in chosen.forecasts],
        configs=list(dict.fromkeys(fit.config.name for fit in fits))
        or [chosen.predictions.training.config.name],
        rebalance=_rebalance(chosen.setup),
        benchmark=rival if has_own else f"{rival.capitalize()}, on the same schedule and costs",
        costs_assumed=listed(cost_words(spec) or ["nothing"]),
        forecasts=typed(IcSummary, chosen.predictions.metrics),
        judged=assessment.judged,
        validation=_record("Validation", figures, chosen, benchmark.run, days, warnings, risk),
        costs=cost_data(costs, has_own) if isinstance(costs, CostSweep) else None,
        holdout=_holdout(assessment, risk),
        risk_checks={each.portfolio: each.bias for each in risk.bias} if risk else {},
    )


def _measure(selection: Selection, setup: TradingSetup) -> str:
    """A book with shorts is measured against cash, so its information ratio is its Sharpe ratio."""
    relative = selection.read().facts["select_by"] == "information_ratio" and any(
        setup.strategy(strategy_of(row)).long_only for row in selection.candidates.rows
    )
    return "information ratio" if relative else "Sharpe ratio"


def _rebalance(setup: TradingSetup) -> str:
    """The schedule that the ledger kept, which is the study's rounded to whole scored dates."""
    every, bars = setup.cadence
    return schedule(every if isinstance(every, str) else every * bars)


def _holdout(assessment: Assessment, risk: FittedRisk | None) -> Holdout | str:
    if (holdout := assessment.holdout) is None:
        waits = "This run has not looked at it. Run the whole study once you have stopped changing it."
        return waits if assessment.prices.plan.holdout else "The study has no holdout."
    if isinstance(holdout, Skipped):
        return holdout.reason
    if not assessment.tested:
        return holdout.summary().get("skipped", "The holdout ends before its first trade has a return.")
    run = holdout.run
    assert run.predictions
    days, warnings = run.returns()["timestamp"].to_numpy(), [*conflict_notes(run.row), *run.jump_notes()]
    return Holdout(
        _record("Holdout", assessment.holdout_figures, run, holdout.benchmark, days, warnings, risk),
        typed(IcSummary, run.predictions.metrics),
        assessment.over_validation,
        list(_refits(run.predictions)),
    )


def _fits_used(forecasts: Forecasts) -> Iterator[Fit]:
    """A blend with fitted weights also reads validation's fits, which forecast nothing here."""
    if isinstance(forecasts, Blend):
        return (fit for member in forecasts.members for fit in _fits_used(member))
    return fits_behind([forecasts])


def _refits(predictions: PredictionSet) -> Iterator[Refit]:
    for forecasts in predictions.training.forecasts:
        used_from = forecasts.panel.grid.dates[forecasts.fold.first].item()
        for fit in _fits_used(forecasts):
            grid = fit.panel.grid
            rows = training_rows(grid, fit.panel.label, fit.fold, fit.config.coverage.window)
            start, end = grid.dates[grid.bars(rows[[0, -1]])].tolist() if len(rows) else (None, None)
            yield Refit(fit.config.name, start, end, used_from, fit.hash)


def _record(
    name: str,
    figures: PeriodFigures,
    run: BacktestRun,
    benchmark: BacktestRun,
    days: Dates,
    warnings: Sequence[str],
    risk: FittedRisk | None,
) -> Record:
    positions = run.positions()
    return Record(
        name=name,
        figures=figures,
        days=days,
        net=returns_on(run, days),
        gross=returns_on(run, days, "gross_return"),
        benchmark=returns_on(benchmark, days),
        turnover=run.row["turnover"],
        solvent=run.row["solvent"],
        positions=positions,
        trades=run.trades(),
        obstacles=list(trading_notes(run.row, run.setup.instrument.count_words())),
        warnings=warnings,
        risk=_risk(run, positions, risk_of(run.context, run.setup.snapshot, risk.start)) if risk else None,
    )


def _risk(run: BacktestRun, positions: pl.DataFrame, risk: FittedRisk) -> Risk | None:
    data, optimiser = risk.dataset, run.strategy.optimiser
    positions = positions.sort("timestamp", "symbol")
    bars = np.searchsorted(data.market.dates, positions["timestamp"].to_numpy())
    held = bars, data.market.columns(positions["symbol"], bars), positions["weight"].to_numpy()
    split = split_risk(
        risk.model,
        data.market,
        held,
        active=run.strategy.long_only,
        groups=data.groups,
        benchmark=data.benchmark,
        eligible=data.eligible,
    )
    if not split:
        return None
    groups = {
        f"{column}: {name}": each for column, named in split.groups.items() for name, each in named.items()
    }
    target = optimiser.risk if optimiser else None
    return Risk(split.active, split.days, split.forecast, target, split.sources, split.styles | groups)
