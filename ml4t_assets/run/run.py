"""One run of a study: which of its assets are stale, making them, and recording what is current."""

import shutil
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from ml4t_assets.engine.artifact import Artifact, NotMadeError
from ml4t_assets.engine.asset import PHASES, Asset, Phase
from ml4t_assets.engine.context import RunContext
from ml4t_assets.engine.events import OfStudy, PopulationDeclared, Published, RefitsPlanned, RunStarted
from ml4t_assets.engine.history import by_name, by_record, current, last_published, new_plan
from ml4t_assets.errors import Ml4tError
from ml4t_assets.parallel import cores
from ml4t_assets.progress import Progress
from ml4t_assets.run.memory import require_room
from ml4t_assets.run.registry import registry_of
from ml4t_assets.run.resolved import ResolvedStudy
from ml4t_assets.stages.forecast.fits import Fit, fits_behind, fits_needed_by
from ml4t_assets.stages.forecast.populations import Population, named_version, new_versions
from ml4t_assets.stages.forecast.trainer import train
from ml4t_assets.study.definition import Definition
from ml4t_assets.study.record import record_name
from ml4t_resources.cluster import Cluster
from ml4t_resources.errors import ResourceError, writing_to
from ml4t_resources.files import locked, replacing
from ml4t_resources.gpu import Gpu
from ml4t_resources.journal import Entry
from ml4t_resources.memory import hand_back_unused
from ml4t_resources.store import Ref


def cluster_at(address: str | None, progress: Progress) -> AbstractContextManager[Cluster | None]:
    """The cluster that `--cluster` names, if any."""
    return Cluster(address, cores(), progress.note) if address else nullcontext()


def resolve(study: Definition, context: RunContext) -> ResolvedStudy:
    """The study on its data as they are now, after the findings have been reported."""
    resolved = ResolvedStudy(study, context)
    for finding in resolved.plan.findings:
        context.progress.note(finding.message)
    return resolved


@dataclass(frozen=True)
class Outcome:
    """What became of one asset for one label. It has either `metadata` or an `error`.

    Attributes:
        hash: empty if its inputs were not there to name it by.
        offenders: by the name of each of its checks.
    """

    asset: Asset
    hash: str
    metadata: Mapping[str, Any] = field(default_factory=dict)
    offenders: Mapping[str, Sequence[str]] = field(default_factory=dict)
    error: Exception | None = None


