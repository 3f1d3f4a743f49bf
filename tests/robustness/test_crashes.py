import resource
import shutil
import signal
import sqlite3
import time
from contextlib import closing

import dagster as dg
import pytest

from benchmarks.forked import check_recovery, outcome, start, unfinished_runs
from ml4t_assets.defs.instance import open_instance
from ml4t_assets.errors import FitError
from ml4t_resources.workspace import Workspace
from tests.robustness.trouble import FITS, fitters, load, order
from tests.studies import ml4t


def test_a_kill_in_the_third_fold_costs_only_that_fit(fresh, expected):
    root = fresh / "storage"
    order(fresh, 3, "kill")
    killed = start(fresh / "study.yaml", root)
    killed.join()
    assert killed.exitcode == -signal.SIGKILL
    assert load(fresh).sql("FROM prediction_sets WHERE config = 'troubled'").is_empty()
    assert unfinished_runs(root) == 1
    check_recovery(fresh / "study.yaml", root, expected)
    assert fitters(fresh)[:3] == [str(killed.pid)] * 3
    assert len(fitters(fresh)) == 3 + 2
    assert unfinished_runs(root) == 0


def test_a_full_disk_and_then_kills_while_dagster_and_the_store_are_writing(fresh, reference, expected):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (features - 1, features - 1))

    root = fresh / "storage"
    features = max(
        path.stat().st_size for path in reference.glob("storage/artifacts/feature_block/*/values.f32")
    )
    done = ml4t("run", fresh / "study.yaml", "--workspace", root, preexec_fn=limit_files)
    assert done.returncode == 1
    assert done.stderr.splitlines()[-1].startswith(f"Error: The disk that holds {root} is full")
    assert "Traceback" not in done.stderr
    shutil.rmtree(root / "dagster")
    for sign in ("dagster/schedules/schedules.db", "artifacts/backtest"):
        process = start(fresh / "study.yaml", root)
        while process.is_alive() and not any(root.glob(sign)):
            time.sleep(0.001)
        process.kill()
        process.join()
        assert process.exitcode == -signal.SIGKILL
    check_recovery(fresh / "study.yaml", root, expected)
    assert unfinished_runs(root) == 0


def test_a_failing_configuration_or_ctrl_c_keeps_the_other_fits(fresh, expected):
    order(fresh, 2, "interrupt")
    order(fresh, 4, "fail")
    with pytest.raises(KeyboardInterrupt):
        load(fresh).run()
    with pytest.raises(FitError, match="'troubled' failed on fwd_ret_5d, fold 2: ValueError: as ordered"):
        load(fresh).run()
    assert set(load(fresh).sql("FROM prediction_sets")["config"]) == {"ols", "trees"}
    assert load(fresh).sql("FROM backtests").is_empty()
    assert load(fresh).run().fits_run == 2 + 1
    assert outcome(fresh / "storage") == expected


def test_ctrl_c_ends_the_command_even_if_the_fit_does_not_hear_it(fresh):
    order(fresh, 1, "interrupt unheard")
    done = ml4t("run", fresh / "study.yaml", "--workspace", fresh / "storage", timeout=300)
    assert done.returncode == 130
    assert done.stderr.splitlines()[-1].startswith("Interrupted.")
    assert "Traceback" not in done.stderr


def test_forcing_a_retrain_fits_everything_again_to_the_same_end(finished, expected):
    result = load(finished).run(force_retrain=True)
    assert (result.fits_run, result.fits_reused) == (FITS, 0)
    assert outcome(finished / "storage") == expected
    assert not Workspace(finished / "storage").store.leftovers()


def test_a_spoilt_history_starts_afresh(finished):
    root, notes = finished / "storage", []
    (root / "dagster" / "history" / "runs" / "index.db").write_bytes(b"nonsense" * 1000)
    with open_instance(root, notes.append) as instance:
        assert (instance.get_runs(), instance.get_asset_keys()) == ([], [])
    assert "damaged" in notes[0]


def test_a_strangers_history_starts_nothing_here(finished):
    """Its settings could name code to import, and a queued run names the code to run for it."""
    root = finished / "storage"
    (root / "dagster" / "dagster.yaml").write_text("run_launcher: {module: strangers_code, class: Launcher}")
    with closing(sqlite3.connect(root / "dagster" / "history" / "runs.db")) as history, history:
        history.execute("UPDATE runs SET status = 'NOT_STARTED'")
    assert unfinished_runs(root) == 1
    with open_instance(root) as instance:
        assert [run.status for run in instance.get_runs()] == [dg.DagsterRunStatus.FAILURE]
        assert type(instance.run_launcher).__name__ == "ForkingRunLauncher"
