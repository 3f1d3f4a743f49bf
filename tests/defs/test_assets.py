"""The asset graph, and Dagster's own ways of running it."""

import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import dagster as dg

import ml4t_assets
from ml4t_assets.defs.definitions import defs
from ml4t_assets.defs.instance import open_instance
from ml4t_assets.run.assets import assets_of as nodes_of
from ml4t_assets.study.shipped import shipped_studies
from tests.studies import small_study

CHECKOUT = Path(ml4t_assets.__file__).parents[1]
LABELS = ["fwd_ret_5d", "fwd_ret_21d"]


def materialize(folder, *options):
    command = [sys.executable, "-m", "dagster", "asset", "materialize", "-f", "definitions.py", *options]
    settings = {"ML4T_STUDIES": str(folder / "study.yaml"), "ML4T_WORKSPACE": str(folder / "storage")}
    return subprocess.run(command, cwd=CHECKOUT, env=os.environ | settings, capture_output=True, text=True)


def data_versions(study, key):
    with open_instance(study.workspace) as instance:
        records = instance.fetch_materializations(dg.AssetKey(key), limit=100, ascending=True).records
    return {
        record.partition_key: record.asset_materialization.tags["dagster/data_version"] for record in records
    }


def published(study):
    return dict(
        study.sql(
            "SELECT label, prediction_hash FROM prediction_sets WHERE checkpoint = 5 AND split = 'validation'"
        ).rows()
    )


def test_every_shipped_study_loads_without_its_data(monkeypatch, tmp_path):
    monkeypatch.setenv("ML4T_DATA", str(tmp_path))
    loaded = defs()
    dg.Definitions.validate_loadable(loaded)
    specs = {spec.key.to_user_string(): spec for spec in loaded.resolve_all_asset_specs()}
    assert {f"{name}/report" for name in shipped_studies()} <= specs.keys()
    assert all(spec.description and spec.code_version for spec in specs.values())
    assert specs["etfs/gbm/leaves_31_mse_050"].group_name == "etfs_gbm"
    assert specs["quickstart/panel"].partitions_def.get_partition_keys() == LABELS
    assert "us_equities_weekly/friday_panel" in specs
    with_gpu = {
        key.path[1] for each in loaded.assets if "gpu" in each.required_resource_keys for key in each.keys
    }
    assert {"sequence", "tabular_dl"} <= with_gpu
    assert not with_gpu & {"linear", "gbm", "features", "baseline_backtests"}


def test_dagsters_command_runs_a_whole_study_and_shares_its_results_with_the_shell(tmp_path):
    study = small_study(tmp_path, labels=LABELS)
    done = materialize(tmp_path, "--select", 'key:"small/*"', "--partition-range", "...".join(LABELS))
    assert done.returncode == 0, done.stderr[-3000:]
    assert data_versions(study, ["small", "gbm", "trees_005"]) == published(study)
    assert (study.workspace / "reports" / "small.html").exists()
    result = study.run()
    assert (result.fits_run, result.fits_reused) == (0, 9)
    with open_instance(study.workspace) as instance:
        assert instance.get_runs_count() == 1


def test_a_shell_run_leaves_its_versions_metadata_and_checks_in_the_history(tmp_path):
    study = small_study(tmp_path, labels=LABELS)
    result = study.run()
    assert data_versions(study, ["small", "gbm", "trees_005"]) == published(study)
    with open_instance(study.workspace) as instance:

        def metadata(*key):
            return instance.get_latest_materialization_event(dg.AssetKey(key)).asset_materialization.metadata

        assert metadata("small", "report")["report"].value == str(result.report)
        assert metadata("small", "linear", "ols")["n_rows"].value == 1440
        kind = dg.DagsterEventType.ASSET_CHECK_EVALUATION
        logs = [log for run in instance.get_runs() for log in instance.all_logs(run.run_id, of_type=kind)]
    checks = [log.dagster_event.event_specific_data for log in logs]
    assert {check.check_name for check in checks} == {
        "unique_keys",
        "no_fold_reaches_the_holdout",
        "complete",
    }
    assert len(checks) == 8
    assert all(check.passed for check in checks)


def test_a_narrowed_run_fails_its_population(tmp_path):
    study = small_study(tmp_path)
    selection = 'key:"small/gbm/trees_005" or key:"small/gbm/gbm_population"'
    done = materialize(tmp_path, "--select", selection, "--partition", "fwd_ret_5d")
    assert done.returncode != 0
    assert "lacks 1 of its 2 members, such as trees_010" in done.stderr
    assert study.sql("SELECT config, checkpoint FROM prediction_sets").rows() == [("trees", 5)]


def test_the_checks_can_fail(tmp_path):

    study = small_study(tmp_path)
    results, nodes = study.fitted(), {node.key: node for node in nodes_of(study.definition)}
    results.store_data()

    def offenders(key):
        return nodes[key].checks[0].offenders(results, nodes[key].product(results, "fwd_ret_5d"))

    assert offenders("folds") == offenders("panel") == []
    first, second = results.plan.folds
    results.plan.folds[:] = [replace(first, settled_by=first.first), replace(second, last=second.last + 1)]
    assert offenders("folds") == ["fold 0", "fold 1"]
    nodes["panel"].product(results, "fwd_ret_5d").grid.symbol[1] = 0
    assert offenders("panel") == ["S000 on 2015-01-02"]
