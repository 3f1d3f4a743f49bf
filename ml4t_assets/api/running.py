"""Running a study to its end, and what came of it."""

import math
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ml4t_assets.engine.asset import PHASES, Phase
from ml4t_assets.errors import FitError, InputError
from ml4t_assets.evaluation.period import PeriodFigures
from ml4t_assets.notebook import Displayed
from ml4t_assets.report.wording import earnings, number
from ml4t_assets.run.resolved import ResolvedStudy
from ml4t_assets.run.run import Run
from ml4t_assets.run.validation_report import export, validation_report
from ml4t_assets.stages.forecast.fits import fits_needed_by
from ml4t_assets.stages.forecast.populations import by_ic
from ml4t_assets.stages.results.assessment import Assessment
from ml4t_assets.stages.results.report import Report
from ml4t_assets.stages.strategy.costs import CostSweep
from ml4t_assets.stages.strategy.holdout import HoldoutTest
from ml4t_assets.study.spec import plain_name


@dataclass(frozen=True)
class RunResult(Displayed):
    """A fit is one configuration on one label and fold. The holdout refit counts.

    Attributes:
        selected: the hash of the selected strategy's validation backtest, if the run selected one.
        report: the HTML file. After `until="backtests"` it covers validation only, and before that there is none.
        best_ic: for each label and family, the prediction set with the highest mean daily IC.
        strategy: the selected strategy's model, label, rules and Sharpe ratios.
        verdict: in plain words, whether its result can be told from luck.
        break_even_bps: the cost a side at which it would do no better than its benchmark, or than cash. It is
            infinite if it is ahead and trades no more than the benchmark.
        record: in words, by period, what it earned beside the benchmark. After `until="backtests"`, that is
            the best candidate's on validation.
    """

    _shown_first = ("study", "verdict", "record", "strategy", "report")

    study: str
    fits_run: int
    fits_reused: int
    prediction_sets: int
    backtests: int
    selected: str | None
    report: Path | None
    best_ic: list[dict[str, Any]]
    strategy: dict[str, Any] | None
    verdict: str | None
    break_even_bps: float | None
    record: dict[str, str]
    findings: list[str]
    seconds: float


def run_study(
    resolved: ResolvedStudy, until: Phase, population: str | None, supersedes: str | None, started: float
) -> RunResult:
    """Materialize whatever is stale. If nothing is, Dagster is not even imported."""
    _check_options(resolved, until, population, supersedes)
    run = Run(resolved)
    with run.begun(population, supersedes, run.keys_until(until)):
        if stale := run.stale(until):
            from ml4t_assets.defs.launch import launch

            launch(run, stale)
        if len(run.errors) > 1 and all(isinstance(error, FitError) for error in run.errors):
            raise FitError("\n".join(map(str, run.errors)))
        if run.errors:
            raise run.halted or run.errors[0]
        return _summarise(run, until, started)


def _check_options(
    resolved: ResolvedStudy, until: Phase, population: str | None, supersedes: str | None
) -> None:
    if until not in PHASES:
        raise InputError(f"until must be one of {', '.join(PHASES)}, not '{until}'.")
    if supersedes and not population:
        raise InputError("--supersedes replaces a named population. Give that name with --population.")
    if population and resolved.study.preview:
        raise InputError("A preview takes no population's name. Drop --population or --preview.")
    try:
        plain_name(population or "unnamed")
    except ValueError as error:
        raise InputError(f"--population: {error}") from None


def _summarise(run: Run, until: Phase, started: float) -> RunResult:
    resolved, whole = run.resolved, until == "report"
    n_sets = sum(len(training.sets) for training in resolved.trainings())
    keys = run.keys_until(until)
    made = (run.artifact(asset, label) for asset, label in run.slots() if asset.key in keys)
    fits = {fit.ref for artifact in made for fit in fits_needed_by(artifact)}
    sweeps = resolved.sweeps() if until != "predictions" else ()
    report, path = None, None
    if whole:
        report = resolved.get(Report, "report")
        path = run.workspace.root / next(iter(report.exports()))
    elif until == "backtests":
        report = validation_report(resolved)
        path = export(resolved, report)
    assessment, costs = (report.sources.assessment, report.sources.costs) if report else (None, None)
    even = costs.read().facts["break_even"].get("cost_bps") if isinstance(costs, CostSweep) else None
    return RunResult(
        study=run.study.name,
        fits_run=len(fits & run.context.built),
        fits_reused=len(fits - run.context.built),
        prediction_sets=n_sets,
        backtests=sum(len(sweep.rows) for sweep in sweeps),
        selected=resolved.chosen.hash if whole and resolved.chosen else None,
        report=path,
        best_ic=_best_ic(resolved),
        strategy=_strategy(resolved) if whole else None,
        verdict=str(assessment.verdict) if whole and assessment else None,
        break_even_bps=(math.inf if even["beyond"] else even["level"]) if even else None,
        record=_record(assessment) if assessment else {},
        findings=[finding.message for finding in resolved.plan.findings],
        seconds=time.monotonic() - started,
    )


def _record(assessment: Assessment) -> dict[str, str]:
    if not assessment.selection.chosen:
        return {}
    periods = {"Validation": assessment.judged.validation}
    periods |= {"Holdout": assessment.holdout_figures} if assessment.tested else {}
    return {name: _beside_the_benchmark(figures) for name, figures in periods.items()}


def _beside_the_benchmark(figures: PeriodFigures) -> str:
    own, other = number(figures.sharpe.estimate), number(figures.benchmark_sharpe.estimate)
    words = f"{' '.join(earnings(figures))}. Sharpe {own}; benchmark {other}"
    return words + f". Information ratio {number(figures.information_ratio.estimate)}" * figures.long_only


def _best_ic(resolved: ResolvedStudy) -> list[dict[str, Any]]:
    rows = []
    for population in resolved.populations():
        training, best = population.members[0].training, by_ic(population.members)[0]
        family = resolved.study.group_name(training.config.family, training.config.sample)
        row = {
            "label": training.label,
            "family": family,
            "sets": len(population.members),
            "best": best.pop("model"),
        }
        rows.append(row | best)
    return rows


def _strategy(resolved: ResolvedStudy) -> dict[str, Any] | None:
    if resolved.chosen is None:
        return None
    strategy = {name: value for name, value in resolved.selection.summary().items() if name != "ranking"}
    if holdout := resolved.optional(HoldoutTest, "holdout_backtest"):
        strategy["holdout_sharpe"] = holdout.summary().get("sharpe")
    return strategy
