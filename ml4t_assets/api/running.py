"""Running a study to its end, and what came of it."""

import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ml4t_assets.engine.asset import PHASES, Phase
from ml4t_assets.errors import FitError, InputError
from ml4t_assets.run.resolved import ResolvedStudy
from ml4t_assets.run.run import Run
from ml4t_assets.stages.forecast.fits import fits_behind
from ml4t_assets.stages.forecast.prediction_sets import PredictionSet
from ml4t_assets.stages.strategy.holdout import HoldoutTest
from ml4t_assets.study.spec import plain_name


@dataclass(frozen=True)
class RunResult:
    """A fit is one configuration on one label and fold. The holdout refit counts.

    Attributes:
        selected: the hash of the selected strategy's validation backtest, if the run selected one.
        report: the HTML file, if the run went that far.
        best_ic: for each label and family, the prediction set with the highest mean daily IC.
        strategy: the selected strategy's model, label, rules and Sharpe ratios.
        verdict: in plain words, whether its result can be told from luck.
    """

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
    findings: list[str]
    seconds: float


def run_study(
    results: ResolvedStudy, until: Phase, population: str | None, supersedes: str | None, started: float
) -> RunResult:
    """Materialize whatever is stale. If nothing is, Dagster is not even imported."""
    _check_options(results, until, population, supersedes)
    run = Run(results)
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
    results: ResolvedStudy, until: Phase, population: str | None, supersedes: str | None
) -> None:
    if until not in PHASES:
        raise InputError(f"until must be one of {', '.join(PHASES)}, not '{until}'.")
    if supersedes and not population:
        raise InputError("--supersedes replaces a named population. Give that name with --population.")
    if population and results.study.preview:
        raise InputError("A preview takes no population's name. Drop --population or --preview.")
    try:
        plain_name(population or "unnamed")
    except ValueError as error:
        raise InputError(f"--population: {error}") from None


def _summarise(run: Run, until: Phase, started: float) -> RunResult:
    results, whole = run.results, until == "report"
    trainings = list(results.trainings())
    n_sets = sum(len(training.sets) for training in trainings)
    if whole and isinstance(results.holdout_predictions, PredictionSet):
        trainings.append(results.holdout_predictions.training)
    fits = {fit.ref for training in trainings for fit in fits_behind(training.forecasts)}
    sweeps = results.candidates.sweeps if until != "predictions" else ()
    report, assessment = (run.current(key) if whole else None for key in ("report", "assessment"))
    return RunResult(
        study=run.study.name,
        fits_run=len(fits & run.context.built),
        fits_reused=len(fits - run.context.built),
        prediction_sets=n_sets,
        backtests=sum(len(sweep.rows) for sweep in sweeps),
        selected=results.chosen.hash if whole and results.chosen else None,
        report=run.workspace.root / next(iter(report.exports())) if report else None,
        best_ic=_best_ic(results),
        strategy=_strategy(results) if whole else None,
        verdict=assessment.read().facts["summary"].get("verdict") if assessment else None,
        findings=[finding.message for finding in results.plan.findings],
        seconds=time.monotonic() - started,
    )


def _best_ic(results: ResolvedStudy) -> list[dict[str, Any]]:
    rows = []
    for label in results.spec.labels:
        for group in results.study.groups():
            members = results.population(label, *group).members
            best = max(members, key=lambda each: -2 if (ic := each.metrics["ic_daily_mean"]) is None else ic)
            row = {
                "label": label,
                "family": results.study.group_name(*group),
                "sets": len(members),
                "best": best.title,
            }
            rows.append(row | {name: best.metrics[name] for name in ("ic_daily_mean", "ic_t_hac")})
    return rows


def _strategy(results: ResolvedStudy) -> dict[str, Any] | None:
    if (chosen := results.chosen) is None:
        return None
    assert chosen.predictions
    strategy = {"model": chosen.predictions.title, **results.selection.read().facts["summary"]}
    if isinstance(results.holdout, HoldoutTest):
        strategy["holdout_sharpe"] = results.holdout.read().facts["summary"].get("sharpe")
    return strategy
