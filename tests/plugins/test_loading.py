import os
import sys

import numpy as np
import polars as pl
import pytest

from ml4t_assets.errors import InputError, MissingDataError
from ml4t_assets.features.expressions import Expression, expression_features
from ml4t_assets.study.plugin_files import load_plugins
from tests.markets import random_market
from tests.studies import small_study

SOURCE = '''
import polars as pl
from ml4t_assets import estimator, feature

WINDOW = 10
LIMITS = {"alpha": 1}

def ratio(bars):
    return pl.col("close") / pl.col("close").shift(bars)

class Model:
    depth = 3

@feature
def slow():
    """Ten bars."""
    return ratio(WINDOW)

@feature
def slower():
    return slow().shift(1)

@estimator
def model(alpha=1.0):
    return Model()  # unfitted
'''


def versions(folder, source):
    (folder / "own.py").write_text(source)
    return {code.name: code.version for code in load_plugins(folder / "own.py")}


@pytest.mark.parametrize(
    ("old", "new", "changed"),
    [
        ("# unfitted", "# not yet fitted\n\n", ""),
        ("Ten bars.", "Two weeks.", ""),
        ("WINDOW = 10", "WINDOW = 11", "slow slower"),
        ("shift(bars)", "shift(bars + 1)", "slow slower"),
        ("slow().shift(1)", "slow().shift(2)", "slower"),
        ("depth = 3", "depth = 4", "model"),
        ("alpha=1.0", "alpha=2.0", "model"),
        ("# unfitted", "\nimport math\n@estimator\ndef added():\n    return math.pi", ""),
        ("# unfitted", "\nWINDOW += 1", "slow slower model"),
        ("# unfitted", "\nModel.depth = 5", "slow slower model"),
        ("# unfitted", "\n_ = LIMITS.update(alpha=2)", "slow slower model"),
    ],
)
def test_an_edit_changes_the_version_of_what_can_reach_it(tmp_path, old, new, changed):
    before, after = versions(tmp_path, SOURCE), versions(tmp_path, SOURCE.replace(old, new))
    assert [name for name in before if before[name] != after[name]] == changed.split()


def test_code_that_looks_names_up_depends_on_the_whole_file(tmp_path):
    source = SOURCE.replace("ratio(WINDOW)", "ratio(globals()['WIN' + 'DOW'])")
    assert versions(tmp_path, source)["slow"] != versions(tmp_path, source.replace("= 10", "= 11"))["slow"]


def test_an_imported_file_counts_even_if_its_size_and_time_stay(tmp_path, monkeypatch):
    monkeypatch.setattr("sys.path", list(sys.path))
    monkeypatch.setattr("sys.dont_write_bytecode", False)
    (tmp_path / "own_kit").mkdir()
    (tmp_path / "own_kit" / "__init__.py").write_text("from .sizes import BARS")
    (tmp_path / "own.py").write_text(
        "from ml4t_assets import feature\n@feature\ndef late():\n    import own_kit\n    return own_kit.BARS"
    )
    found = {}
    for bars in (10, 20):
        (tmp_path / "own_kit" / "sizes.py").write_text(f"BARS = {bars}")
        os.utime(tmp_path / "own_kit" / "sizes.py", (1e9, 1e9))
        (code,) = load_plugins(tmp_path / "own.py")
        found[code.version] = code.plugin()
    assert list(found.values()) == [10, 20]


@pytest.mark.parametrize(
    ("added", "changes", "message"),
    [
        ("1 / 0", {}, "line 26, failed: ZeroDivisionError"),
        ("def (", {}, "SyntaxError.*line 26"),
        ("raise SystemExit", {}, "failed: SystemExit"),
        ("del slow, slower, model", {}, "declares nothing"),
        ("ols = model", {}, "name of a built-in model"),
        ("", {"models": [{"preset": "model", "alhpa": 1}]}, "Did you mean 'alpha'"),
        ("deep = estimator(lambda depth: 0)", {"models": ["deep"]}, "missing a required argument: 'depth'"),
        ("deep = estimator(lambda target=1: 0)", {"models": ["deep"]}, "argument 'target'"),
        (
            "bad = feature(lambda: pl.col('midpoint'))",
            {"features": ["bad"]},
            "'bad' failed.*midpoint.*close, raw_close",
        ),
        ("bad = feature(lambda: None)", {"features": ["bad"]}, "it returned NoneType"),
        ("peek = feature(lambda: ratio(-1))", {}, "'peek' looks ahead"),
        ("close = slow", {"features": ["close"]}, "name of a price column"),
        ("ret_1 = slow", {"features": ["reversal", "ret_1"]}, "Two features are called 'ret_1'"),
    ],
)
def test_a_faulty_plugin_is_named_before_anything_is_stored(tmp_path, added, changes, message):
    (tmp_path / "own.py").write_text(SOURCE + added)
    with pytest.raises(InputError, match=message):
        small_study(tmp_path, plugins=["own.py"], **changes).run()
    assert not (tmp_path / "storage").exists()


def test_two_files_may_not_define_one_name(tmp_path):
    for name in ("own.py", "other.py"):
        (tmp_path / name).write_text(SOURCE)
    with pytest.raises(InputError, match="both define 'slow'"):
        small_study(tmp_path, plugins=["own.py", "other.py"])


def test_a_missing_plugin_is_a_missing_file(tmp_path):
    with pytest.raises(MissingDataError, match=r"own\.py"):
        small_study(tmp_path, plugins=["own.py"])


def test_expressions_count_calendar_bars_and_rank_only_eligible_names():
    market = random_market(n_dates=60, ragged=True)
    eligible = market.close > 60
    expressions = [
        Expression("ratio", lambda: pl.col("close") / pl.col("close").shift(3)),
        Expression("place", lambda: pl.col("ratio").rank(), "timestamp"),
        Expression("endless", lambda: pl.col("close") / 0),
    ]
    found = dict(expression_features(expressions, market, eligible))
    np.testing.assert_array_equal(found["ratio"][3:], market.close[3:] / market.close[:-3])
    ranked = np.where(eligible, found["ratio"], np.nan)
    places = np.where(np.isnan(ranked), np.nan, ranked.argsort(axis=1).argsort(axis=1) + 1)
    np.testing.assert_array_equal(found["place"], places)
    assert np.isnan(found["endless"]).all()
