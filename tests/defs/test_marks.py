"""Dagster's marks equal what a run would redo, partition by partition, after each kind of edit."""

import dagster as dg
import polars as pl
import pytest

from ml4t_assets.defs.instance import condemn
from ml4t_assets.engine import code_version
from ml4t_assets.run.run import Run
from tests.defs.conftest import MODELS, PLUGIN
from tests.defs.ui import LABELS, why_it_failed
from tests.live.days import DATES, START, until
from tests.studies import SMALL

PRICES = until(START + 20)
HOLDOUT = {"holdout_prices", "holdout_predictions", "holdout_backtest"}
COSTLIER = {"backtest": SMALL["backtest"] | {"cost_bps": 25}}


def planned(study):
    return {asset.slot(label) for asset, label in Run(study.fitted()).stale()}


def keys(slots):
    return {slot.partition(":")[0] for slot in slots}


def corrected(bar):
    factor = pl.when(timestamp=DATES[bar], symbol="S000").then(1.01).otherwise(1.0)
    return PRICES.with_columns(pl.col("close") * factor)


def test_everything_is_in_sync_after_materialize_all_and_each_event_is_listed_once(edit):
    study, ui = edit()
    assert ui.marked() == planned(study) == set()
    assert ui.offered_as_unsynced() == []
    [run] = ui.instance.get_runs()
    logs = ui.instance.all_logs(run.run_id)
    made = [(each.asset_key, each.partition) for log in logs if (each := log.asset_materialization)]
    assert len(made) == len(set(made)) > 20
    assert not [log.user_message for log in logs if "mismatch" in log.user_message]


# Each edit, with some assets that it must mark and some that it must spare.
SETTINGS = {
    "costs": (COSTLIER, {"baseline_backtests", "selection", "report"}, {"linear/ols", "model_analysis"}),
    "a model": ({"models": ["ols", MODELS[1] | {"leaves": 4}]}, {"gbm/trees", "selection"}, {"linear/ols"}),
    "a model's name": ({"models": ["ols", MODELS[1] | {"name": "oak"}]}, {"report"}, {"linear/ols"}),
    "the seed": ({"seed": 7}, {"gbm/trees", "selection"}, {"linear/ols", "features"}),
    "the features": (
        {"features": ["reversal", "gap", "momentum"]},
        {"features", "linear/ols", "report"},
        set(),
    ),
    "the folds": ({"folds": SMALL["folds"] | {"train": 140}}, {"folds", "linear/ols"}, set()),
    "a label more": ({"labels": [*LABELS, "fwd_ret_3d"]}, {"panel", "selection"}, set()),
    "a label less": ({"labels": LABELS[:1]}, {"selection", "report"}, set()),
    "a portfolio rule": (
        {"backtest": SMALL["backtest"] | {"portfolios": [{"rule": "optimiser", "risk": 0.05}]}},
        {"selection"},
        {"linear/ols"},
    ),
    "the refits": ({"live": {"refit_every": 5}}, {"holdout_backtest"}, {"linear/ols", "selection"}),
    "a caveat": ({"caveats": ["Made up."]}, {"report"}, {"selection", "holdout_backtest"}),
    "the schedule": ({"live": {"schedule": "0 1 * * *"}}, set(), {"selection", "holdout_backtest"}),
}


@pytest.mark.parametrize(("changes", "marks", "spares"), SETTINGS.values(), ids=SETTINGS)
def test_a_reload_marks_what_an_edit_of_the_study_outdates(edit, changes, marks, spares):
    study, ui = edit(**changes)
    marked = ui.marked()
    assert marked == planned(study)
    found = {key.removesuffix("_005") for key in keys(marked)}
    assert marks <= found and not spares & found


@pytest.mark.parametrize(
    ("plugin", "matters"), [(f"# A remark.{PLUGIN}", False), (PLUGIN.replace(" / ", " - "), True)]
)
def test_a_plugins_code_counts_and_its_comments_do_not(edit, folder, plugin, matters):
    (folder / "mine.py").write_text(plugin)
    study, ui = edit()
    assert ui.marked() == planned(study)
    assert ("features" in planned(study)) == matters


def test_a_new_release_of_a_library_marks_what_imports_it(edit, monkeypatch):
    known = code_version.release
    monkeypatch.setattr(code_version, "release", lambda name: known(name) + "1" * (name == "lightgbm"))
    try:
        code_version.code_version.cache_clear()
        study, ui = edit()
        assert ui.marked() == planned(study)
        assert {"selection", "linear/ols"} & keys(planned(study)) == {"selection"}
    finally:
        code_version.code_version.cache_clear()


DATA = {
    "the rows' order": (PRICES.reverse(), set(), {"holdout_prices", "report"}),
    "a vendor's rescaling": (PRICES.with_columns(pl.col("open", "high", "low", "close") / 2), set(), set()),
    "a day appended": (until(START + 21), HOLDOUT | {"report"}, {"prices", "selection"}),
    "a price in the holdout": (corrected(START + 5), HOLDOUT | {"report"}, {"prices", "selection"}),
    "a price before it": (corrected(100), HOLDOUT | {"prices", "linear/ols", "selection"}, set()),
}


@pytest.mark.parametrize(("table", "marks", "spares"), DATA.values(), ids=DATA)
def test_an_observation_marks_what_a_change_of_data_outdates(edit, table, marks, spares):
    study, ui = edit(table)
    assert ui.run("small_observe_files").success
    marked = ui.marked()
    assert marked == planned(study)
    assert marks <= keys(marked) and not spares & keys(marked)


def test_a_files_name_and_format_mark_nothing(edit, folder):
    PRICES.write_csv(folder / "other.csv")
    study, ui = edit(prices="other.csv")
    assert ui.run("small_observe_files").success
    assert ui.marked() == planned(study) == set()


def test_materialize_unsynced_redoes_what_is_marked(edit):
    study, ui = edit(**COSTLIER)
    offered = ui.offered_as_unsynced()
    assert {"/".join(key.path[1:]) for key in offered} == keys(planned(study))
    assert ui.run(partitions=LABELS, assets=offered).success
    assert ui.marked() == planned(study) == set()


def test_a_run_of_one_label_names_the_other_and_leaves_only_that_marked(edit):
    study, ui = edit(**COSTLIER)
    result = ui.run(partitions=LABELS[:1], assets=ui.offered_as_unsynced())
    assert f"for the label {LABELS[1]}, which is out of date" in why_it_failed(result)
    marked = ui.marked()
    assert marked == planned(study)
    assert {slot for slot in marked if ":" in slot} == {f"baseline_backtests:{LABELS[1]}"}


def test_a_shell_run_belongs_to_the_studys_job_and_leaves_everything_in_sync(edit, folder):
    condemn(folder / "storage")
    study, ui = edit(caveats=["Made up."])
    assert ui.instance.get_runs() == []
    assert study.run().fits_run == 0
    assert {run.job_name for run in ui.instance.get_runs()} == {"small_study"}
    assert ui.marked() == set()
    assert ui.instance.get_latest_materialization_event(dg.AssetKey(["small", "prices"]))
