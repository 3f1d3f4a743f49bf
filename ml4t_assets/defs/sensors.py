"""The sensor that refreshes a study when its data changes."""

import json
from collections.abc import Sequence
from typing import Any

import dagster as dg

from ml4t_assets.defs.assets import identifier
from ml4t_assets.defs.upkeep import Files, Upkeep, is_running, study_job, weights_job
from ml4t_assets.engine.history import last_run
from ml4t_assets.errors import Ml4tError
from ml4t_assets.study.definition import Definition
from ml4t_assets.study.served import poll_seconds
from ml4t_assets.study.workspace_path import workspace_path
from ml4t_resources.errors import ResourceError
from ml4t_resources.workspace import Workspace

# Weights come first, since someone is waiting for them. A step is asked for once for each state of the files,
# so that one that fails is not tried again on every tick.
_STEPS = (Upkeep.missed_days, Upkeep.stale_labels)


def sensor_of(study: Definition, jobs: Sequence[Any], running: bool) -> dg.SensorDefinition:
    @dg.sensor(
        name=identifier(study, "data_changed"),
        description="When the files have changed and rested, scores the new days and refreshes the report.",
        jobs=jobs,
        minimum_interval_seconds=poll_seconds(),
        default_status=dg.DefaultSensorStatus.RUNNING if running else dg.DefaultSensorStatus.STOPPED,
    )
    def data_changed(context: dg.SensorEvaluationContext) -> list[dg.RunRequest] | dg.SkipReason:
        try:
            return _next_step(context, study)
        except (Ml4tError, ResourceError, OSError) as error:
            return dg.SkipReason(str(error))

    return data_changed


def _next_step(context: dg.SensorEvaluationContext, study: Definition) -> list[dg.RunRequest] | dg.SkipReason:
    files = Files.of(study)
    fingerprint, step, outcome = json.loads(context.cursor or '["", 0, ""]')

    def remember(step: int, outcome: str = "The data has not changed.") -> None:
        context.update_cursor(json.dumps([files.fingerprint, step, outcome]))

    if not fingerprint and not last_run(Workspace(workspace_path(None)).journal, study.name):
        # Opening the UI must not start what may be hours of fitting.
        remember(len(_STEPS), outcome := "The study has not been run yet, and its data has not changed.")
        return dg.SkipReason(outcome)
    if fingerprint != files.fingerprint:
        remember(step := 0)
        if files.seconds_unchanged < poll_seconds():
            return dg.SkipReason("The data has changed. Waiting until it is no longer being written.")
    if step == len(_STEPS):
        return dg.SkipReason(outcome)
    if any(is_running(context.instance, job) for job in (weights_job(study), study_job(study))):
        return dg.SkipReason("Waiting for the run that is under way.")
    try:
        upkeep = Upkeep(study, context.instance)
        for position in range(step, len(_STEPS)):
            remember(position + 1)
            if requests := _STEPS[position](upkeep):
                return requests
    except Ml4tError as error:
        remember(len(_STEPS), str(error))  # The same files would only fail again.
        raise
    return dg.SkipReason("Everything is up to date.")
