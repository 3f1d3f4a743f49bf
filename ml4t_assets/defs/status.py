"""What the sensor and the schedules ask before they request a run. A tick reads no data and stores nothing."""

from dataclasses import dataclass
from functools import cached_property

import dagster as dg

from ml4t_assets.defs.instance import UNFINISHED
from ml4t_assets.defs.names import asset_key, observe_job, study_job, weights_job
from ml4t_assets.defs.provenance import Slot, last_tags, slots_of, unsynced
from ml4t_assets.defs.sources import FileTimes, files_were_observed
from ml4t_assets.defs.studies import poll_seconds
from ml4t_assets.engine.asset import Asset
from ml4t_assets.errors import MissingDataError
from ml4t_assets.live.deployment import deployments
from ml4t_assets.run.assets import assets_of
from ml4t_assets.study.definition import Definition
from ml4t_assets.study.workspace_path import workspace_path
from ml4t_resources.workspace import Workspace

# Marks the runs that the daemon asked for, with the study's name.
DAEMON_TAG = "ml4t/daemon"


def abandon_runs(instance: dg.DagsterInstance) -> None:
    """Fail the runs of a daemon that is gone, which would otherwise hold up every later one."""
    for run in instance.get_runs(dg.RunsFilter(statuses=UNFINISHED)):
        if DAEMON_TAG in run.tags:
            instance.report_run_failed(run, "`ml4t ui` was stopped while this run was under way.")


@dataclass
class StudyStatus:
    """A study as Dagster's history and the times of its files describe it."""

    study: Definition
    instance: dg.DagsterInstance

    @cached_property
    def deployed(self) -> Definition | None:
        """The study as it was deployed, if it is."""
        workspace = Workspace(workspace_path(None))
        pinned = deployments(workspace, self.study)
        return pinned[-1].definition(workspace, self.study.file, self.study.folder) if pinned else None

    @cached_property
    def files(self) -> FileTimes:
        """The files to watch. A deployment goes on if the study has since been pointed at files that are not there."""
        if not self.deployed:
            return FileTimes.of(self.study)
        try:
            return FileTimes.of(self.deployed, self.study)
        except MissingDataError:
            return FileTimes.of(self.deployed)

    @cached_property
    def assets(self) -> list[Asset]:
        return assets_of(self.study)

    def reason_to_wait(self) -> str | None:
        for job in (job(self.study.name) for job in (study_job, weights_job, observe_job)):
            if self.instance.get_runs_count(dg.RunsFilter(job_name=job, statuses=UNFINISHED)):
                return f"A run of {job} is under way."
        return "The data is being written." if 0 <= self.files.seconds_unchanged < poll_seconds() else None

    def reason_not_to_score(self) -> str | None:
        """Why there is no strategy to trade. Selecting one spends trials, so only the user may ask for that."""
        selection = [(asset, "") for asset in self.assets if asset.key == "selection"]
        if self.deployed or not unsynced(self.instance, self.study, self.assets, selection):
            return None
        return (
            f"{self.study.name} has not been run as it now stands. Materialize {study_job(self.study.name)}."
        )

    def has_unobserved_files(self) -> bool:
        return not files_were_observed(self.instance, self.study)

    def has_results(self) -> bool:
        return bool(last_tags(self.instance, asset_key(self.study, "prices")))

    def unsynced(self) -> list[Slot]:
        return unsynced(self.instance, self.study, self.assets, slots_of(self.study, self.assets))

    def outdated_by_new_days(self) -> list[Slot]:
        """The holdout's assets and the report, if only their data has changed: the strategy is one already tried."""
        slots = self.unsynced()
        return [] if unsynced(self.instance, self.study, self.assets, slots, "holdout_prices") else slots

    def request(self, job: str) -> dg.RunRequest:
        return dg.RunRequest(job_name=job, tags={DAEMON_TAG: self.study.name})

    def request_for(self, slots: list[Slot]) -> dg.RunRequest:
        """One run of these assets, over the labels from the first that they have to the last."""
        labels = [label for label in self.study.spec.labels if any(label == each for _, each in slots)]
        labels = labels or self.study.spec.labels[:1]
        tags = {
            "dagster/asset_partition_range_start": labels[0],
            "dagster/asset_partition_range_end": labels[-1],
        }
        return dg.RunRequest(
            job_name=study_job(self.study.name),
            asset_selection=list(dict.fromkeys(asset_key(self.study, asset.key) for asset, _ in slots)),
            tags=tags | {DAEMON_TAG: self.study.name},
        )

    def last_requested_run(self) -> dg.DagsterRun | None:
        return next(
            iter(self.instance.get_runs(dg.RunsFilter(tags={DAEMON_TAG: self.study.name}), limit=1)), None
        )
