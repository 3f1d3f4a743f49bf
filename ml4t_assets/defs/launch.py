"""Materializing a run's stale assets through Dagster, in this process."""

from collections.abc import Sequence
from dataclasses import dataclass

import dagster as dg

from ml4t_assets.defs.assets import asset_definitions
from ml4t_assets.defs.instance import condemn, is_corrupt, open_instance, process_tag
from ml4t_assets.defs.names import asset_key, study_job
from ml4t_assets.defs.provenance import unsynced
from ml4t_assets.defs.resources import GpuResource
from ml4t_assets.defs.sources import observe
from ml4t_assets.engine.asset import Asset
from ml4t_assets.errors import Ml4tError
from ml4t_assets.run.run import Run
from ml4t_assets.study.definition import Definition

_QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


@dataclass(frozen=True)
class _Begun:
    """Stands in for the workspace resource when the caller has begun the run already."""

    run: Run

    def begun(self, study: Definition, context: dg.AssetExecutionContext) -> Run:
        return self.run


def launch(run: Run, stale: Sequence[tuple[Asset, str]]) -> None:
    """Make the stale assets. The errors are in `run.errors`.

    If Dagster cannot keep its history, the work is done without one: what was stored meanwhile is reused.
    """
    try:
        with open_instance(run.workspace.root, run.context.progress.note) as instance:
            observe(instance, run)
            _execute(run, _with_unrecorded(run, stale, instance), instance)
    except Exception as error:
        if run.errors:
            return
        if is_corrupt(error):
            condemn(run.workspace.root)
        cause = next(iter(str(error).splitlines()), type(error).__name__)
        run.context.progress.note(f"Dagster cannot record this run, so `ml4t ui` will not show it: {cause}")
        with dg.DagsterInstance.ephemeral() as instance:
            _execute(run, stale, instance)


def _with_unrecorded(
    run: Run, stale: Sequence[tuple[Asset, str]], instance: dg.DagsterInstance
) -> list[tuple[Asset, str]]:
    """Adds what is made but not in Dagster's history, as after a kill, so that the UI ends up in sync too."""
    slots, outdated = list(run.slots()), set(run.stale())
    wanted = {
        *stale,
        *unsynced(instance, run.study, run.assets, (each for each in slots if each not in outdated)),
    }
    return [slot for slot in slots if slot in wanted]


def _execute(run: Run, stale: Sequence[tuple[Asset, str]], instance: dg.DagsterInstance) -> None:
    """One Dagster run for each label, since a run must make all of its assets for all of its partitions.

    Assets without labels join the last run if they follow from labelled ones, and otherwise the first.
    After a fit fails the other labels still run, so that their fits are kept.
    """
    labels = [label for label in run.study.spec.labels if any(label == each for _, each in stale)] or [""]
    batches = {
        label: [asset for asset, each in stale if each == label and asset.by_label] for label in labels
    }
    needs_labels: set[str] = set()
    for asset in run.assets:
        if asset.by_label or needs_labels.intersection(asset.deps):
            needs_labels.add(asset.key)
    first = [asset for asset, _ in stale if asset.key not in needs_labels]
    last = [asset for asset, _ in stale if not asset.by_label and asset.key in needs_labels]
    resources = {"workspace": dg.ResourceDefinition.hardcoded_resource(_Begun(run)), "gpu": GpuResource()}
    definitions = asset_definitions(run.study, run.assets)
    for label, assets in batches.items():
        assets = [*first * (label == labels[0]), *assets, *last * (label == labels[-1] and not run.errors)]
        selection = dg.AssetSelection.assets(*(asset_key(run.study, asset.key) for asset in assets))
        job = dg.define_asset_job(study_job(run.study.name), selection)
        resolved = dg.Definitions(definitions, jobs=[job], resources=resources).resolve_job_def(job.name)
        result = resolved.execute_in_process(
            instance=instance,
            partition_key=label or None,
            raise_on_error=False,
            run_config=_QUIET,
            tags=process_tag(),
        )
        ends = [event.event_specific_data for event in result.all_events]
        reasons = {reason.name for end in ends if (reason := getattr(end, "failure_reason", None))}
        if "UNEXPECTED_TERMINATION" in reasons or result.dagster_run.status == dg.DagsterRunStatus.CANCELED:
            raise KeyboardInterrupt  # Dagster took the original for itself.
        if run.halted:
            return
        if not result.success and not run.errors:
            error = next((end.error for end in ends if getattr(end, "error", None)), None)  # type: ignore[union-attr]
            raise Ml4tError(error.message if error else f"Dagster's run {result.run_id} failed.")
