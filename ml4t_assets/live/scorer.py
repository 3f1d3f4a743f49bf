"""Which strategy a study trades, which days it can be scored on, and publishing what was scored."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from ml4t_assets.arrays import Dates
from ml4t_assets.engine.context import RunContext
from ml4t_assets.engine.events import Published, RefitsPlanned, RunStarted
from ml4t_assets.engine.history import last_run, published
from ml4t_assets.errors import InputError, Ml4tError
from ml4t_assets.folds import HoldoutSettings
from ml4t_assets.live.day import TradingDay
from ml4t_assets.live.deployment import Deployment, deployments
from ml4t_assets.live.record import PublishedAdvice, Record
from ml4t_assets.live.scores import LiveScores, reusable
from ml4t_assets.live.traded import TradedStrategy, selected
from ml4t_assets.live.weights import Advice, Weights
from ml4t_assets.market.bar_dates import bar_dates
from ml4t_assets.market.wording import some
from ml4t_assets.run.resolved import ResolvedStudy
from ml4t_assets.stages.data.snapshot import cut
from ml4t_assets.stages.data.study_data import StudyData
from ml4t_assets.stages.strategy.backtests import BacktestRun
from ml4t_assets.stages.strategy.refits import refits_of
from ml4t_assets.study.definition import Definition
from ml4t_assets.study.record import record_name
from ml4t_resources.gpu import Gpu
from ml4t_resources.store import Ref

NO_VERDICT = "There is no verdict yet, since the study's report has not been made. `ml4t run` makes it."


@dataclass(frozen=True)
class Publication:
    """A day's weights in the record. `revision` says how they differ from what was published for it before."""

    hash: str
    advice: Advice
    file: Path
    revision: str | None
    summary: dict[str, Any]


