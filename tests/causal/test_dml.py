from dataclasses import replace

import numpy as np
import pytest
import statsmodels.api as sm
from pydantic import ValidationError
from sklearn.ensemble import HistGradientBoostingRegressor

from benchmarks.dml_calibration import confounded_panel
from ml4t_assets import parallel
from ml4t_assets.causal.boosting import Booster
from ml4t_assets.causal.dml import estimate_effect, walk_forward_splits
from ml4t_assets.causal.score_test import ScoreTest
from ml4t_assets.causal.settings import CausalSettings
from ml4t_assets.causal.slope import panel_slope
from ml4t_assets.errors import InputError
from ml4t_assets.evaluation.cosine import degrees_of_freedom
from ml4t_assets.evaluation.hac import hac_mean


@pytest.fixture(scope="module")
def panel():
    return confounded_panel(0, dates=600, names=10, horizon=5, effect=0.3)


def sklearn_residuals(features, target, train, test):
    learner = HistGradientBoostingRegressor(max_iter=50, max_depth=3, early_stopping=False)
    return target[test] - learner.fit(features[train], target[train]).predict(features[test])


@pytest.mark.parametrize("rows", [30, 70, 3000])
def test_the_booster_agrees_with_sklearn(rows):
    random = np.random.default_rng(rows)
    features = np.column_stack([random.normal(size=4000), random.integers(5, size=4000), np.ones(4000)])
    target = np.sin(2 * features[:, 0]) * features[:, 1] + random.normal(size=4000)
    train, test = np.arange(rows), np.arange(4000)
    ours = Booster(features, train, test).residuals(target)
    gap = np.abs(ours - sklearn_residuals(features, target, train, test))
    assert gap[train].max() < 1e-6
    # Where two cuts part the training rows alike, a new row between them may go either way.
    assert gap.mean() < 1e-3


