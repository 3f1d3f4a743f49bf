"""What the daemon must do to bring a study up to date. Its schedules and its sensor ask the same questions."""

import time
from dataclasses import dataclass
from datetime import date, timedelta
from functools import cached_property
from itertools import groupby

import dagster as dg
import polars as pl
from dagster._core.storage.dagster_run import NOT_FINISHED_STATUSES
from dagster._core.storage.tags import ASSET_PARTITION_RANGE_END_TAG, ASSET_PARTITION_RANGE_START_TAG

from ml4t_assets.defs.assets import asset_key, identifier
from ml4t_assets.defs.live import first_partition, weights_key
from ml4t_assets.engine.context import RunContext
from ml4t_assets.engine.history import last_run
from ml4t_assets.errors import InputError
from ml4t_assets.live import Scorer
from ml4t_assets.market.builtin import PREFIX
from ml4t_assets.market.reading import source_files
from ml4t_assets.progress import Progress
from ml4t_assets.run.resolved import ResolvedStudy
from ml4t_assets.run.run import Run
from ml4t_assets.stages.data.sources import TABLE
from ml4t_assets.study.definition import Definition
from ml4t_assets.study.workspace_path import workspace_path
from ml4t_resources.digests import digest
from ml4t_resources.store import Ref

# Marks the runs that the daemon asked for, with the study's name.
UPKEEP_TAG = "ml4t/upkeep"


def study_job(study: Definition) -> str:
    return identifier(study, "study")


def weights_job(study: Definition) -> str:
    return identifier(study, "weights")


def is_running(instance: dg.DagsterInstance, job: str) -> bool:
    """Whether a run of the job is queued or under way."""
    return instance.get_runs_count(dg.RunsFilter(job_name=job, statuses=NOT_FINISHED_STATUSES)) > 0


def abandon_runs(instance: dg.DagsterInstance) -> None:
    """Fail the daemon's runs whose processes are gone, which would otherwise hold up every later one."""
    begun = [dg.DagsterRunStatus.STARTING, dg.DagsterRunStatus.STARTED, dg.DagsterRunStatus.CANCELING]
    for run in instance.get_runs(dg.RunsFilter(statuses=begun)):
        if UPKEEP_TAG in run.tags:
            instance.report_run_failed(run, "`ml4t ui` was stopped while this run was under way.")


@dataclass(frozen=True)
class Files:
    """A study's files as the file system describes them. It says when to look, and never what to reuse."""

    fingerprint: str
    seconds_unchanged: float

    @classmethod
    def of(cls, study: Definition) -> "Files":
        entries = [entry.file for entry in study.files().values() if not entry.file.startswith(PREFIX)]
        stats = {str(path): path.stat() for entry in entries for path in source_files(study.path(entry))}
        marks = {path: [stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns] for path, stat in stats.items()}
        changed = max((max(stat.st_mtime, stat.st_ctime) for stat in stats.values()), default=0)
        return cls(digest([marks, study.spec.model_dump_json()]), time.time() - changed)


class Upkeep:
    """Constructing it reads the study's data, and refuses prices that look cut short."""

    def __init__(self, study: Definition, instance: dg.DagsterInstance) -> None:
        self.study, self.instance = study, instance
        self.results = ResolvedStudy(study, RunContext.open(workspace_path(None), Progress()))
        self._refuse_lost_rows()
        with self.results.context.workspace.in_use():
            self.results.store_data()

    def stale_labels(self) -> list[dg.RunRequest]:
        """One run of the assets that are stale or missing, over the labels on which they are."""
        with self.results.context.workspace.in_use():
            stale = Run(self.results).stale()
        labels = [label for label in self.study.spec.labels if any(label == each for _, each in stale)]
        keys = list(dict.fromkeys(asset_key(self.study, node.key) for node, _ in stale))
        tags = self._tags(labels or self.study.spec.labels[:1])
        return (
            [dg.RunRequest(job_name=study_job(self.study), asset_selection=keys, tags=tags)] if stale else []
        )

    def missed_days(self) -> list[dg.RunRequest]:
        """A run for each unbroken stretch of days without weights, from the first that has some to the last bar.

        The latest day that has weights is scored again if they have changed since. Earlier ones stay as given.
        """
        scorer = Scorer(self.results)
        done = set(
            map(date.fromisoformat, self.instance.get_materialized_partitions(weights_key(self.study)))
        )
        earliest = max(scorer.dates[scorer.first_bar].item(), first_partition(self.study))
        last = scorer.dates[-1].item()
        first = max(earliest, min(min(done, default=self._last_bar_seen or last), last))
        days = [first + timedelta(number) for number in range((last - first).days + 1)]
        if (latest := max(done.intersection(days), default=None)) and not self._stands(scorer, latest):
            done.remove(latest)
        stretches = [list(stretch) for is_done, stretch in groupby(days, done.__contains__) if not is_done]
        return [dg.RunRequest(job_name=weights_job(self.study), tags=self._tags(each)) for each in stretches]

    def _stands(self, scorer: Scorer, day: date) -> bool:
        if not scorer.is_selected:
            return False
        asked = dg.AssetRecordsFilter(weights_key(self.study), asset_partitions=[str(day)])
        given = self.instance.fetch_materializations(asked, limit=1).records[0].asset_materialization
        return given is not None and given.metadata.get("hash") == dg.MetadataValue.text(
            scorer.weights(scorer.bar_of(day)).hash
        )

    def _tags(self, partitions: list[str] | list[date]) -> dict[str, str]:
        first, last = str(partitions[0]), str(partitions[-1])
        return {
            ASSET_PARTITION_RANGE_START_TAG: first,
            ASSET_PARTITION_RANGE_END_TAG: last,
            UPKEEP_TAG: self.study.name,
        }

    @cached_property
    def _seen(self) -> pl.DataFrame | None:
        """The dates of the prices that the study was last run or scored on."""
        workspace = self.results.context.workspace
        earlier = last_run(workspace.journal, self.study.name)
        stored = workspace.store.find(Ref("table", earlier["prices"])) if earlier else None
        return pl.read_parquet(stored.folder / TABLE, columns=["timestamp"], glob=False) if stored else None

    @property
    def _last_bar_seen(self) -> date | None:
        return None if self._seen is None else self._seen.max().item()

    def _refuse_lost_rows(self) -> None:
        """A file that a download broke off can be quiet and readable, and would refit the whole study."""
        rows = self.results.data.sources["prices"].table().height
        if self._seen is not None and rows < self._seen.height:
            raise InputError(
                f"The prices have {rows:,} rows, and had {self._seen.height:,} when the study last saw them, so "
                "they may be half written. If they are right, accept them with `ml4t run`."
            )
