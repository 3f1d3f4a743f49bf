"""What the UI shows of a study, and Dagster's own ways of running it."""

import json
import os
import subprocess
import sys
from dataclasses import replace
from datetime import date
from pathlib import Path

import dagster as dg
import pytest

import ml4t_assets
from ml4t_assets.defs.definitions import defs
from ml4t_assets.defs.instance import open_instance
from ml4t_assets.defs.metadata import metadata_of
from ml4t_assets.run.run import Run
from ml4t_assets.study.shipped import shipped_studies
from tests.defs.ui import LABELS, UI, why_it_failed
from tests.studies import write_study

CHECKOUT = Path(ml4t_assets.__file__).parents[1]
JOBS = "{ repositoriesOrError { ... on RepositoryConnection { nodes { jobs { name description } } } } }"


def key(path):
    return dg.AssetKey(["small", *path.split("/")])


def job_descriptions(ui):
    return {
        job["name"]: job["description"] for job in ui.ask(JOBS)["repositoriesOrError"]["nodes"][0]["jobs"]
    }


def test_every_shipped_study_loads_without_its_data_and_with_nothing_turned_on(monkeypatch, tmp_path):
    monkeypatch.setenv("ML4T_DATA", str(tmp_path))
    loaded = defs()
    specs = {spec.key.to_user_string(): spec for spec in loaded.resolve_all_asset_specs()}
    assert {f"{name}/report" for name in shipped_studies()} <= specs.keys()
    assert all(spec.description for spec in specs.values())
    assert specs["etfs/gbm/leaves_31_mse_050"].group_name == "etfs_gbm"
    assert "us_equities_weekly/friday_panel" in specs
    with_gpu = {
        key.path[1] for each in loaded.assets if "gpu" in each.required_resource_keys for key in each.keys
    }
    assert {"sequence", "tabular_dl"} <= with_gpu
    assert not with_gpu & {"linear", "gbm", "features", "baseline_backtests"}
    assert {each.default_status.name for each in [*loaded.schedules, *loaded.sensors]} == {"STOPPED"}
    descriptions = {job.description: job.name for job in loaded.jobs}
    assert len(descriptions) == len(loaded.jobs)
    assert [name for text, name in descriptions.items() if "Start here" in text] == ["quickstart_study"]


def test_the_studys_groups_share_the_labels_and_a_job_so_lineage_offers_a_choice_of_labels(edit):
    nodes = edit()[1].ask("{ assetNodes { groupName isMaterializable jobNames partitionKeys } }")[
        "assetNodes"
    ]
    chosen = [node for node in nodes if node["groupName"].startswith("small") and node["isMaterializable"]]
    assert all("small_study" in node["jobNames"] for node in chosen)
    assert {tuple(node["partitionKeys"]) for node in chosen} == {(), tuple(LABELS)}


def test_results_name_their_models_in_ranked_tables_and_the_report_is_a_link(edit):
    study, ui = edit()
    for path in (["selection"], ["linear", "linear_population"], ["model_analysis"]):
        tables = [each for each in ui.shown("small", *path).values() if isinstance(each, dict)]
        rows = [json.loads(record) for table in tables for record in table["records"]]
        assert any("ols" in str(value) for row in rows for value in row.values()), path
    report = ui.shown("small", "report")
    assert report["report"] == "/reports/small.html"
    assert report["verdict"] == study.run().verdict
    query = "SELECT prediction_hash FROM prediction_sets WHERE config = 'ols' AND split = 'validation'"
    assert ui.shown("small", "linear", "ols")["hash"] in study.sql(query).to_series()


def test_figures_are_rounded_in_tables_too():
    rows = [{"model": "a", "ic": 0.0123456789, "on": date(2020, 1, 2)}, {"model": "b", "ic": None}]
    shown = metadata_of({"ic": -0.000123456, "nav": 1234567.89, "none": None, "ranked": rows})
    assert (shown["ic"], shown["nav"], shown["none"]) == (-0.0001235, 1234568, "undefined")
    assert [record.data for record in shown["ranked"].records] == [
        {"model": "a", "ic": 0.01235, "on": "2020-01-02"},
        {"model": "b", "ic": None, "on": None},
    ]


