"""The record of the ideas that `ml4t signal` has judged. Each is a look at the validation dates."""

from collections.abc import Sequence
from typing import Literal, TypedDict

from ml4t_assets.engine.trials import TrialRecord


class IdeaTried(TypedDict):
    """`idea` is the same for a formula and its negative, however they are spaced. `sharpe` is annual and net."""

    event: Literal["idea"]
    marks: Sequence[str]
    idea: str
    formula: str
    label: str
    ic: float
    sharpe: float | None


def ideas_tried(record: TrialRecord) -> dict[str, float | None]:
    """The Sharpe ratio of each distinct idea, as it was judged."""
    return {event["idea"]: event["sharpe"] for event in record.related(IdeaTried)}


def record_idea(record: TrialRecord, event: IdeaTried) -> None:
    """Add an idea to the journal, unless it is there under the same marks already."""
    with record.journal.transaction() as pending:
        own = (each for each in record.related(IdeaTried) if tuple(each["marks"]) == record.marks)
        if not any(each["idea"] == event["idea"] for each in own):
            pending.append(event)
