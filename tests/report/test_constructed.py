import re
from datetime import date

import numpy as np
import pytest

from ml4t_assets import Study

MENU = ["zero", "ridge_tuned", {"name": "blind", "preset": "ridge_tuned", "exclude": "signal_*"}]


@pytest.fixture(scope="module")
def flip(tmp_path_factory):
    study = Study.load(
        "constructed_flip", workspace=tmp_path_factory.mktemp("flip"), overrides={"models": MENU}
    )
    return study, study.run()


def fold_ic(study):
    query = f"SELECT fold_ic FROM prediction_sets WHERE config = 'ridge_tuned' AND study = '{study.definition.name}'"
    return study.sql(query)["fold_ic"].item().to_numpy()


@pytest.mark.parametrize("name", ["constructed", "constructed_flip"])
def test_the_folds_are_as_published(name, tmp_path):
    outline = Study.load(name, workspace=tmp_path).fitted().plan
    folds = outline.spans["fwd_ret_5d"]["daily"][:-1]
    assert (len(folds), folds[0].val_start, len(outline.feature_names)) == (16, date(2016, 12, 8), 46)
    assert {fold.purged_rows for fold in folds} == {200}
    assert sum(fold.val_rows for fold in folds) == 1008 * 40
    assert sum(fold.scored_rows for fold in folds) == 1002 * 40
    assert outline.holdout is None


def test_the_flip_shows_in_the_later_folds(flip):
    study = Study.load("constructed", workspace=flip[0].workspace, overrides={"models": ["ridge_tuned"]})
    study.run(until="predictions")
    steady, flipped = fold_ic(study), fold_ic(flip[0])
    np.testing.assert_array_equal(steady[:9], flipped[:9])
    assert flipped[10:].mean() < 0 < flipped[:10].mean()
    assert flipped[10:].mean() < steady[10:].mean() - 0.01


def test_a_baseline_holds_nothing(flip):
    query = (
        "SELECT turnover, sharpe, ic_daily_mean FROM backtests JOIN prediction_sets USING (prediction_hash)"
    )
    assert flip[0].sql(f"{query} WHERE config = 'zero'").rows() == [(0, None, None)]


def test_every_table_chart_and_row_says_constructed(flip):
    study, result = flip
    html = result.report.read_text(encoding="utf-8")
    captions = re.findall(r"<figcaption>.*?</figcaption>", html)
    assert len(captions) == html.count("<table") + html.count('<div class="chart"')
    assert all("CONSTRUCTED" in caption for caption in captions)
    for title in (
        "Settings chosen in each fold",
        "Feature ablation",
        "Paired comparisons",
        "Gross and net NAV",
    ):
        assert any(title in caption for caption in captions)
    for table in ("folds", "prediction_sets", "backtests", "selections"):
        assert study.sql(f"SELECT DISTINCT data_class FROM {table}").rows() == [("CONSTRUCTED",)]
