"""Populations: named, immutable lists of prediction sets, declared before the first fit."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

from ml4t_assets.engine.artifact import Artifact
from ml4t_assets.engine.asset import Asset, Check
from ml4t_assets.engine.context import RunContext
from ml4t_assets.engine.events import PopulationDeclared, events_of
from ml4t_assets.errors import FitError, InputError
from ml4t_assets.market.calendar import Sample
from ml4t_assets.stages.forecast.prediction_sets import PredictionSet, set_keys
from ml4t_assets.study.definition import Definition
from ml4t_resources.digests import digest
from ml4t_resources.journal import Journal
from ml4t_resources.store import Contents


def population_key(study: Definition, family: str, sample: Sample) -> str:
    return f"{family}/{study.group_name(family, sample)}_population"


def declare(study: Definition) -> Iterator[Asset]:
    rule = "Every member that was declared before the first fit is stored whole."
    for (family, sample), configs in study.groups().items():
        yield Asset(
            population_key(study, family, sample),
            family,
            f"The named, immutable list of the {family} prediction sets.",
            Population,
            partial(_population, f"{study.name}-{study.group_name(family, sample)}"),
            inputs={"members": [key for config in configs for key in set_keys(config)]},
            by_label=True,
            phase="predictions",
            checks=[Check("complete", rule, Population.incomplete)],
        )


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
        return Contents({}, [member.ref for member in self.members])

    def summary(self) -> Mapping[str, Any]:
        ranked = by_ic(self.members)
        best = {"highest_ic": ranked[0]["ic_daily_mean"], "highest_ic_model": ranked[0]["model"]}
        return {"members": len(ranked), **best, "ranking": ranked}

    def declaration(self, study: str, name: str, supersedes: str | None) -> PopulationDeclared:
        return PopulationDeclared(
            event="population",
            study=study,
            series=self.series,
            name=name,
            hash=self.hash,
            supersedes=supersedes,
            members=self.identity(),
        )


def by_ic(sets: Iterable[PredictionSet]) -> list[dict[str, Any]]:
    """A row for each stored set, the highest mean IC first. Those with an IC on every date come before the rest."""
    shown = ("ic_daily_mean", "ic_low", "ic_high", "ic_t_hac", "ic_n_days", "full_coverage")
    rows = [{"model": each.title, **{name: each.metrics[name] for name in shown}} for each in sets]
    return sorted(
        rows,
        key=lambda row: (
            not row["full_coverage"],
            row["ic_daily_mean"] is None,
            -(row["ic_daily_mean"] or 0),
        ),
    )


def new_versions(journal: Journal, study: str, populations: Sequence[Population]) -> list[PopulationDeclared]:
    """The events that give each changed population its next version."""
    events = []
    for population in populations:
        versions = _versions(journal, population.series)
        if not versions or versions[-1]["hash"] != population.hash:
            name = f"{population.series}-v{len(versions) + 1}"
            events.append(population.declaration(study, name, versions[-1]["hash"] if versions else None))
    return events


def named_version(
    journal: Journal, study: str, population: Population, supersedes: str | None
) -> list[PopulationDeclared]:
    """The event for a population under the user's own name, which keeps its members unless superseded."""
    name = population.series
    versions = _versions(journal, name)
    if any(event["name"] == name != event["series"] for event in events_of(journal, PopulationDeclared)):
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
    return [{**population.declaration(study, name, held), "named": True}]


def _population(name: str, context: RunContext, label: str, members: Sequence[PredictionSet]) -> Population:
    return Population(context, f"{name}-{label}", members)


def _versions(journal: Journal, series: str) -> list[PopulationDeclared]:
    return [event for event in events_of(journal, PopulationDeclared) if event["series"] == series]
