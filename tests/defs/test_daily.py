"""What the schedules and the sensor ask for, and that their requests can be run."""

import dagster as dg
import polars as pl
import pytest

from ml4t_assets.defs.definitions import definitions_of, defs
from ml4t_assets.defs.instance import open_instance
from ml4t_assets.defs.upkeep import UPKEEP_TAG, abandon_runs
from ml4t_assets.engine.history import published
from ml4t_assets.errors import InputError
from ml4t_assets.study.served import load_studies
from ml4t_resources.workspace import Workspace
from tests.live.days import DATES, START, ready, until
from tests.studies import small_study, write_study

WEIGHTS = dg.AssetKey(["small_live", "weights"])


class Daemon:
    """Evaluates one study's schedules and sensor, and runs their requests, in this process."""

    def __init__(self, study, monkeypatch, poll=0):
        monkeypatch.setenv("ML4T_WORKSPACE", str(study.workspace))
        monkeypatch.setenv("ML4T_POLL", str(poll))
        self.instance, self.cursor = open_instance(study.workspace), None
        self.repository = definitions_of([study.definition], running=True).get_repository_def()

    def tick(self, name):
        context = dg.build_schedule_context(self.instance, repository_def=self.repository)
        return self.repository.get_schedule_def(f"small_{name}").evaluate_tick(context)

    def sense(self):
        context = dg.build_sensor_context(self.instance, self.cursor, repository_def=self.repository)
        outcome = self.repository.get_sensor_def("small_data_changed").evaluate_tick(context)
        self.cursor = outcome.cursor
        return outcome

    def run(self, request, name):
        job = self.repository.get_job(name)
        return job.execute_in_process(
            instance=self.instance, tags=request.tags, asset_selection=request.asset_selection
        )

    def begin(self, job):
        self.instance.create_run_for_job(
            self.repository.get_job(job), status=dg.DagsterRunStatus.STARTED, tags={UPKEEP_TAG: "small"}
        )


def ranges(outcome):
    return [
        tuple(each.tags[f"dagster/asset_partition_range_{end}"] for end in ("start", "end"))
        for each in outcome.run_requests
    ]


def test_every_shipped_study_loads_without_its_data_and_with_nothing_turned_on(tmp_path, monkeypatch):
    monkeypatch.setenv("ML4T_DATA", str(tmp_path))
    repository = defs().get_repository_def()
    assert repository.asset_graph.has(dg.AssetKey(["etfs_live", "weights"]))
    assert {each.default_status.name for each in [*repository.schedule_defs, *repository.sensor_defs]} == {
        "STOPPED"
    }
    context = dg.build_sensor_context(dg.DagsterInstance.ephemeral(), repository_def=repository)
    assert (
        "does not exist" in repository.get_sensor_def("etfs_data_changed").evaluate_tick(context).skip_message
    )


def test_the_schedule_backfills_holes_and_new_days_and_scores_a_corrected_day_again(tmp_path, monkeypatch):
    daemon = Daemon(ready(tmp_path, until(START + 6)), monkeypatch)
    for day in ("2016-04-25", "2016-04-28"):
        daemon.repository.get_job("small_weights").execute_in_process(
            instance=daemon.instance, partition_key=day
        )
    missed = daemon.tick("missed_days")
    assert ranges(missed) == [("2016-04-26", "2016-04-27"), ("2016-04-29", "2016-05-02")]
    for request in missed.run_requests:
        daemon.run(request, "small_weights")
    assert len(daemon.instance.get_materialized_partitions(WEIGHTS)) == 8
    assert len(list(tmp_path.glob("storage/weights/small/*.parquet"))) == 6
    assert "up to date" in daemon.tick("missed_days").skip_message
    corrected = pl.when(timestamp=DATES[START + 6], symbol="S000").then(1.01).otherwise(1.0)
    until(START + 6).with_columns(pl.col("close") * corrected).write_parquet(tmp_path / "prices.parquet")
    assert ranges(daemon.tick("missed_days")) == [("2016-05-02", "2016-05-02")]
    with pytest.raises(dg.Failure, match="cannot be scored yet"):
        daemon.repository.get_job("small_weights").execute_in_process(
            instance=daemon.instance, partition_key="2016-05-03"
        )


