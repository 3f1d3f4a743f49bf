"""Deploying a strategy, tracking its published weights, and explaining them."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ml4t_assets.engine.context import RunContext
from ml4t_assets.errors import InputError, Ml4tError
from ml4t_assets.live.deployment import Deployment, deployed_study, deployments
from ml4t_assets.live.explanation import Explanation, explain
from ml4t_assets.live.scorer import Scorer, resolve_deployment
from ml4t_assets.live.track import Track, track
from ml4t_assets.live.traded import TradedStrategy, selected
from ml4t_assets.notebook import Displayed
from ml4t_assets.progress import Progress
from ml4t_assets.run.resolved import ResolvedStudy
from ml4t_assets.stages.strategy.backtests import BacktestRun
from ml4t_assets.study.definition import Definition, load_study
from ml4t_resources.gpu import Gpu

if TYPE_CHECKING:
    from ml4t_assets.api.study import Study

_SHORTEST_HASH = 6


@dataclass(frozen=True)
class DeployResult(Displayed):
    """The strategy that `score` and the schedules now trade.

    Attributes:
        deployed: the hash of its validation backtest.
        previous: that of the one before it, which can be deployed again.
        refit_every: bars between refits, or None if the holdout's first model is kept for good.
    """

    study: str
    deployed: str
    previous: str | None
    model: str
    label: str
    strategy: str
    verdict: str
    refit_every: int | None


def traded_definition(
    file: str | Path, overrides: Sequence[str] | Mapping[str, Any], workspace: Path, progress: Progress
) -> Definition:
    """A study file's definition or, if that can no longer be loaded, the one that was deployed from it."""
    try:
        return load_study(file, overrides)
    except Ml4tError as error:
        if (deployed := deployed_study(workspace, file)) is None:
            raise
        progress.note(f"{file} cannot be loaded, and its deployment is used as it was. {error}")
        return deployed


@contextmanager
def opened(study: "Study") -> Iterator[Scorer]:
    """What the study trades, with the workspace kept from `gc`."""
    context = RunContext.open(study.workspace, study.progress)
    with context.workspace.in_use():
        yield Scorer(study.definition, context, Gpu())


def run_if_needed(study: "Study", scorer: Scorer) -> int:
    """Run a study that has neither a deployment nor a stored selection. Gives the number of fits."""
    return 0 if scorer.can_trade else _run(study, scorer.resolved)


def date_of(given: date | str | None) -> date | None:
    if isinstance(given, datetime):
        return given.date()
    try:
        return given if given is None or isinstance(given, date) else date.fromisoformat(str(given))
    except ValueError:
        raise InputError(f"--as-of: {given!r} is not a date. Write it as in 2024-03-28.") from None


def deploy_study(study: "Study", backtest: str | None) -> DeployResult:
    context = RunContext.open(study.workspace, study.progress)
    if backtest is not None and len(backtest) < _SHORTEST_HASH:
        raise InputError(
            f"'{backtest}' is too short for a hash. Give its first {_SHORTEST_HASH} characters or more."
        )
    with context.workspace.in_use():
        earlier = deployments(context.workspace, study.definition)
        again = [each for each in earlier if backtest and each.traded.backtest.startswith(backtest)]
        deployment = again[-1] if again else _pin(study, ResolvedStudy(study.definition, context), backtest)
        pinned = resolve_deployment(deployment, study.definition, context)
        pinned.data.store()
        if deployment.traded.on(pinned).hash != deployment.traded.backtest and not again:
            raise InputError(
                "The deployment's copy of the study does not give the strategy that was tested, so nothing is "
                "deployed. A plugin may depend on where its file lies, or a file may have changed just now."
            )
        deployment.model_copy(update={"deployed_on": date.today()}).put_in_force(
            context.workspace, study.definition
        )
        scorer = Scorer(study.definition, context)
        scorer.keep_fits()
    traded = deployment.traded
    others = [each.traded.backtest for each in earlier if each.traded.backtest != traded.backtest]
    return DeployResult(
        study=pinned.study.name,
        deployed=traded.backtest,
        previous=others[-1] if others else None,
        model=traded.model,
        label=traded.label,
        strategy=traded.description,
        verdict=traded.verdict or "",
        refit_every=scorer.scores.refits.policy.every,
    )


def track_study(study: "Study") -> Track:
    with opened(study) as scorer:
        if scorer.published_days():
            run_if_needed(study, scorer)
        return track(scorer)


def explain_symbol(study: "Study", symbol: str, as_of: date | str | None) -> Explanation:
    asked = date_of(as_of)
    with opened(study) as scorer:
        bar = scorer.bar_of(asked)
        run_if_needed(study, scorer)
        return explain(scorer.day(bar), str(symbol))


def _run(study: "Study", resolved: ResolvedStudy) -> int:
    study.progress.note(f"{resolved.study.name} has not been run as it now stands, so it is run first.")
    resolved.store_data()
    return study.run().fits_run


def _pin(study: "Study", resolved: ResolvedStudy, backtest: str | None) -> Deployment:
    if not resolved.selection.find():
        if backtest:
            raise InputError(
                f"{backtest} was never deployed from this study, and the study has not been run as it now stands. "
                "Run it, and deploy one of its backtests."
            )
        _run(study, resolved)
    run = _candidate(resolved, backtest) if backtest else selected(resolved)
    if TradedStrategy.of(resolved, run).verdict is None:
        _run(study, resolved)
    return Deployment.of(resolved, TradedStrategy.of(resolved, run))


def _candidate(resolved: ResolvedStudy, backtest: str) -> BacktestRun:
    rows = {row["backtest_hash"]: row for row in resolved.selection.candidates.rows}
    if len(found := [row for name, row in rows.items() if name.startswith(backtest)]) != 1:
        raise InputError(
            f"{backtest} names {len(found) or 'none'} of the study's {len(rows):,} candidates as it now stands, and no "
            "earlier deployment. The registry lists them: "
            "ml4t sql \"SELECT backtest_hash, strategy, sharpe FROM backtests WHERE current AND split = 'validation'\""
        )
    return resolved.selection.backtest(found[0])
