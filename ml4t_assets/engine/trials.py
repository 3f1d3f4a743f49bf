"""The record of what has been tried on a study's data."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from ml4t_assets.engine.events import HoldoutTried, TrialsRun, events_of
from ml4t_resources.journal import Journal

Marked = TypeVar("Marked", bound=Mapping[str, Any])


@dataclass(frozen=True)
class TrialRecord:
    """Studies that share a mark, which is a name or a price history, share a record. Nothing deletes it."""

    journal: Journal
    marks: tuple[str, ...]

    def trials(self) -> dict[str, float | None]:
        """The annual Sharpe ratio of every backtest that ever competed, by trial."""
        return {
            trial: sharpe for event in self.related(TrialsRun) for trial, sharpe in event["sharpes"].items()
        }

    def holdout_attempts(self, *pending: str) -> list[str]:
        """The different strategies that have been tried on the holdout, each a trial with `@` and its refit policy.

        Format 1 recorded no policy, and its attempt counts as the same trial's under any.
        """
        tried = {*(event["strategy"] for event in self.related(HoldoutTried)), *pending}
        return sorted(tried - {each.partition("@")[0] for each in tried if "@" in each})

    def new_trials(self, sharpes: Mapping[str, float | None]) -> list[TrialsRun]:
        """The event that records these trials, unless they are recorded under the same marks already."""
        own = (event for event in self.related(TrialsRun) if tuple(event["marks"]) == self.marks)
        known = {trial for event in own for trial in event["sharpes"]}
        new = {trial: sharpe for trial, sharpe in sharpes.items() if trial not in known}
        return [TrialsRun(event="trials", marks=self.marks, sharpes=new)] if new else []

    def holdout_attempt(self, strategy: str) -> HoldoutTried:
        return HoldoutTried(event="holdout", marks=self.marks, strategy=strategy)

    def related(self, kind: type[Marked]) -> list[Marked]:
        """Its events of one kind. A study that shared a name with one that shared our prices is related too."""
        events, marks = events_of(self.journal, kind), set(self.marks)
        while (
            more := {mark for each in events if marks & set(each["marks"]) for mark in each["marks"]} - marks
        ):
            marks |= more
        return [event for event in events if marks & set(event["marks"])]
