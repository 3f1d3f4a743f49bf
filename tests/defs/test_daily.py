"""The weights' partitions, what the sensor and the schedules ask for, and that their requests can be run."""

import dagster as dg
import polars as pl
import pytest
import yaml

from ml4t_assets.defs.status import DAEMON_TAG, abandon_runs
from ml4t_assets.live.alerts import ALERTS
from tests.defs.conftest import SETTINGS
from tests.defs.test_marks import COSTLIER, HOLDOUT, corrected, keys, planned
from tests.defs.ui import LABELS, UI, why_it_failed
from tests.live.days import DATES, START, until
from tests.studies import SMALL, small_study

WEIGHTS = dg.AssetKey(["small_live", "weights"])
DAYS = [str(day) for day in DATES]
LAST = START + 20


def scored(result):
    events = (event.materialization for event in result.get_asset_materialization_events())
    assert result.success, why_it_failed(result)
    return [each.partition for each in events if each.asset_key == WEIGHTS]


def stored(study):
    return {path: path.stat().st_mtime_ns for path in study.workspace.glob("[aj]*/**/*")}


def test_the_weights_have_a_partition_for_each_day_that_can_be_scored(edit):
    def offered():
        query = '{ assetNodes(assetKeys: [{path: ["small_live", "weights"]}]) { partitionKeys } }'
        return ui.ask(query)["assetNodes"][0]["partitionKeys"]

    study, ui = edit(until(START + 3))
    assert offered() == DAYS[START : LAST + 1]
    assert ui.run("small_observe_files").success
    days = offered()
    assert days == DAYS[START : START + 4]
    assert (DATES[START].weekday(), scored(ui.run("small_weights", days))) == (4, days)
    assert ui.shown("small_live", "weights")["hash"] == study.score().hash
    for chosen, gives in [((days[-1], "2016-04-30"), days[-1:]), (("2016-04-30",), [])]:
        ui.instance.add_dynamic_partitions("small_days", ["2016-04-30"])  # A Saturday, added by hand.
        result = ui.run("small_weights", chosen)
        assert scored(result) == gives if gives else "cannot be scored" in why_it_failed(result)
    assert offered() == days


def test_the_sensor_gives_the_weights_first_then_the_report_and_then_rests(edit):
    study, ui = edit(until(LAST + 2))
    before, request = stored(study), ui.sense()
    assert stored(study) == before
    assert scored(ui.fulfil(request)) == DAYS[LAST : LAST + 3]
    assert HOLDOUT <= ui.marked() == planned(study)
    assert ui.fulfil(ui.sense()).success
    assert ui.marked() == planned(study) == set()
    assert "not changed" in ui.sense().skip_message


def test_after_an_edit_nothing_runs_until_the_user_asks(edit):
    study, ui = edit(until(LAST + 1), **COSTLIER)
    journal = (study.workspace / "journal.jsonl").read_bytes()
    observation = ui.sense()
    assert [request.job_name for request in observation.run_requests] == ["small_observe_files"]
    assert ui.fulfil(observation).success
    for outcome in (ui.sense(), ui.tick("missed_days")):
        assert "Materialize small_study" in outcome.skip_message
    assert not ui.run("small_weights", DAYS[LAST : LAST + 1]).success
    assert (study.workspace / "journal.jsonl").read_bytes() == journal
    assert ui.repository.get_schedule_def("small_stale_labels").default_status.name == "STOPPED"
    assert ui.run(partitions=LABELS, assets=ui.offered_as_unsynced()).success
    assert scored(ui.fulfil(ui.sense())) == [DAYS[LAST + 1]]


def test_a_corrected_price_before_the_holdout_is_marked_and_reruns_nothing(edit):
    study, ui = edit(corrected(100))
    assert not ui.fulfil(ui.sense()).success
    assert "Materialize small_study" in ui.sense().skip_message
    assert ui.marked() == planned(study) > {"selection"}


def test_a_study_that_was_never_run_is_left_alone(tmp_path, monkeypatch):
    ui = UI(monkeypatch, small_study(tmp_path).workspace, tmp_path / "study.yaml")
    assert "has not been run" in ui.sense().skip_message
    (tmp_path / "prices.parquet").unlink()
    assert "does not exist" in ui.sense().skip_message