class Scorer:
    """A study's deployed strategy, or else its selected one, on all its data. It never runs the study.

    An earlier bar is scored from a snapshot in which every later row is absent.

    Attributes:
        given: the study as its file now has it.
        study, resolved: the study that is traded, and the same on its data.
    """

    def __init__(self, study: Definition, context: RunContext, gpu: Gpu | None = None) -> None:
        self.given, self.context, self.workspace = study, context, context.workspace
        self.deployment = next(reversed(deployments(self.workspace, study)), None)
        self.resolved = (
            resolve_deployment(self.deployment, study, context)
            if self.deployment
            else ResolvedStudy(study, context)
        )
        self.study = self.resolved.study
        self.scores = LiveScores(refits_of(context, self.resolved.data), gpu)
        self.start = self.scores.refits.policy.start
        self.name = record_name(self.study, self.workspace)
        self.record = Record(self.workspace, self.name)

    @property
    def dates(self) -> Dates:
        """The market's calendar."""
        return self.scores.refits.dates

    @property
    def anchored(self) -> bool:
        """Whether the holdout's start stays put from one bar to the next."""
        holdout = self.study.spec.holdout
        return holdout is not None and (holdout.last is None or holdout.end is not None)

    @cached_property
    def days(self) -> list[date]:
        """The days that can be scored. On an earlier one, today's selection would be hindsight."""
        return self.dates[self.start if self.anchored else -1 :].tolist()

    def published_days(self) -> set[date]:
        return set(self.record.days())

    def prices_last_seen(self) -> str | None:
        """The hash of the price table that the study was last run or scored on."""
        event = last_run(self.workspace.journal, self.study.name)
        return event["prices"] if event else None

    @property
    def can_trade(self) -> bool:
        """Whether a strategy is deployed, or the selection is stored for the study and its data as they are now."""
        return self.deployment is not None or self.resolved.selection.find() is not None

    @cached_property
    def validated(self) -> BacktestRun:
        """The traded strategy's validation backtest."""
        if self.deployment:
            return self.deployment.traded.on(self.resolved)
        if not self.can_trade:
            raise Ml4tError(
                f"{self.study.name} has not been run as it now stands, and has no deployment. Run it with `ml4t run`."
            )
        return selected(self.resolved)

    @cached_property
    def traded(self) -> TradedStrategy:
        return self.deployment.traded if self.deployment else TradedStrategy.of(self.resolved, self.validated)

    def bar_of(self, day: date | None) -> int:
        """The last bar up to a day that can be scored."""
        if earlier := [each for each in self.days if each <= (day or date.max)]:
            return int(self.dates.searchsorted(np.datetime64(earlier[-1])))
        if self.study.spec.holdout and day and day < self.dates[self.start].item():
            cause = f"the strategy was selected on the prices up to {self.dates[self.start - 1]}"
            fix = "or start the holdout earlier"
        else:
            cause = "without a fixed holdout, the study had other folds on that day and may have selected otherwise"
            fix = "or fix the holdout's start, as in holdout: {start: 2024-01-01}"
        raise InputError(f"There are no weights as of {day}: {cause}. Give {self.days[0]} or later, {fix}.")

    def day(self, bar: int, *, whole: bool = False) -> TradingDay:
        self.workspace.create()
        return TradingDay(self.scores, self.validated, bar, whole=whole)

    def publish(self, day: date) -> Publication:
        """Work out a day's weights and add them to the record. Nothing of that day stays in memory."""
        trading, shared = self.day(self.bar_of(day)), dict(self.context.results)
        publication = self.publish_day(trading)
        self.scores.refits.release()
        self.context.results = shared
        return publication

    def publish_day(self, day: TradingDay) -> Publication:
        """The same, for a caller that has more to ask of the day."""
        weights, is_latest = Weights(self.context, day, self.anchored), day.bar == self.bar_of(None)
        advice = weights.advice
        # Only now, since the tables stay in memory until they are stored. The run checked them for look-ahead.
        self.resolved.data.store()
        file, revision = self.record.add(
            PublishedAdvice(**dict(advice), strategy=self.traded.key, backfilled=not is_latest)
        )
        self._keep(weights, is_latest)
        traded = {
            "model": self.traded.model,
            "strategy": self.traded.description,
            "backtest": self.traded.backtest,
        }
        summary = {"file": file, **traded, "deployed": self.deployment is not None}
        summary |= {"verdict": self.traded.verdict or NO_VERDICT, "revised": revision or "no"}
        summary |= advice.model_dump(mode="json", exclude={"scores", "kept", "kept_since"})
        return Publication(weights.hash, advice, file, revision, summary)

    def notes(self) -> Iterator[str]:
        """What someone who trades this study should know of how it is set up."""
        if self.deployment:
            is_pinned = self.given.spec == self.study.spec
            if changes := None if is_pinned else self.deployment.changes(self.given):
                yield (
                    f"The study has changed since it was deployed ({some(changes)}). "
                    "The deployed strategy is traded as it was, until `ml4t deploy` pins another."
                )
        elif not self.anchored:
            yield (
                "The study has no fixed holdout, so each new bar moves its folds and runs it all again, and neither "
                "an overlay nor a count of bars between rebalances can be kept up. Set holdout.start to a date."
            )
        elif self.study.spec.holdout == HoldoutSettings():
            yield (
                "The holdout is fitted to the data, so its start can move as bars arrive, and the study then selects "
                "again. Set holdout.start to a date, or pin the strategy with `ml4t deploy`."
            )

    def keep_fits(self) -> None:
        """Tell `gc` of the traded strategy's validation, and of its fits so far."""
        run, last = self.validated, len(self.dates) - 1
        later = [self.scores.refits.predictions(each, min(self.start, last), last) for each in run.forecasts]
        uses = [run.ref, *(each.ref for each in run.forecasts), *reusable(later)]
        self.workspace.journal.append([RefitsPlanned(event="refit", study=f"{self.name}_live", uses=uses)])

    def _keep(self, weights: Weights, is_latest: bool) -> None:
        """Tell `gc` of the day's weights, and of what tomorrow's will reuse."""
        journal, data, name = self.workspace.journal, self.resolved.data, f"{self.name}_live"
        as_of, prices = str(weights.advice.as_of), data.sources["prices"].facts["table"]
        slots: dict[str, list[Ref]] = {f"weights:{as_of}": []} | (
            {"latest": [*weights.uses(), *data.refs]} if is_latest else {}
        )
        record = None if self.study.experiment else self.name
        with journal.transaction() as pending:
            # The vendor's next rescaling is reconciled with the prices of the study's last run.
            if self.prices_last_seen() != prices:
                pending.append(
                    RunStarted(
                        event="run",
                        study=self.study.name,
                        record=record,
                        retires=[],
                        uses=data.refs,
                        prices=prices,
                    )
                )
            standing = published(journal, name)
            pending += [
                Published(
                    event="publish",
                    study=name,
                    slot=slot,
                    ref=weights.ref,
                    columns={"as_of": as_of},
                    uses=uses,
                )
                for slot, uses in slots.items()
                if standing.get(slot) != weights.ref and record
            ]


def resolve_deployment(deployment: Deployment, study: Definition, context: RunContext) -> ResolvedStudy:
    """A deployment on the data of a study's folder as they are now."""
    pinned = deployment.definition(context.workspace, study.file, study.folder)
    if deployment.settings.get("holdout", {}) is None:  # Its holdout starts with the first new bar.
        prices = StudyData(pinned, context).sources["prices"].table()
        dates = bar_dates(cut(prices, date.max, pinned.spec.universe.symbols or None))
        if dates[-1].item() <= deployment.validated_until:
            pinned = replace(pinned, spec=pinned.spec.model_copy(update={"holdout": None}))
    return ResolvedStudy(pinned, context)
