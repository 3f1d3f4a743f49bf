import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from scipy.fft import dct

from ml4t_assets.evaluation.attribution import attribute
from ml4t_assets.evaluation.hac import hac_lags, hac_mean, long_run_covariance


def test_overlapping_labels_do_not_inflate_t():
    runs, steps = np.repeat([0.1, -0.02], 4), np.arange(8)
    assert hac_mean(runs, steps, horizon=4).t == pytest.approx(1.294, abs=5e-4)
    assert hac_mean(np.tile([0.1, -0.02], 4), steps, horizon=4).t == pytest.approx(5.333, abs=5e-4)


def test_lags_cover_the_overlap_and_grow_with_the_sample():
    assert [hac_lags(100, 1), hac_lags(4000, 5), hac_lags(4000, 21)] == [4, 9, 20]


def test_mean_agrees_with_statsmodels():
    values = np.convolve(np.random.default_rng(0).normal(0.1, 1, 300), np.ones(10), "valid")
    ours = hac_mean(values, np.arange(len(values)) + 17, horizon=10)
    fit = sm.OLS(values, np.ones(len(values))).fit(cov_type="HAC", cov_kwds={"maxlags": 9})
    assert [ours.mean, ours.se, ours.t] == pytest.approx([fit.params[0], fit.bse[0], fit.tvalues[0]])


def test_the_interval_is_a_regression_on_the_slowest_cosines():
    values = np.convolve(np.random.default_rng(1).normal(0.1, 1, 309), np.ones(10), "valid")
    ours = hac_mean(values, np.arange(300), horizon=10)
    # The mean is the first coefficient of the orthonormal transform, and the next 12 are its residuals.
    fit = sm.OLS(dct(values, norm="ortho")[:13], np.sqrt(300) * np.eye(13)[0]).fit()
    assert [ours.p, ours.low, ours.high] == pytest.approx([fit.pvalues[0], *fit.conf_int()[0]])


def test_dates_a_label_apart_do_not_overlap():
    values = np.random.default_rng(2).normal(size=120)
    monthly, plain = hac_mean(values, 21 * np.arange(120), 21), hac_mean(values, np.arange(120), 1)
    assert (monthly.low, monthly.p) == (plain.low, plain.p)


def test_the_interval_of_a_signal_that_never_changes_holds_its_level():
    running = np.random.default_rng(3).normal(size=(2000, 521)).cumsum(axis=1)
    found = [hac_mean(row, np.arange(500), 21) for row in running[:, 21:] - running[:, :-21]]
    assert np.mean([abs(each.t) > 1.96 for each in found]) > 0.1
    assert 0.035 <= np.mean([not each.low <= 0 <= each.high for each in found]) <= 0.065
    assert all((each.p < 0.05) == (not each.low <= 0 <= each.high) for each in found)


@given(st.sets(st.integers(0, 60), min_size=1), st.integers(0, 70))
def test_gaps_are_never_closed_up(steps, lags):
    steps = np.array(sorted(steps))
    scores = np.random.default_rng(0).normal(size=(len(steps), 2))
    weights = np.maximum(1 - np.abs(steps[:, None] - steps) / (lags + 1), 0)
    expected = scores.T @ weights @ scores / len(steps)
    np.testing.assert_allclose(long_run_covariance(scores, steps, lags), expected, atol=1e-12)


def test_an_undefined_value_is_a_gap():
    values, steps = np.array([1, np.nan, np.nan, 2, 5, np.nan, 3]), np.arange(7)
    assert hac_mean(values, steps, 3) == hac_mean(np.array([1.0, 2, 5, 3]), np.array([0, 3, 4, 6]), 3)


@pytest.mark.parametrize("values", [[], [np.nan], [0.1], [0.1] * 30, [0.1, 0.11, 0.12]])
def test_too_little_evidence_has_no_t(values):
    estimate = hac_mean(np.array(values), np.arange(len(values)), horizon=5)
    assert np.isnan([estimate.se, estimate.t, estimate.p, estimate.low]).all()


def test_attribution_agrees_with_statsmodels():
    random = np.random.default_rng(2)
    factors = random.normal(0, 0.01, (500, 3))
    returns = 0.0004 + factors @ [1.1, -0.3, 0] + random.normal(0, 0.004, 500)
    factors[-20:, 1] = np.nan
    ours = attribute(returns, factors, ["mkt", "smb", "hml"], 252)
    fit = sm.OLS(returns[:-20], sm.add_constant(factors[:-20])).fit(cov_type="HAC", cov_kwds={"maxlags": 5})
    assert [ours.alpha / 252, *ours.betas.values()] == pytest.approx(fit.params)
    assert [ours.alpha_t, *ours.beta_t.values()] == pytest.approx(fit.tvalues)
    assert (ours.r_squared, ours.n) == (pytest.approx(fit.rsquared), 480)


def test_attribution_is_undefined_where_it_cannot_be_told():
    a, b = np.random.default_rng(3).normal(size=(2, 50))
    assert np.isnan(attribute(a, np.column_stack([b, 2 * b]), ["b", "c"], 252).alpha)
    assert np.isnan(attribute(a[:2], b[:2, None], ["b"], 252).alpha)
    assert np.isnan(attribute(0 * a, b[:, None], ["b"], 252).r_squared)
    assert np.isnan(attribute(2 * b, b[:, None], ["b"], 252).alpha_t)