def test_the_schedule_fills_holes_and_scores_a_corrected_last_day_again(edit):
    _, ui = edit()

    def tick():
        return scored(ui.fulfil(ui.tick("missed_days"), "small_weights"))

    assert ui.run("small_weights", [DAYS[LAST - 3]]).success
    assert ui.run("small_weights", [DAYS[LAST - 1]]).success
    assert tick() == [DAYS[LAST - 2], DAYS[LAST]]
    assert tick() == []
    edit(corrected(LAST))
    assert tick() == [DAYS[LAST]]


def test_the_schedule_of_labels_redoes_only_what_is_marked(edit):
    study, ui = edit(**COSTLIER)
    ui.run(partitions=LABELS[:1], assets=[dg.AssetKey(["small", "baseline_backtests"])])
    outcome = ui.tick("stale_labels")
    [request] = outcome.run_requests
    assert {key.path[-1] for key in request.asset_selection} == keys(planned(study))
    assert request.tags["dagster/asset_partition_range_start"] == LABELS[1]
    assert ui.fulfil(outcome, "small_study").success
    assert "up to date" in ui.tick("stale_labels").skip_message


def test_nothing_is_asked_for_while_a_file_is_written_or_a_run_is_under_way(edit):
    _, ui = edit(until(LAST + 1), poll=3600)
    assert all("being written" in each.skip_message for each in (ui.sense(), ui.tick("missed_days")))
    _, ui = edit()
    job, started = ui.repository.get_job("small_weights"), dg.DagsterRunStatus.STARTED
    ui.instance.create_run_for_job(job, status=started, tags={DAEMON_TAG: "small"})
    assert all("under way" in each.skip_message for each in (ui.sense(), ui.tick("missed_days")))
    abandon_runs(ui.instance)
    assert ui.sense().run_requests


def test_a_file_that_was_cut_short_is_not_scored_nor_tried_again(edit):
    _, ui = edit(until(LAST).filter((pl.col("timestamp") < DATES[LAST - 2]) | (pl.col("symbol") < "S005")))
    assert "half written" in why_it_failed(ui.fulfil(ui.sense()))
    assert all("did not succeed" in ui.sense().skip_message for _ in range(2))


def test_the_track_record_is_an_asset_whose_alerts_are_checks_that_also_run_alone(edit):
    study, ui = edit()
    result = ui.run("small_weights", DAYS[LAST - 2 : LAST + 1])
    assert ui.shown("small_live", "track")["nav"] == pytest.approx(study.track().summary()["nav"], rel=1e-3)
    assert ui.run("small_weights", assets=[dg.AssetKey(["small_live", "track"])]).success
    checks = {each.asset_check_key for each in result.get_asset_check_evaluations() if each.passed}
    assert {check.name for check in checks} == ALERTS.keys()
    edit(until(LAST + 6).filter((pl.col("timestamp") <= DATES[LAST]) | (pl.col("symbol") < "S007")))
    alone = ui.run("small_weights", assets=[], checks=checks)
    failed = {each.check_name for each in alone.get_asset_check_evaluations() if not each.passed}
    assert alone.success and "universe" in failed


@pytest.mark.parametrize("changes", [COSTLIER, {"prices": "nowhere.csv"}, {"modles": ["ols"]}])
def test_the_deployed_strategy_is_traded_whatever_happens_to_the_study_file(
    edit, folder, monkeypatch, changes
):
    study, _ = edit(until(LAST + 1))
    deployed = study.deploy().deployed
    (folder / "study.yaml").write_text(yaml.safe_dump(SMALL | SETTINGS | changes))
    ui = UI(monkeypatch, study.workspace, folder / "study.yaml")
    assert scored(ui.fulfil(ui.sense()))[-1] == DAYS[LAST + 1]
    assert ui.shown("small_live", "weights")["backtest"] == deployed
    assert not ui.sense().run_requests
    assert ui.tick("missed_days").run_requests
