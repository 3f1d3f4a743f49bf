"""The record of what has been tried on a study's data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from ml4t_assets.engine.events import HoldoutTried, TrialsRun, events_of
from ml4t_resources.journal import Journal

Marked = TypeVar("Marked", bound=Mapping[str, Any])
# A backtest's row. `trial` names its settings with their result, and `choice` all that the user chose.
Row = Mapping[str, Any]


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

    def counted_as(self, rows: Sequence[Row]) -> list[str]:
        """The trial of each backtest. The same choice on corrected prices, or after an upgrade, is the first one's."""
        aliases = _aliases(self.related(TrialsRun))
        return [aliases.get(row["choice"]) or aliases.get(row["trial"]) or row["trial"] for row in rows]

    def sharpes_of(self, rows: Sequence[Row]) -> dict[str, float | None]:
        """The backtests' annual Sharpe ratios, by trial."""
        return {trial: row["sharpe"] for trial, row in zip(self.counted_as(rows), rows, strict=True)}

    def new_trials(self, rows: Sequence[Row]) -> list[TrialsRun]:
        """The event that records these backtests, unless they are recorded under the same marks already."""
        own = [event for event in self.related(TrialsRun) if tuple(event["marks"]) == self.marks]
        known = {trial for event in own for trial in event["sharpes"]} | _aliases(own).keys()
        sharpes, aliases = {}, dict[str, str]()
        for trial, row in zip(self.counted_as(rows), rows, strict=True):
            if trial not in known:
                sharpes[trial] = row["sharpe"]
            aliases |= {
                name: trial for name in (row["choice"], row["trial"]) if name not in known and name != trial
            }
        event = TrialsRun(event="trials", marks=self.marks, sharpes=sharpes, aliases=aliases)
        return [event] if sharpes or aliases else []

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


def _aliases(events: Sequence[TrialsRun]) -> dict[str, str]:
    return {name: trial for event in reversed(events) for name, trial in event.get("aliases", {}).items()}
