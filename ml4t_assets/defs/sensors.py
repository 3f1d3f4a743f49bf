"""The sensor that follows a study's data files. It never selects a strategy anew."""

from collections.abc import Sequence
from typing import Any

import dagster as dg

from ml4t_assets.defs.failures import EXPECTED
from ml4t_assets.defs.names import identifier, observe_job, weights_job
from ml4t_assets.defs.status import StudyStatus
from ml4t_assets.defs.studies import poll_seconds
from ml4t_assets.study.definition import Definition

_UNCHANGED = "The data has not changed."


def sensor_of(study: Definition, jobs: Sequence[Any], running: bool) -> dg.SensorDefinition:
    @dg.sensor(
        name=identifier(study.name, "data_changed"),
        description="When the data files have changed and rested: marks what that outdates, scores the new days, "
        "and adds them to the holdout and the report. It never reruns the study.",
        jobs=jobs,
        minimum_interval_seconds=poll_seconds(),
        default_status=dg.DefaultSensorStatus.RUNNING if running else dg.DefaultSensorStatus.STOPPED,
    )
    def data_changed(context: dg.SensorEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        status = StudyStatus(study, context.instance)
        try:
            if reason := status.reason_to_wait():
                return dg.SkipReason(reason)
            fingerprint, _, step = (context.cursor or "").partition(" ")
            step, outcome = _advance(status, step if fingerprint == status.files.fingerprint else "new")
        except (*EXPECTED, OSError) as error:
            return dg.SkipReason(str(error))
        context.update_cursor(f"{status.files.fingerprint} {step}")
        if isinstance(outcome, dg.RunRequest) and outcome.job_name not in {job.name for job in jobs}:
            outcome = "The study file does not load, so only its deployment is kept up."
        return dg.SkipReason(outcome) if isinstance(outcome, str) else outcome

    return data_changed


def _advance(status: StudyStatus, step: str) -> tuple[str, dg.RunRequest | str]:
    """The next step for the files as they are, with a run or a reason for none.

    Each run is asked for once, so one that fails or is cancelled is not tried again until the files change.
    The weights come before the report, since someone is waiting for them.
    """
    name = status.study.name
    if step in ("new", "waiting"):
        if not (reason := status.reason_not_to_score()):
            return "scoring", status.request(weights_job(name))
        if step == "new" and status.has_results() and status.has_unobserved_files():
            return "waiting", status.request(observe_job(name))
        return "waiting", reason
    if step == "scoring":
        run = status.last_requested_run()
        if run and run.is_success:
            slots = status.outdated_by_new_days()
            return "done", status.request_for(slots) if slots else "Everything is up to date."
        if reason := status.reason_not_to_score():
            return "waiting", reason
        step = "failed"
    return step, _UNCHANGED + f" The last run of {weights_job(name)} did not succeed." * (step == "failed")
