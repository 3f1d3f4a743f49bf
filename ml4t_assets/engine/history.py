"""What the journal says of a workspace: which artifacts are current, and which must be kept."""

from collections.abc import Callable, Iterable, Sequence

from ml4t_assets.engine.events import (
    FitsPlanned,
    OfStudy,
    PopulationDeclared,
    Published,
    RunStarted,
    StoredRef,
    all_events,
    events_of,
)
from ml4t_resources.journal import Journal
from ml4t_resources.store import Ref


def by_name(event: OfStudy) -> str | None:
    return event["study"]


def by_record(event: OfStudy) -> str | None:
    return event.get("record", event["study"])


def current(
    journal: Journal, owner: Callable[[OfStudy], str | None] = by_name
) -> dict[tuple[str | None, str], Published]:
    """The publication that stands for each study and slot. A slot is an asset with its label, if it has one.

    A run begins by retiring the slots for which it expects another artifact, or none. An artifact that is
    removed leaves its slots empty. `by_name`, the latest run under a name decides. `by_record`, neither an
    experiment nor another file of that name displaces a study.
    """
    standing: dict[tuple[str | None, str], Published] = {}
    for event in all_events(journal):
        if event["event"] == "publish":
            standing[owner(event), event["slot"]] = event
        elif event["event"] == "run":
            for slot in event["retires"]:
                standing.pop((owner(event), slot), None)
        elif event["event"] == "removed":
            gone = set(_refs(event["refs"]))
            standing = {key: kept for key, kept in standing.items() if Ref(*kept["ref"]) not in gone}
    return standing


def published(journal: Journal, study: str) -> dict[str, Ref]:
    """A study's current artifacts, by slot."""
    return {slot: Ref(*event["ref"]) for (owner, slot), event in current(journal).items() if owner == study}


def last_published(journal: Journal, study: str) -> dict[str, Published]:
    """The latest publication in each of a study's slots, though a run may have retired it since."""
    return {event["slot"]: event for event in events_of(journal, Published) if event["study"] == study}


def last_run(journal: Journal, study: str) -> RunStarted | None:
    return next(
        (event for event in reversed(events_of(journal, RunStarted)) if event["study"] == study), None
    )


def new_plan(journal: Journal, of: OfStudy, uses: Iterable[Ref]) -> list[FitsPlanned]:
    """The event that lists what a run's fits are and need, unless the study's last one says the same."""
    listed = sorted(set(uses))
    earlier = [event for event in events_of(journal, FitsPlanned) if event["study"] == of["study"]]
    is_same = earlier and _refs(earlier[-1]["uses"]) == listed and by_record(earlier[-1]) == by_record(of)
    return [] if is_same else [{"event": "plan", **of, "uses": listed}]


def wanted(journal: Journal) -> set[Ref]:
    """What must be kept, stored yet or not. Each of these also keeps its parts.

    That is the latest members of each named population, and what each study has published, read and meant to
    fit in its latest run, whether or not that got to the end. An experiment's are kept until the next run.
    """
    named = {each["series"]: each for each in events_of(journal, PopulationDeclared) if each.get("named")}
    members = {Ref("predictions", member) for event in named.values() for member in event["members"]}
    return members | _in_use(journal, by_name) | _in_use(journal, by_record)


def _in_use(journal: Journal, owner: Callable[[OfStudy], str | None]) -> set[Ref]:
    latest: dict[tuple[str | None, str], Sequence[StoredRef]] = {}
    for event in all_events(journal):
        if event["event"] == "run" or event["event"] == "plan" or event["event"] == "refit":
            latest[owner(event), event["event"]] = event["uses"]
        if event["event"] == "plan":
            latest.pop((owner(event), "refit"), None)
    standing = {key: [event["ref"], *event["uses"]] for key, event in current(journal, owner).items()}
    return {ref for (name, _), uses in (*standing.items(), *latest.items()) if name for ref in _refs(uses)}


def vouched_for(journal: Journal) -> set[Ref]:
    """The artifacts that the journal says were stored, and does not say were removed."""
    stored: set[Ref] = set()
    for event in all_events(journal):
        if event["event"] == "publish":
            stored.add(Ref(*event["ref"]))
        elif event["event"] == "run":
            stored.update(_refs(event["uses"]))
        elif event["event"] == "removed":
            stored.difference_update(_refs(event["refs"]))
    return stored


def _refs(pairs: Iterable[StoredRef]) -> list[Ref]:
    return [Ref(*pair) for pair in pairs]
