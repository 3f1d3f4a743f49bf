"""One run of a study: which of its assets are stale, making them, and recording what is current."""

import shutil
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ml4t_assets.engine.artifact import Artifact, NotMadeError, RunContext
from ml4t_assets.engine.asset import PHASES, Asset, Phase
from ml4t_assets.engine.history import new_plan, published
from ml4t_assets.errors import Ml4tError
from ml4t_assets.graph import nodes_of
from ml4t_assets.parallel import cores
from ml4t_assets.progress import Progress
from ml4t_assets.run.memory import require_room
from ml4t_assets.run.registry import registry_of
from ml4t_assets.run.resolved import ResolvedStudy
from ml4t_assets.stages.forecast.fits import fits_behind
from ml4t_assets.stages.forecast.populations import Population, declare, declare_named
from ml4t_assets.stages.forecast.prediction_sets import PredictionSet, TrainingRun
from ml4t_assets.stages.forecast.trainer import train
from ml4t_assets.study.definition import Definition
from ml4t_resources.cluster import Cluster
from ml4t_resources.errors import ResourceError, writing_to
from ml4t_resources.files import locked, replacing
from ml4t_resources.gpu import Gpu
from ml4t_resources.journal import Entry
from ml4t_resources.store import Ref


def cluster_at(address: str | None, progress: Progress) -> AbstractContextManager[Cluster | None]:
    """The cluster that `--cluster` names, if any."""
    return Cluster(address, cores(), progress.note) if address else nullcontext()


def results_of(study: Definition, context: RunContext) -> ResolvedStudy:
    """The study fitted to its data as they are now, after the findings have been reported."""
    results = ResolvedStudy(
        study, context, resolve_device=context.cluster.resolve if context.cluster else None
    )
    for finding in results.plan.findings:
        context.progress.note(finding.message)
    return results


@dataclass(frozen=True)
class Outcome:
    """What became of one asset for one label. It has either `metadata` or an `error`.

    Attributes:
        offenders: by the name of each of its checks.
    """

    node: Asset
    hash: str
    metadata: Mapping[str, Any] = field(default_factory=dict)
    offenders: Mapping[str, Sequence[str]] = field(default_factory=dict)
    error: Exception | None = None


