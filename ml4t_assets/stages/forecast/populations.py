"""Populations: named, immutable lists of prediction sets, declared before the first fit."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from ml4t_assets.engine.artifact import Artifact
from ml4t_assets.errors import FitError, InputError
from ml4t_assets.stages.forecast.prediction_sets import PredictionSet
from ml4t_resources.digests import digest
from ml4t_resources.journal import Entry, Journal
from ml4t_resources.store import Contents


@dataclass(eq=False)
class Population(Artifact):
    """Its artifact exists only once every member does. `series` is its name without the version."""

    kind: ClassVar[str] = "population"

    series: str
    members: Sequence[PredictionSet]

    def identity(self) -> list[str]:
        return sorted({member.hash for member in self.members})

    def name(self) -> str:
        return digest(self.identity())

    def incomplete(self) -> list[str]:
        """The members that are not stored whole."""
        return [member.title for member in self.members if not self.context.workspace.store.find(member.ref)]

    def build(self, folder: Path) -> Contents:
        if incomplete := self.incomplete():
            raise FitError(
                f"The population {self.series} lacks {len(incomplete)} of its {len(self.members)} members, such as "
                f"{', '.join(incomplete[:5])}. Materialize them, or take them out of the study."
            )
        ics = [member.metrics["ic_daily_mean"] for member in self.members]
        defined = [ic for ic in ics if ic is not None]
        summary = {
            "members": len(ics),
            "lowest_ic": min(defined, default=None),
            "highest_ic": max(defined, default=None),
        }
        return Contents({"summary": summary}, [member.ref for member in self.members])

    def declaration(self, name: str, supersedes: str | None) -> dict[str, Any]:
        named = {"event": "population", "series": self.series, "name": name}
        return named | {"hash": self.hash, "supersedes": supersedes, "members": self.identity()}


def declare(journal: Journal, populations: Sequence[Population]) -> list[Entry]:
    """The journal entries that give each changed population its next version."""
    entries: list[Entry] = []
    for population in populations:
        versions = _versions(journal, population.series)
        if not versions or versions[-1]["hash"] != population.hash:
            name = f"{population.series}-v{len(versions) + 1}"
            entries.append(population.declaration(name, versions[-1]["hash"] if versions else None))
    return entries


def declare_named(journal: Journal, population: Population, supersedes: str | None) -> list[Entry]:
    """The entry for a population under the user's own name, which keeps its members unless superseded."""
    name = population.series
    versions = _versions(journal, name)
    if any(entry["name"] == name != entry["series"] for entry in journal.entries("population")):
        raise InputError(f"'{name}' is the name of a study's own population. Choose another.")
    held = versions[-1]["hash"] if versions else None
    if held == population.hash:
        return []
    if supersedes != held:
        fix = (
            f"Choose another name, or replace it with --supersedes {held}." if held else "Drop --supersedes."
        )
        state = f"already holds other members, under the hash {held}" if held else "does not exist yet"
        raise InputError(f"The population '{name}' {state}. {fix}")
    return [population.declaration(name, held) | {"named": True}]


def _versions(journal: Journal, series: str) -> list[Entry]:
    return [entry for entry in journal.entries("population") if entry["series"] == series]
