"""Whatever a plugin reads is in its version."""

import os
import shutil
import sys
import textwrap

import numpy as np
import pytest

from ml4t_assets.errors import FitError
from ml4t_assets.study.plugin_files import load_plugins
from tests.studies import small_study

HEAD = """
import json, os, runpy, sys
from pathlib import Path
import numpy as np
import polars as pl
from ml4t_assets import estimator, feature
HERE = Path(__file__).parent
"""
MODEL = """
class Shrunk:
    def __init__(self, alpha=None):
        self.alpha = alpha

    def fit(self, X, y):
        alpha = {in_fit}
        self.coef_ = np.linalg.solve(X.T @ X + 1e3 * float(alpha) * np.eye(X.shape[1]), X.T @ y)
        with open(HERE / "fits.log", "a") as log:
            log.write("fitted")

    def predict(self, X):
        return X @ self.coef_

@estimator
def shrunk(source="none"):
    return Shrunk({in_function})
"""
ELSEWHERE = "sys.path.insert(0, str(HERE.parent / 'kit'))\n"
READS = {
    "a helper elsewhere": (ELSEWHERE + "from own_sizes import ALPHA", "ALPHA", "self.alpha"),
    "a helper imported in fit": (
        ELSEWHERE + "def late():\n import own_sizes\n return own_sizes.ALPHA",
        "",
        "late()",
    ),
    "a script that is run": (
        "RAN = runpy.run_path(str(HERE.parent / 'kit/own_sizes.py'))",
        "",
        "RAN['ALPHA']",
    ),
    "JSON on loading": ("ALPHA = json.loads((HERE / 'alpha.json').read_text())", "", "ALPHA"),
    "JSON in the function": ("", "json.load(open(HERE / ('al' + 'pha.js' + 'on')))", "self.alpha"),
    "JSON in fit": ("", "", "json.loads((HERE / 'alpha.json').read_text())"),
    "a constant's file in fit": ("FILE = HERE / 'alpha.json'", "", "np.loadtxt(FILE)"),
    "a file that polars opens": ("", "pl.read_csv(HERE / ('alpha.c' + 'sv')).item()", "self.alpha"),
    "polars in fit": ("NAME = 'alpha'", "", "pl.read_csv(HERE / f'{NAME}.csv').item()"),
    "a variable on loading": ("ALPHA = os.environ['OWN_' + 'ALPHA']", "", "ALPHA"),
    "a variable in the function": ("", "os.getenv('OWN_ALPHA', 1)", "self.alpha"),
    "a variable in fit": ("NAME = 'ALPHA'", "", "os.environ.get(f'OWN_{NAME}')"),
}


@pytest.fixture
def set_alpha(tmp_path, monkeypatch):
    monkeypatch.setattr("sys.path", list(sys.path))
    monkeypatch.setattr("sys.dont_write_bytecode", False)

    def set_alpha(alpha):
        texts = {"kit/own_sizes.py": "ALPHA = ", "study/alpha.json": "", "study/alpha.csv": "alpha\n"}
        for name, start in texts.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_text(f"{start}{alpha}")
            os.utime(tmp_path / name, (1e9, 1e9))
        monkeypatch.setenv("OWN_ALPHA", str(alpha))

    set_alpha(1)
    return set_alpha


def write_plugin(folder, top, in_function, in_fit):
    (folder / "own.py").write_text(HEAD + top + MODEL.format(in_function=in_function, in_fit=in_fit))
    return folder / "own.py"


@pytest.mark.parametrize("how", READS)
def test_the_version_follows_what_is_read_and_nothing_else(how, tmp_path, set_alpha, monkeypatch):
    plugin = write_plugin(tmp_path / "study", *READS[how])

    def loaded():
        (code,) = load_plugins(plugin)
        model = code.plugin()
        model.fit(np.ones((1, 1)), [1.0])
        return code.version, round(1 / model.coef_[0])

    first = loaded()
    monkeypatch.setenv("OTHER", "1")
    (tmp_path / "study" / "notes.txt").write_text("Not read.")
    assert loaded() == first
    set_alpha(2)
    second = loaded()
    assert (first[1], second[1]) == (1001, 2001) and second[0] != first[0]
    set_alpha(1)
    assert loaded() == first


def test_a_moved_folder_keeps_its_version(tmp_path, set_alpha):
    plugin = write_plugin(tmp_path / "study", *READS["a constant's file in fit"])
    moved = shutil.copytree(plugin.parent, tmp_path / "moved") / "own.py"
    assert next(load_plugins(plugin)).version == next(load_plugins(moved)).version


def test_a_feature_follows_its_file(tmp_path, set_alpha):
    source = """
        @feature
        def move():
            return pl.col("close").pct_change(pl.read_csv(HERE / "".join(["alpha", ".", "csv"])).item())
    """
    (plugin := tmp_path / "study" / "own.py").write_text(HEAD + textwrap.dedent(source))
    before = next(load_plugins(plugin)).version
    set_alpha(2)
    assert next(load_plugins(plugin)).version != before


def test_a_used_workspace_gives_what_a_fresh_one_gives(tmp_path, set_alpha):
    write_plugin(tmp_path / "study", "", "source", "json.loads(Path(self.alpha).read_text())")
    model = {"preset": "shrunk", "source": str(tmp_path / "study" / "alpha.json")}

    def forecasts():
        study = small_study(tmp_path / "study", models=[model], plugins="own.py")
        fits = study.run(until="predictions").fits_run
        query = (
            "SELECT prediction FROM predictions JOIN prediction_sets USING (prediction_hash) WHERE current"
        )
        return fits, study.sql(query)["prediction"].sort().to_list()

    _, first = forecasts()
    assert forecasts() == (0, first)
    set_alpha(9)
    _, used = forecasts()
    shutil.rmtree(tmp_path / "study" / "storage")
    assert forecasts()[1] == used != first


def test_a_read_that_no_version_could_cover_is_refused(tmp_path, set_alpha):
    write_plugin(tmp_path / "study", "", "", "open(HERE / 'nosj.ahpla'[::-1]).read()")
    with pytest.raises(FitError, match=r"reads .*alpha\.json under a name that it works out"):
        small_study(tmp_path / "study", models=["shrunk"], plugins="own.py").run(until="predictions")