def test_agrees_with_sklearn_and_statsmodels(panel):
    splits = [
        (np.flatnonzero(panel.step <= first - 7), np.flatnonzero(panel.step // 100 == first // 100))
        for first in range(100, 600, 100)
    ]
    y, x = (
        np.concatenate([sklearn_residuals(panel.confounders, target, *split) for split in splits])
        for target in (panel.outcome, panel.treatment)
    )
    ours, scored = panel.estimate(placebos=0), panel.step >= 100
    assert (ours.n_obs, ours.n_days, ours.lags) == (5000, 500, 30)
    assert ours.effect == pytest.approx(sm.OLS(y, sm.add_constant(x)).fit().params[1], rel=1e-3)
    assert ours.se_hac == pytest.approx(panel_slope(y, x, panel.step[scored], 30).se, rel=1e-3)
    assert ours.naive_slope == pytest.approx(np.polyfit(panel.treatment[scored], panel.outcome[scored], 1)[0])


def test_the_error_is_driscoll_kraay_where_no_window_has_leverage():
    random = np.random.default_rng(0)
    step, x = np.repeat(np.arange(500), 4), np.tile([-2.0, -1, 1, 2], 500)
    y = x * np.convolve(random.normal(size=504), np.ones(5), "valid")[step] + random.normal(size=2000)
    options = {"time": step, "maxlags": 30, "use_correction": False}
    fit = sm.OLS(y, sm.add_constant(x)).fit(cov_type="hac-groupsum", cov_kwds=options)
    ours, b = panel_slope(y, x, step, lags=30), 31 / 500
    assert ours.se == pytest.approx(fit.bse[1] / np.sqrt(1 - b + b**2 / 3))


def test_the_interval_holds_the_effects_whose_scores_have_a_mean_of_zero():
    random = np.random.default_rng(2)
    step, (x, noise) = np.repeat(np.arange(400), 5), random.normal(size=(2, 2000))
    x -= x.mean()
    test = ScoreTest(0.1 * x + noise, x, step, degrees_of_freedom(np.arange(400), 1))

    def p_of(effect):
        return hac_mean(np.bincount(step, x * ((0.1 - effect) * x + noise)), np.arange(400), 1).p

    assert [p_of(effect) for effect in (0, *test.interval())] == pytest.approx([test.p, 0.05, 0.05])


def test_a_treatment_that_varies_in_one_short_stretch_has_no_interval():
    x, y = np.random.default_rng(3).normal(size=(2, 400))
    assert np.isnan(ScoreTest(y, x * (np.arange(400) < 10), np.arange(400), 4).interval()).all()


def test_a_slow_treatment_has_few_degrees_of_freedom():
    slow, fast = (confounded_panel(0, 1000, 4, 1, memory=memory).estimate(0) for memory in (0.98, 0.0))
    assert (slow.freedom, fast.freedom) == (4, 35)


def test_the_error_agrees_with_refitting_without_each_window():
    random = np.random.default_rng(1)
    step = np.sort(random.integers(80, size=150))
    x, y = random.normal(size=(2, 150)).cumsum(axis=1)
    slope, b = np.polyfit(x, y, 1)[0], 8 / len(set(step))
    kept = [(step < first) | (step >= first + 8) for first in range(-8, 81)]
    scores = np.array([(slope - np.polyfit(x[rows], y[rows], 1)[0]) * rows.mean() for rows in kept])
    assert panel_slope(y, x, step, lags=7).se == pytest.approx(
        np.sqrt(scores @ scores / 8 / (1 - b + b**2 / 3))
    )


def test_recovers_a_planted_effect_whose_sign_the_naive_slope_gets_wrong():
    result = confounded_panel(1, dates=1500, names=30, horizon=1, effect=-0.05).estimate(placebos=19)
    assert result.low < -0.05 < result.high < 0 < result.naive_slope
    assert result.p_placebo == 1 / 20


def test_overlapping_labels_seldom_make_a_null_significant():
    # With h - 1 lags and normal critical values, 15% or more of these are rejected.
    results = [confounded_panel(seed, 700, 4, horizon=21).estimate(placebos=0) for seed in range(300)]
    assert 0.02 < np.mean([result.p_hac < 0.05 for result in results]) < 0.09


def test_no_fit_learns_from_a_label_that_has_not_cleared(panel):
    clear_step = panel.step + np.random.default_rng(0).integers(1, 30, len(panel.step))
    for train, test in walk_forward_splits(panel.step, clear_step, 5):
        np.testing.assert_array_equal(train, np.flatnonzero(clear_step <= panel.step[test[0]]))


def test_placebos_depend_on_the_seed_and_not_on_the_cores(panel, monkeypatch):
    reports = []
    first = estimate_effect(**vars(panel), block=63, placebos=3, progress=lambda *said: reports.append(said))
    assert reports[-1] == (1, "placebo 3/3")
    monkeypatch.setattr(parallel, "cores", lambda: 1)
    assert panel.estimate(placebos=3) == first
    assert panel.estimate(placebos=3, seed=1).placebo_t != first.placebo_t


def test_a_treatment_that_cannot_move_has_no_placebo(panel):
    result = panel.estimate(placebos=5, block=600)
    assert result.unmoved_share == 1
    assert np.isnan(result.p_placebo)


def test_incomplete_rows_are_left_out(panel):
    confounders, outcome = panel.confounders.copy(), panel.outcome.copy()
    confounders[-1, 0], outcome[-2] = np.inf, np.nan
    result = replace(panel, confounders=confounders, outcome=outcome).estimate(placebos=0)
    assert result.n_obs == 4998
    assert np.isfinite(result.t)


def test_too_little_data_is_refused_with_the_fix(panel):
    with pytest.raises(InputError, match=r"100 dates .* needs 252\. Give more history"):
        confounded_panel(0, 100, 10, horizon=21).estimate(placebos=0)
    with pytest.raises(InputError, match="8 rows to learn from"):
        confounded_panel(0, 60, 1, horizon=1).estimate(placebos=0)
    with pytest.raises(InputError, match="treatment is constant"):
        replace(panel, treatment=np.full(6000, 0.1)).estimate(placebos=0)
    with pytest.raises(InputError, match="confounder 2 is missing"):
        replace(panel, confounders=panel.confounders * [1, np.nan, 1]).estimate(placebos=0)


@pytest.mark.parametrize("confounders", [[], ["a", "a"], ["x"]])
def test_settings_refuse_confounders_that_make_no_sense(confounders):
    with pytest.raises(ValidationError, match="confounder"):
        CausalSettings(treatment="x", confounders=confounders)
