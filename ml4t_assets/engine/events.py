"""The events of a workspace's journal. Their names and fields are stored, so they may only gain fields."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NotRequired, TypedDict, TypeVar, cast, get_args

from ml4t_resources.journal import Journal

# An artifact's kind and hash. JSON gives a `Ref` back as a list.
StoredRef = Sequence[str]


class OfStudy(TypedDict):
    """`record` tells studies of one name apart. It is None for an experiment, and absent means the name."""

    study: str
    record: NotRequired[str | None]


class RunStarted(OfStudy):
    """`retires` are the slots for which the run expects another artifact, or none. `uses` is its data."""

    event: Literal["run"]
    retires: Sequence[str]
    uses: Sequence[StoredRef]
    prices: str


class FitsPlanned(OfStudy):
    """A study's validation fits and what they read, which `gc` keeps even if the run does not end."""

    event: Literal["plan"]
    uses: Sequence[StoredRef]


class RefitsPlanned(OfStudy):
    """The same for the fits that follow from a selection."""

    event: Literal["refit"]
    uses: Sequence[StoredRef]


class Published(OfStudy):
    """An artifact now stands in a slot: an asset, with its label if it has one."""

    event: Literal["publish"]
    slot: str
    ref: StoredRef
    columns: Mapping[str, Any]
    uses: Sequence[StoredRef]
    version: NotRequired[str]


class PopulationDeclared(TypedDict):
    """`series` is the name without its version. `named` marks a name that the user chose."""

    event: Literal["population"]
    study: str
    series: str
    name: str
    hash: str
    supersedes: str | None
    members: Sequence[str]
    named: NotRequired[bool]


class TrialsRun(TypedDict):
    """Backtests that competed, with their annual Sharpe ratios. `marks` tie them to a study and its prices.

    `aliases` give the trial that a backtest's `choice`, or its own id on corrected prices, counts as.
    """

    event: Literal["trials"]
    marks: Sequence[str]
    sharpes: Mapping[str, float | None]
    aliases: NotRequired[Mapping[str, str]]


class HoldoutTried(TypedDict):
    """`strategy` is the trial that was traded on the holdout."""

    event: Literal["holdout"]
    marks: Sequence[str]
    strategy: str


class Removed(TypedDict):
    """`gc` or `verify` took artifacts out."""

    event: Literal["removed"]
    by: str
    refs: Sequence[StoredRef]


Event = (
    RunStarted
    | FitsPlanned
    | RefitsPlanned
    | Published
    | PopulationDeclared
    | TrialsRun
    | HoldoutTried
    | Removed
)
Kind = TypeVar("Kind", bound=Mapping[str, object])


def events_of(journal: Journal, kind: type[Kind]) -> list[Kind]:
    """The events of one kind, oldest first. A kind is a TypedDict whose `event` is a literal."""
    [name] = get_args(kind.__annotations__["event"])
    return cast(list[Kind], journal.entries(name))


def all_events(journal: Journal) -> list[Event]:
    """Oldest first."""
    return cast(list[Event], journal.entries())
