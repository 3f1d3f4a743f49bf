"""What the journal says of a study: which artifacts are current, and what has been tried on its data."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from ml4t_resources.journal import Entry, Journal
from ml4t_resources.store import Ref


def current(journal: Journal) -> dict[tuple[str, str], Entry]:
    """The publication that stands for each study and slot. A slot is an asset with its label, if it has one.

    A run begins by retiring the slots for which it expects another artifact, or none. An artifact that is
    removed leaves its slots empty.
    """
    standing: dict[tuple[str, str], Entry] = {}
    for entry in journal.entries():
        if entry["event"] == "publish":
            standing[entry["study"], entry["slot"]] = entry
        elif entry["event"] == "run":
            for slot in entry["retires"]:
                standing.pop((entry["study"], slot), None)
        elif entry["event"] == "removed":
            gone = set(_refs(entry["refs"]))
            standing = {key: kept for key, kept in standing.items() if Ref(*kept["ref"]) not in gone}
    return standing


def published(journal: Journal, study: str) -> dict[str, Ref]:
    """A study's current artifacts, by slot."""
    return {slot: Ref(*entry["ref"]) for (owner, slot), entry in current(journal).items() if owner == study}


def last_run(journal: Journal, study: str) -> Entry | None:
    return next((entry for entry in reversed(journal.entries("run")) if entry["study"] == study), None)


def new_plan(journal: Journal, study: str, uses: Iterable[Ref]) -> list[Entry]:
    """The entry that lists what a run's fits are and need, unless the study's last one says the same."""
    listed = sorted(set(uses))
    earlier = [entry for entry in journal.entries("plan") if entry["study"] == study]
    is_same = earlier and _refs(earlier[-1]["uses"]) == listed
    return [] if is_same else [{"event": "plan", "study": study, "uses": listed}]


def wanted(journal: Journal) -> set[Ref]:
    """What must be kept, stored yet or not. Each of these also keeps its parts.

    That is every current publication, the latest members of each named population, and what each study's
    latest run read and meant to fit, whether or not it got to the end.
    """
    latest: dict[tuple[str, str], Entry] = {}
    for entry in journal.entries():
        if entry["event"] in ("run", "plan", "refit"):
            latest[entry["event"], entry["study"]] = entry
        if entry["event"] == "plan":
            latest.pop(("refit", entry["study"]), None)
    standing = list(current(journal).values())
    named = {entry["series"]: entry for entry in journal.entries("population") if entry.get("named")}
    return {
        *(Ref(*entry["ref"]) for entry in standing),
        *(ref for entry in (*standing, *latest.values()) for ref in _refs(entry.get("uses", ()))),
        *(Ref("predictions", member) for entry in named.values() for member in entry["members"]),
    }


def vouched_for(journal: Journal) -> set[Ref]:
    """The artifacts that the journal says were stored, and does not say were removed."""
    stored: set[Ref] = set()
    for entry in journal.entries():
        if entry["event"] == "publish":
            stored.add(Ref(*entry["ref"]))
        elif entry["event"] == "run":
            stored.update(_refs(entry.get("uses", ())))
        elif entry["event"] == "removed":
            stored.difference_update(_refs(entry["refs"]))
    return stored


def _refs(pairs: Iterable[Iterable[str]]) -> list[Ref]:
    return [Ref(*pair) for pair in pairs]


@dataclass(frozen=True)
class TrialRecord:
    """What ties a study to earlier attempts: its name, or its prices. Renaming or deleting breaks no tie."""

    journal: Journal
    marks: tuple[str, ...]

    def trials(self) -> dict[str, float | None]:
        """The annual Sharpe ratio of every backtest that ever competed, by trial."""
        return {
            trial: sharpe for entry in self._related("trials") for trial, sharpe in entry["sharpes"].items()
        }

    def holdout_attempts(self) -> list[str]:
        """The different strategies that have been tried on the holdout."""
        return sorted({entry["strategy"] for entry in self._related("holdout")})

    def new_trials(self, sharpes: Mapping[str, float | None]) -> list[Entry]:
        """The entry that records these trials, unless they are recorded under the same marks already."""
        known = {
            trial for entry in self._related("trials") if self._is_mine(entry) for trial in entry["sharpes"]
        }
        new = {trial: sharpe for trial, sharpe in sharpes.items() if trial not in known}
        return [{"event": "trials", "marks": self.marks, "sharpes": new}] if new else []

    def holdout_attempt(self, strategy: str) -> Entry:
        return {"event": "holdout", "marks": self.marks, "strategy": strategy}

    def _is_mine(self, entry: Entry) -> bool:
        return tuple(entry["marks"]) == self.marks

    def _related(self, event: str) -> Iterable[Entry]:
        """Ties carry over: a study that shared a name with one that shared our prices is related too."""
        entries, marks = self.journal.entries(event), set(self.marks)
        while (
            more := {mark for entry in entries if marks & set(entry["marks"]) for mark in entry["marks"]}
            - marks
        ):
            marks |= more
        return [entry for entry in entries if marks & set(entry["marks"])]