def test_the_schedule_backfills_only_the_label_that_is_missing(tmp_path, monkeypatch):
    study = ready(tmp_path, labels=["fwd_ret_5d", "fwd_ret_2d"], last="report")
    daemon, workspace = Daemon(study, monkeypatch), Workspace(study.workspace)
    assert "up to date" in daemon.tick("stale_labels").skip_message
    workspace.store.remove(published(workspace.journal, "small")["linear/ols:fwd_ret_2d"])
    stale = daemon.tick("stale_labels")
    assert ranges(stale) == [("fwd_ret_2d", "fwd_ret_2d")]
    assert dg.AssetKey(["small", "features"]) not in stale.run_requests[0].asset_selection
    daemon.run(stale.run_requests[0], "small_study")
    assert "up to date" in daemon.tick("stale_labels").skip_message


def test_the_sensor_gives_the_weights_first_then_the_report_and_then_rests(tmp_path, monkeypatch):
    daemon = Daemon(ready(tmp_path, until(START + 11), last="report"), monkeypatch)
    until(START + 13).write_parquet(tmp_path / "prices.parquet")
    weights = daemon.sense()
    assert ranges(weights) == [(str(DATES[START + 11]), str(DATES[START + 13]))]
    daemon.begin("small_weights")
    assert "under way" in daemon.sense().skip_message
    assert "under way" in daemon.tick("missed_days").skip_message
    abandon_runs(daemon.instance)
    (report,) = daemon.sense().run_requests
    assert dg.AssetKey(["small", "selection"]) not in report.asset_selection
    assert daemon.run(report, "small_study").asset_materializations_for_node("small_report")
    assert "not changed" in daemon.sense().skip_message


def test_the_sensor_waits_for_a_file_that_is_being_written_or_was_cut_short(tmp_path, monkeypatch):
    daemon = Daemon(ready(tmp_path, until(START)), monkeypatch, poll=3600)
    until(START + 1).head(2000).write_parquet(tmp_path / "prices.parquet")
    assert "being written" in daemon.sense().skip_message
    assert "being written" in daemon.tick("missed_days").skip_message
    assert ["half written" in daemon.sense().skip_message for _ in range(2)] == [True, True]
    (tmp_path / "prices.parquet").write_bytes(b"PAR1")
    assert [daemon.sense().run_requests for _ in range(2)] == [[], []]
    until(START + 1).write_parquet(tmp_path / "prices.parquet")
    assert [len(daemon.sense().run_requests) for _ in range(2)] == [0, 1]


def test_a_study_that_was_never_run_is_run_before_it_is_scored(tmp_path, monkeypatch):
    by_hand, by_daemon = (small_study(tmp_path / name, until(START + 11), models=["ols"]) for name in "ab")
    result, daemon = by_hand.score(), Daemon(by_daemon, monkeypatch)
    assert result.fits_run == 3
    assert "not been run" in daemon.sense().skip_message
    until(START + 11).write_parquet(tmp_path / "b" / "prices.parquet", compression="lz4")
    ran = daemon.run(daemon.sense().run_requests[0], "small_weights")
    (made,) = ran.get_asset_materialization_events()
    assert made.materialization.metadata["weights"].value == result.weights
    assert "up to date" in daemon.sense().skip_message


@pytest.mark.parametrize("live", [{"schedule": "nightly"}, {"timezone": "Mars/Olympus"}])
def test_a_faulty_schedule_is_named(tmp_path, live):
    with pytest.raises(InputError, match="five cron fields"):
        definitions_of([small_study(tmp_path, live=live).definition], running=True)


def test_studies_whose_assets_would_collide_are_refused(tmp_path):
    with pytest.raises(InputError, match="collide"):
        load_studies([str(write_study(tmp_path / name, name=name)) for name in ("a", "a-live")], [])