class Run:
    """Dagster's assets call `materialize`, whoever launched them. Only that and `begun` write anything."""

    def __init__(self, resolved: ResolvedStudy) -> None:
        self.resolved, self.study, self.context = resolved, resolved.study, resolved.context
        self.workspace = resolved.context.workspace
        self.assets = list(resolved.assets.values())
        self.errors: list[Exception] = []

    @property
    def halted(self) -> ResourceError | None:
        """The error after which no other asset could be made either, such as a full disk or a lost cluster."""
        return next((error for error in self.errors if isinstance(error, ResourceError)), None)

    @contextmanager
    def begun(
        self,
        population: str | None = None,
        supersedes: str | None = None,
        keys: Collection[str] | None = None,
    ) -> Iterator["Run"]:
        """Declare the populations and retire what no longer stands. Runs of one study take turns.

        `keys` are the assets that the run is asked for, if not all. It is refused if they cannot fit in memory.
        """
        self._populations(population, supersedes)  # A refused run must leave no trace.
        self.resolved.check_plugins()
        require_room(self.resolved, keys)
        self.workspace.create()
        name = self.study.name
        waiting = f"Waiting for another run of {name} to end."
        with (
            self.workspace.in_use(),
            locked(
                self.workspace.root / "locks" / f"study-{name}", lambda: self.context.progress.note(waiting)
            ),
        ):
            self.resolved.store_data()
            self._record_start(population, supersedes)
            yield self
            if not self.errors:
                registry_of(self.workspace).refresh()

    def keys_until(self, until: Phase) -> set[str]:
        """The assets that `--until` includes."""
        return {asset.key for asset in self.assets if PHASES.index(asset.phase) <= PHASES.index(until)}

    def artifact(self, asset: Asset, label: str) -> Artifact:
        return self.resolved.artifact(asset.key, label)

    def stale(self, until: Phase = "report") -> list[tuple[Asset, str]]:
        """The assets and labels that are not stored whole and published, and all that depend on them."""
        last, included = last_published(self.workspace.journal, self.study.name), self.keys_until(until)
        stale: dict[str, tuple[Asset, str]] = {}
        for asset, label in self.slots():
            is_behind = any(each.slot(own) in stale for each, own in self._inputs(asset, label))
            is_redone = is_behind or self._is_forced(asset) or not self._is_current(asset, label, last)
            if asset.key in included and is_redone:
                stale[asset.slot(label)] = asset, label
        return list(stale.values())

    def materialize(self, assets: Sequence[Asset], label: str, gpu: Gpu | None = None) -> list[Outcome]:
        """Make and publish the assets of one step. One that fails stops none of the others."""
        last = last_published(self.workspace.journal, self.study.name)
        outcomes = {
            asset: Outcome(asset, "", error=missing)
            for asset in assets
            if (missing := self._missing_input(asset, label, last))
        }
        artifacts = {asset: self.artifact(asset, label) for asset in assets if asset not in outcomes}
        fits = {asset: [] if each.find() else fits_needed_by(each) for asset, each in artifacts.items()}
        failures = self._train([fit for each in fits.values() for fit in each], assets[0].step, label, gpu)
        events: list[Entry] = []
        for asset, artifact in artifacts.items():
            error = next((failures[fit.hash] for fit in fits[asset] if fit.hash in failures), None)
            outcomes[asset] = (
                Outcome(asset, artifact.hash, error=error) if error else self._make(asset, label)
            )
            if not outcomes[asset].error:
                events += [*artifact.events(), self._publication(asset, label)]
        self.workspace.journal.append(events)
        hand_back_unused()
        return [outcomes[asset] for asset in assets]

    def check(self, asset: Asset, label: str) -> dict[str, Sequence[str]]:
        """The offenders against each of an asset's checks."""
        return {check.name: check.offenders(self.artifact(asset, label)) for check in asset.checks}

    def _train(self, fits: list[Fit], step: str, label: str, gpu: Gpu | None) -> Mapping[str, Ml4tError]:
        if fits and not label:  # No plan could list them, since they follow from the selection.
            refits: RefitsPlanned = {"event": "refit", **self._owner, "uses": _with_inputs(fits)}
            self.workspace.journal.append([refits])
        return train(self.context, f"{label}: {step} fits" if label else "Holdout refits", fits, gpu)

    def _make(self, asset: Asset, label: str) -> Outcome:
        artifact = self.artifact(asset, label)
        try:
            artifact.make()
            metadata = {**artifact.summary(), **self._export(artifact)}
        except Ml4tError as error:
            return Outcome(asset, artifact.hash, error=error)
        offenders = self.check(asset, label)
        failures = (
            Ml4tError(f"{asset.key} fails its check '{name}' on {', '.join(found)}.")
            for name, found in offenders.items()
            if found
        )
        return Outcome(asset, artifact.hash, metadata, offenders, next(failures, None))

    def slots(self) -> Iterator[tuple[Asset, str]]:
        """Every asset with each of its labels, or with "" if it has none."""
        labels = self.study.spec.labels
        return ((asset, label) for asset in self.assets for label in (labels if asset.by_label else [""]))

    def _inputs(self, asset: Asset, label: str) -> Iterator[tuple[Asset, str]]:
        for upstream in map(self.resolved.assets.__getitem__, asset.deps):
            labels = ([label] if asset.by_label else self.study.spec.labels) if upstream.by_label else [""]
            yield from ((upstream, each) for each in labels)

    def _expected(self, asset: Asset, label: str) -> Ref | None:
        """The artifact that belongs in a slot, or None if even its name must wait for an earlier one."""
        try:
            return self.artifact(asset, label).ref
        except NotMadeError:
            return None

    def _is_current(self, asset: Asset, label: str, last: Mapping[str, Published]) -> bool:
        event = last.get(asset.slot(label))
        if not event or event.get("version") != asset.version:
            return False
        if Ref(*event["ref"]) != self._expected(asset, label):
            return False
        return self.workspace.store.find(Ref(*event["ref"]), expected=True) is not None

    def _is_forced(self, asset: Asset) -> bool:
        return self.context.force and not asset.artifact.is_data

    def _missing_input(self, asset: Asset, label: str, last: Mapping[str, Published]) -> NotMadeError | None:
        for upstream, own in self._inputs(asset, label):
            if not self._is_current(upstream, own, last):
                which, it = (f" for the label {own}", "that label") if own else ("", "it")
                state = "is out of date" if upstream.slot(own) in last else "has not been made"
                return NotMadeError(
                    f"{asset.key} needs {upstream.key}{which}, which {state}. Materialize {it} too, or run `ml4t run`."
                )
        return None

    def _record_start(self, population: str | None, supersedes: str | None) -> None:
        data, journal, name = self.resolved.data, self.workspace.journal, self.study.name
        # Fresh fits may select another strategy than the stored one, so what follows it is not named yet.
        nameable = [
            each for each in self.slots() if not (self._is_forced(each[0]) and each[0].phase == "report")
        ]
        expected = {asset.slot(label): self._expected(asset, label) for asset, label in nameable}
        planned = _with_inputs(
            fits_behind(each for run in self.resolved.trainings() for each in run.forecasts)
        )
        last = last_published(journal, name)
        kept = [(asset, label) for asset, label in nameable if self._is_current(asset, label, last)]
        with journal.transaction() as pending:
            pending += [*self._populations(population, supersedes), *new_plan(journal, self._owner, planned)]
            prices, record = data.sources["prices"].facts["table"], by_record(self._owner)
            named, recorded = (
                {
                    slot: Ref(*event["ref"])
                    for (key, slot), event in current(journal, by).items()
                    if key == own
                }
                for by, own in ((by_name, name), (by_record, record or name))
            )
            retires = sorted(
                {slot for slot, ref in (*named.items(), *recorded.items()) if expected.get(slot) != ref}
            )
            start: RunStarted = {
                "event": "run",
                **self._owner,
                "retires": retires,
                "uses": data.refs,
                "prices": prices,
            }
            # Others that are kept were retired for an edit that has since been undone, or published for another record.
            standing = (named.keys() & recorded.keys()).difference(retires)
            pending += [
                start,
                *(self._publication(*each) for each in kept if each[0].slot(each[1]) not in standing),
            ]
        for asset, label in kept:
            self._export(self.artifact(asset, label))

    def _populations(self, name: str | None, supersedes: str | None) -> list[PopulationDeclared]:
        journal, populations = self.workspace.journal, self.resolved.populations()
        events = new_versions(journal, self.study.name, populations)
        if name:
            members = [member for each in populations for member in each.members]
            events += named_version(
                journal, self.study.name, Population(self.context, name, members), supersedes
            )
        return events

    def _publication(self, asset: Asset, label: str) -> Published:
        artifact = self.artifact(asset, label)
        return {
            "event": "publish",
            **self._owner,
            "slot": asset.slot(label),
            "ref": artifact.ref,
            "columns": {**artifact.columns(), "data_class": self.study.spec.data_class},
            "uses": artifact.uses(),
            "version": asset.version,
        }

    @cached_property
    def _owner(self) -> OfStudy:
        record = None if self.study.experiment else record_name(self.study, self.workspace)
        return OfStudy(study=self.study.name, record=record)

    def _export(self, artifact: Artifact) -> dict[str, Path]:
        copies = {}
        for place, name in artifact.exports().items():
            copies[Path(name).stem] = self.workspace.root / place
            with writing_to(self.workspace.root), replacing(self.workspace.root / place) as partial:
                shutil.copyfile(artifact.read().folder / name, partial)
        return copies


def _with_inputs(fits: Iterable[Fit]) -> list[Ref]:
    """These fits, and what they are fitted on."""
    return sorted({ref for fit in fits for ref in (fit.ref, *fit.uses())})