def test_every_check_passes_alone_and_writes_nothing(edit):
    study, ui = edit()
    checks, journal = ui.repository.asset_graph.asset_check_keys, study.workspace / "journal.jsonl"
    checks, before = {each for each in checks if each.asset_key.path[0] == "small"}, journal.read_bytes()
    assert {key("linear/ols"), key("folds"), key("panel")} <= {each.asset_key for each in checks}
    result = ui.run(assets=[], checks=checks)
    passed = {each.asset_check_key for each in result.get_asset_check_evaluations() if each.passed}
    assert (result.success, passed) == (True, checks)
    assert not result.get_asset_materialization_events()
    assert journal.read_bytes() == before


def test_a_check_of_what_is_not_made_says_so(edit):
    checks = {dg.AssetCheckKey(key("panel"), "unique_keys")}
    result = edit(universe={"min_history": 30})[1].run(assets=[], checks=checks)
    assert "materialize panel first" in why_it_failed(result)


def test_the_checks_can_fail(edit):
    run = Run(edit()[0].fitted())
    panel, folds = (run.resolved.assets[name] for name in ("panel", "folds"))
    first, second = run.resolved.plan.folds
    run.resolved.plan.folds[:] = [
        replace(first, settled_by=first.first),
        replace(second, last=second.last + 1),
    ]
    assert run.check(folds, LABELS[0]) == {"no_fold_reaches_the_holdout": ["fold 0", "fold 1"]}
    run.artifact(panel, LABELS[0]).grid.symbol[1] = 0
    assert run.check(panel, LABELS[0]) == {"unique_keys": ["S000 on 2015-01-02"]}


def test_a_population_without_one_of_its_members_names_it(edit):
    models = ["ols", {"name": "trees", "preset": "leaves_7_mse", "trees": 10, "checkpoint_every": 5}]
    assets = [key("gbm/trees_005"), key("gbm/gbm_population")]
    result = edit(models=models)[1].run(partitions=LABELS[:1], assets=assets)
    assert "needs gbm/trees_010" in why_it_failed(result)


def test_a_run_without_labels_asks_for_them(edit):
    assert "Choose the labels" in why_it_failed(edit()[1].run(assets=[key("panel")]))


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"backtest": {"cost_bsp": 5}}, "cost_bps"),
        ({"live": {"schedule": "nightly"}}, "five cron fields"),
        ({"live": {"timezone": "Mars/Olympus"}}, "five cron fields"),
        ({"name": "small-live"}, "collide"),
    ],
)
def test_a_faulty_study_shows_our_message_and_the_others_stay(folder, monkeypatch, fault, message):
    faulty = {"name": "other"} | fault
    ui = UI(monkeypatch, folder / "storage", folder / "study.yaml", write_study(folder / "other", **faulty))
    job = f"{faulty['name'].replace('-', '_')}_study"
    assert message in job_descriptions(ui)[job]
    assert message in why_it_failed(ui.run(job))
    assert ui.marked() == set()


def test_a_users_own_settings_are_neither_replaced_nor_read(folder):
    theirs = "run_launcher: {module: their_code, class: Launcher}"
    for place in ("dagster.yaml", "dagster/dagster.yaml"):
        (folder / "storage" / place).write_text(theirs)
    with open_instance(folder / "storage") as instance:
        assert isinstance(instance.run_launcher, dg.DefaultRunLauncher)
    assert {(folder / "storage" / each).read_text() for each in ("dagster.yaml", "dagster/dagster.yaml")} == {
        theirs
    }


def test_dagsters_own_command_shares_the_workspace_and_its_history(edit, folder):
    study, ui = edit(caveats=["Made up."])
    command = [sys.executable, "-m", "dagster", "asset", "materialize", "-f", "definitions.py"]
    command += ["--select", 'key:"small/*"', "--partition-range", "...".join(LABELS)]
    environment = os.environ | {"ML4T_STUDIES": str(folder / "study.yaml")}
    done = subprocess.run(command, cwd=CHECKOUT, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    assert "Made up." in (study.workspace / "reports" / "small.html").read_text()
    assert ui.marked() == set()
