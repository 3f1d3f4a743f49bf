"""Other machines and other users: spawned processes, a team's group, an unknown uid, a card that cannot be used."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pytest

import ml4t_assets
from benchmarks.forked import outcome
from ml4t_assets.errors import FitError
from ml4t_assets.stages.forecast import processes, trainer
from ml4t_resources import gpu
from tests.robustness.trouble import FITS, fitters, load, order
from tests.studies import small_study, write_study

TEAM = 54321
needs_root = pytest.mark.skipif(
    not (shutil.which("setpriv") and os.geteuid() == 0),
    reason="needs root and setpriv, to run as other users",
)


def test_fits_in_spawned_processes_give_the_same_results(fresh, expected, monkeypatch):
    monkeypatch.setattr(trainer, "cores", lambda: 3)
    monkeypatch.setattr(trainer, "SECONDS_BEFORE_PROCESSES", 0)
    order(fresh, 1, "dawdle")
    assert load(fresh).run().fits_run == FITS
    assert outcome(fresh / "storage") == expected
    assert len(set(fitters(fresh))) > 1


def test_one_core_gives_the_same_results(fresh, expected, monkeypatch):
    monkeypatch.setattr(trainer, "cores", lambda: 1)
    load(fresh).run()
    assert outcome(fresh / "storage") == expected


def test_where_torch_and_lightgbm_clash_they_never_share_a_process(tmp_path):
    network = {"preset": "tabm_s", "epochs": 1, "checkpoint_every": 1}
    blend = {"name": "both", "ensemble": ["tabm_s", "leaves_7_mse"]}
    path = write_study(
        tmp_path, models=[network, {"preset": "leaves_7_mse", "trees": 5}, blend], device="cpu"
    )
    script = f"""
import sys
from ml4t_assets import Study
from ml4t_assets.stages.forecast import processes
processes.LIBRARIES_CLASH = True
study = Study.load({str(path)!r}, workspace={str(tmp_path / "storage")!r})
print(study.run().fits_run >= 5, "torch" in sys.modules, "lightgbm" in sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=False)
    assert done.stdout.split() == ["True", "False", "True"], done.stderr


def test_a_process_that_dies_fails_its_fit(tmp_path):
    [config] = small_study(tmp_path, models=["ols"]).definition.configs
    with processes.ModelProcess() as process, pytest.raises(FitError, match="its process died"):
        process.run(config, lambda: os._exit(1))


def test_a_missing_openmp_library_is_named(tmp_path, monkeypatch):
    def import_module(name):
        raise OSError("dlopen(lib_lightgbm.dylib): Library not loaded: @rpath/libomp.dylib")

    monkeypatch.setattr("ml4t_assets.models.kind.import_module", import_module)
    with pytest.raises(FitError, match="brew install libomp"):
        small_study(tmp_path, models=["leaves_7_mse"]).run()


def test_a_card_that_torch_has_no_code_for_is_not_used_and_a_used_one_is_freed(tmp_path, monkeypatch):
    def ones(*shape, device):
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device")

    freed = []
    cuda = SimpleNamespace(is_available=lambda: True, empty_cache=lambda: freed.append(True))
    monkeypatch.setitem(
        sys.modules, "torch", SimpleNamespace(cuda=cuda, ones=ones, OutOfMemoryError=MemoryError)
    )
    monkeypatch.setattr(gpu.metadata, "version", lambda name: "2.9.0")
    assert gpu.Gpu().resolve("auto") == "cpu"
    freed.clear()
    with gpu.Gpu(tmp_path).hold("cuda"):
        assert not freed
        assert [path.stat().st_mode & 0o777 for path in tmp_path.iterdir()] == [0o666]
    assert freed


@pytest.fixture
def team_folder():
    """Outside pytest's own folder, which is private."""
    with tempfile.TemporaryDirectory() as name:
        os.chown(name, 0, TEAM)
        Path(name).chmod(0o2775)
        write_study(Path(name), models=["ols"])
        yield Path(name)


def as_user(uid, folder, *arguments, group=TEAM):
    """A uid with no account and no home, which cannot write to the install. It may read, since Python may be root's."""
    ids = [f"--reuid={uid}", f"--regid={uid}", f"--groups={group}"]
    reading = ["--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"]
    command = ["setpriv", *ids, *reading, sys.executable, "-m", "ml4t_assets", *arguments]
    environment = {"PATH": os.environ["PATH"], "PYTHONPATH": str(Path(ml4t_assets.__file__).parents[1])}
    environment |= {"TMPDIR": str(folder)}
    return subprocess.run(
        command, cwd=folder, env=environment, umask=0o002, capture_output=True, text=True, check=False
    )


@needs_root
def test_a_second_member_of_the_group_carries_on_the_first_ones_work(team_folder):
    first = as_user(54001, team_folder, "run", "study.yaml", "--until", "predictions")
    assert first.returncode == 0, first.stderr
    kept = [path for path in (team_folder / "storage").rglob("*") if path.is_file()]
    assert [path.name for path in kept if path.stat().st_mode & 0o060 != 0o060] == []
    second = as_user(
        54002, team_folder, "run", "study.yaml", "--until", "predictions", "--set", "models=[ols, zero]"
    )
    assert "2 fits run and 2 reused" in second.stdout and "Dagster" not in second.stderr, second.stderr

    query = "SELECT count(*) FROM prediction_sets"
    assert as_user(54003, team_folder, "sql", query, "--csv", group=1).stdout.split()[-1] == "2"
    outsider = as_user(54003, team_folder, "run", "study.yaml", group=1)
    assert outsider.returncode == 2 and "cannot be written" in outsider.stderr, outsider.stderr


@pytest.mark.parametrize(
    ("own", "expected"), [({}, ("PASSIVE", "3000")), ({"OMP_WAIT_POLICY": "ACTIVE"}, ("ACTIVE", None))]
)
def test_threads_spin_briefly_unless_the_user_chose_how_they_wait(own, expected, monkeypatch):
    monkeypatch.setattr(os, "environ", dict(own))
    ml4t_assets.environment.prepare()
    assert (os.environ["OMP_WAIT_POLICY"], os.environ.get("GOMP_SPINCOUNT")) == expected