class Run:
    """Dagster's assets call `materialize`, whoever launched them."""

    def __init__(self, results: ResolvedStudy) -> None:
        self.results, self.study, self.context = results, results.study, results.context
        self.workspace = results.context.workspace
        self.nodes = nodes_of(self.study)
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
        self._declarations(population, supersedes)  # A refused run must leave no trace.
        self.results.check_plugins()
        require_room(self.results, keys)
        self.workspace.create()
        name = self.study.name
        waiting = f"Waiting for another run of {name} to end."
        with (
            self.workspace.in_use(),
            locked(
                self.workspace.root / "locks" / f"study-{name}", lambda: self.context.progress.note(waiting)
            ),
        ):
            self.results.store_data()
            self._record_start(population, supersedes)
            yield self
            if not self.errors:
                registry_of(self.workspace).refresh()

    def keys_until(self, until: Phase) -> set[str]:
        """The assets that `--until` includes."""
        return {node.key for node in self.nodes if PHASES.index(node.phase) <= PHASES.index(until)}

    def stale(self, until: Phase = "report") -> list[tuple[Asset, str]]:
        """The assets and labels that are not stored whole and published, and all that depend on them."""
        standing, expected = published(self.workspace.journal, self.study.name), self._expected()
        stale: list[tuple[Asset, str]] = []
        stale_labels: dict[str, set[str]] = {}
        for node, label in self._slots():
            upstream = {each for key in node.deps for each in stale_labels.get(key, ())}
            artifact = expected[node.slot(label)]
            is_current = (
                artifact and standing.get(node.slot(label)) == artifact.ref and artifact.find(expected=True)
            )
            if artifact and is_current and not (upstream & {"", label} if node.by_label else upstream):
                self._export(artifact)
            elif PHASES.index(node.phase) <= PHASES.index(until):
                stale.append((node, label))
                stale_labels.setdefault(node.key, set()).add(label)
        return stale

    def materialize(self, nodes: Sequence[Asset], label: str, gpu: Gpu | None = None) -> list[Outcome]:
        """Make and publish the nodes of one step. One that fails stops none of the others."""
        artifacts = [node.artifact(self.results, label) for node in nodes]
        sets = [
            artifact for artifact in artifacts if isinstance(artifact, PredictionSet) and not artifact.find()
        ]
        trainings = list(dict.fromkeys(each.training for each in sets))
        title = f"{label}: {nodes[0].step} fits" if label else "Holdout refit"
        if trainings and not label:  # No plan could list it, since it follows from the selection.
            self.workspace.journal.append(
                [{"event": "refit", "study": self.study.name, "uses": _needs(trainings)}]
            )
        failures = train(
            self.context, title, (each for training in trainings for each in training.forecasts), gpu
        )
        made, entries = [], []
        for node, artifact in zip(nodes, artifacts, strict=True):
            fits = (
                fits_behind(artifact.training.forecasts)
                if failures and isinstance(artifact, PredictionSet)
                else ()
            )
            error = next((failures[fit.hash] for fit in fits if fit.hash in failures), None)
            made.append(Outcome(node, artifact.hash, error=error) if error else self._make(node, artifact))
            if not made[-1].error:
                entries += [*artifact.events(), self._publication(node.slot(label), artifact)]
        self.workspace.journal.append(entries)
        return made

    def current(self, key: str) -> Artifact | None:
        """The product of an asset that has no labels, if the study has it and it is published."""
        node = next((node for node in self.nodes if node.key == key), None)
        standing = published(self.workspace.journal, self.study.name)
        return node.artifact(self.results, "") if node and key in standing else None

    def _record_start(self, population: str | None, supersedes: str | None) -> None:
        results, journal, name = self.results, self.workspace.journal, self.study.name
        expected = {slot: artifact.ref for slot, artifact in self._expected().items() if artifact}
        planned = _needs(results.trainings())
        with journal.transaction() as pending:
            pending += [*self._declarations(population, supersedes), *new_plan(journal, name, planned)]
            retires = [slot for slot, ref in published(journal, name).items() if expected.get(slot) != ref]
            uses = [artifact.ref for artifact in (*results.sources.values(), results.planner)]
            prices = results.sources["prices"].facts["table"]
            pending.append(
                {"event": "run", "study": name, "retires": retires, "uses": uses, "prices": prices}
            )

    def _make(self, node: Asset, artifact: Artifact) -> Outcome:
        failure: Ml4tError | None = None
        try:
            metadata = {**artifact.make().facts.get("summary", {}), **self._export(artifact)}
        except Ml4tError as error:
            metadata, failure = {}, error
        can_check = not failure or isinstance(artifact, Population)
        offenders = {
            check.name: check.offenders(self.results, artifact) for check in node.checks if can_check
        }
        for name, found in offenders.items():
            if found and not failure:
                failure = Ml4tError(f"{node.key} fails its check '{name}' on {', '.join(found)}.")
        return Outcome(node, artifact.hash, metadata, offenders, failure)

    def _slots(self) -> Iterator[tuple[Asset, str]]:
        return (
            (node, label)
            for node in self.nodes
            for label in (self.study.spec.labels if node.by_label else [""])
        )

    def _expected(self) -> dict[str, Artifact | None]:
        """Each slot's product, or None where even its name must wait for an earlier one."""
        expected: dict[str, Artifact | None] = {}
        for node, label in self._slots():
            if self.context.force and node.phase == "report":
                expected[node.slot(label)] = (
                    None  # Fresh fits may select another strategy than the stored one.
                )
                continue
            try:
                expected[node.slot(label)] = artifact = node.artifact(self.results, label)
                artifact.hash  # noqa: B018  Naming it is what may have to wait.
            except NotMadeError:
                expected[node.slot(label)] = None
        return expected

    def _declarations(self, population: str | None, supersedes: str | None) -> list[Entry]:
        journal, populations = self.workspace.journal, self.results.populations()
        entries = declare(journal, populations)
        if population:
            members = [member for each in populations for member in each.members]
            entries += declare_named(journal, Population(self.context, population, members), supersedes)
        return [{**entry, "study": self.study.name} for entry in entries]

    def _publication(self, slot: str, artifact: Artifact) -> Entry:
        columns = {**artifact.columns(), "data_class": self.study.spec.data_class}
        entry = {"event": "publish", "study": self.study.name, "slot": slot, "ref": artifact.ref}
        return entry | {"columns": columns, "uses": artifact.uses()}

    def _export(self, artifact: Artifact) -> dict[str, Path]:
        copies = {}
        for place, name in artifact.exports().items():
            copies[Path(name).stem] = self.workspace.root / place
            with writing_to(self.workspace.root), replacing(self.workspace.root / place) as partial:
                shutil.copyfile(artifact.read().folder / name, partial)
        return copies


def _needs(trainings: Iterable[TrainingRun]) -> list[Ref]:
    """The fits of these trainings, and what they are fitted on."""
    fits = [fit for training in trainings for fit in fits_behind(training.forecasts)]
    return sorted({artifact.ref for fit in fits for artifact in (fit, fit.panel, fit.panel.features)})
