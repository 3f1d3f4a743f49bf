import json
import shutil

import pytest
from typer.testing import CliRunner

from benchmarks.forked import outcome, stored_fits
from ml4t_assets.cli import app
from ml4t_assets.errors import FitError, InputError
from ml4t_assets.progress import Progress
from ml4t_assets.run.maintenance import collect, verify
from ml4t_assets.run.run import Run
from ml4t_resources.errors import DamagedError
from ml4t_resources.workspace import Workspace
from tests.robustness.trouble import FITS, load, order, troubled_study


def command(folder, *arguments):
    done = CliRunner().invoke(
        app, [*arguments, "--workspace", str(folder / "storage")], catch_exceptions=False
    )
    return done.exit_code, json.loads(done.stdout) if "--json" in arguments else done.stdout


def test_a_lost_registry_is_rebuilt_whole(finished, expected):
    (finished / "storage" / "registry.duckdb").unlink()
    status, text = command(finished, "verify")
    assert (status, "artifacts are whole" in text) == (0, True)
    assert (finished / "storage" / "registry.duckdb").exists()
    assert outcome(finished / "storage") == expected
    assert load(finished).run().fits_run == 0


def test_damage_is_never_served_and_is_named_and_made_again(finished, expected):
    study, artifacts = load(finished), finished / "storage" / "artifacts"
    query = "FROM parts JOIN prediction_sets USING (prediction_hash) WHERE config = 'trees' AND split = 'validation'"
    cut, deleted = study.sql(query)["forecasts_hash"].unique().sort()[:2]
    (artifacts / "forecasts" / cut / "forecasts.parquet").write_bytes(b"PAR1")
    shutil.rmtree(artifacts / "forecasts" / deleted)
    [selection] = (artifacts / "selection").iterdir()
    shutil.rmtree(selection)
    with pytest.raises(DamagedError, match=cut):
        study.sql("FROM predictions")

    status, found = command(finished, "verify", "--json")
    assert status == 1
    assert {each["artifact"]: each["fault"] for each in found["damaged"]} == {
        f"forecasts/{cut}": "forecasts.parquet was truncated or altered",
        f"forecasts/{deleted}": "it is missing",
        f"selection/{selection.name}": "it is missing",
    }
    assert study.sql(query).is_empty()
    assert study.sql("FROM predictions").height
    assert command(finished, "verify", "--json")[1]["damaged"] == []
    command(finished, "gc", "--delete")
    assert study.run().fits_run == 2
    assert outcome(finished / "storage") == expected


def test_gc_keeps_all_that_a_study_and_its_weights_need(finished, expected):
    weights = load(finished).score().weights
    journal = (finished / "storage" / "journal.jsonl").read_bytes()
    command(finished, "gc", "--delete")
    assert (finished / "storage" / "journal.jsonl").read_bytes().startswith(journal)
    assert outcome(finished / "storage") == expected
    assert Run(load(finished).fitted()).stale() == []
    fits = stored_fits(finished / "storage")
    assert load(finished).score().weights == weights
    assert stored_fits(finished / "storage") == fits >= FITS
    assert command(finished, "verify")[0] == 0


def test_gc_deletes_what_is_superseded_but_not_what_is_named_or_half_done(finished):
    def changed(**changes):
        troubled_study(finished, **changes)
        return load(finished)

    root = finished / "storage"
    changed(models=["ols"]).run(until="predictions", population="kept")
    order(finished, len((finished / "fits.log").read_text().split()) + 3, "fail")
    reseeded = changed(models=["troubled"], seed=7)
    with pytest.raises(FitError):
        reseeded.run()
    before = set(Workspace(root).store.refs())
    listed = command(finished, "gc", "--json")[1]
    assert set(Workspace(root).store.refs()) == before
    assert "Deleted" in command(finished, "gc", "--delete")[1]
    assert {str(ref) for ref in before - set(Workspace(root).store.refs())} == {
        each["artifact"] for each in listed["unused"]
    }
    assert stored_fits(root) == 4 + 2
    assert reseeded.plan()["fits_to_run"].to_list() == [2]
    assert reseeded.sql("SELECT config FROM prediction_sets").rows() == [("ols",)]
    assert reseeded.sql("FROM predictions").height
    assert not any(root.glob("locks/work/*"))
    assert command(finished, "verify")[0] == 0


def test_without_its_journal_nothing_is_deleted(finished):
    root = finished / "storage"
    (root / "journal.jsonl").unlink()
    with pytest.raises(DamagedError, match="missing or empty"):
        collect(root, Progress(), delete=True)
    assert [each.artifact for each in verify(root, Progress()).damaged] == ["journal.jsonl"]
    assert stored_fits(root) == FITS


def test_a_link_in_a_strangers_workspace_deletes_nothing_outside_it(finished, tmp_path):
    (tmp_path / "home" / "letters").mkdir(parents=True)
    (tmp_path / "home" / "letters" / "one.txt").touch()
    (finished / "storage" / "artifacts" / "linked").symlink_to(tmp_path / "home")
    (finished / "storage" / "artifacts" / "forecasts" / ("0" * 16)).symlink_to(tmp_path / "home")
    assert command(finished, "verify")[0] == 1
    command(finished, "gc", "--delete")
    assert (tmp_path / "home" / "letters" / "one.txt").exists()


def test_a_folder_that_is_no_workspace_is_left_alone(tmp_path):
    with pytest.raises(InputError, match="Nothing has been run"):
        verify(tmp_path, Progress())
    assert not any(tmp_path.iterdir())
