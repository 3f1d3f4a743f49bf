"""Two schedules for each study: one scores the days without weights, the other reruns what is out of date."""

from collections.abc import Callable

import dagster as dg

from ml4t_assets.defs.failures import EXPECTED
from ml4t_assets.defs.names import identifier, study_job, weights_job
from ml4t_assets.defs.provenance import slots_of
from ml4t_assets.defs.status import StudyStatus
from ml4t_assets.errors import InputError
from ml4t_assets.study.definition import Definition


def schedules_of(study: Definition, running: bool) -> list[dg.ScheduleDefinition]:
    """Both tick at the study's `live.schedule`. Only the user may turn on the one that can select anew."""
    days = "Scores the deployed strategy, or else the selected one, on each day that has no weights yet."
    labels = (
        "Reruns whatever is unsynced or missing. After an edit, that counts new trials and a holdout attempt."
    )
    return [
        _schedule(study, "missed_days", days, weights_job(study.name), _missed_days, running),
        _schedule(study, "stale_labels", labels, study_job(study.name), _stale_labels, running=False),
    ]


def _missed_days(status: StudyStatus) -> dg.RunRequest | str:
    return status.reason_not_to_score() or status.request(weights_job(status.study.name))


def _stale_labels(status: StudyStatus) -> dg.RunRequest | str:
    """Only a run can tell what files that have not been observed outdate, and it reuses whatever they do not."""
    slots = slots_of(status.study, status.assets) if status.has_unobserved_files() else status.unsynced()
    return status.request_for(slots) if slots else "Everything is up to date."


def _schedule(
    study: Definition,
    name: str,
    description: str,
    job: str,
    decide: Callable[[StudyStatus], dg.RunRequest | str],
    running: bool,
) -> dg.ScheduleDefinition:
    def evaluate(context: dg.ScheduleEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        status = StudyStatus(study, context.instance)
        try:
            outcome = status.reason_to_wait() or decide(status)
        except (*EXPECTED, OSError) as error:
            outcome = str(error)
        return dg.SkipReason(outcome) if isinstance(outcome, str) else outcome

    live = study.spec.live
    try:
        return dg.schedule(
            live.schedule,
            name=identifier(study.name, name),
            description=description,
            job_name=job,
            execution_timezone=live.timezone,
            default_status=dg.DefaultScheduleStatus.RUNNING if running else dg.DefaultScheduleStatus.STOPPED,
        )(evaluate)
    except dg.DagsterInvalidDefinitionError:
        raise InputError(
            f"{study.name}: live.schedule '{live.schedule}' in the time zone '{live.timezone}' is not valid. "
            "Give five cron fields and an IANA zone, as in live: {schedule: 30 18 * * 1-5, timezone: Europe/London}."
        ) from None
