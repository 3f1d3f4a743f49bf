"""Model-based features against arch, statsmodels and scipy."""

import numpy as np
import polars as pl
import pytest
from arch import arch_model
from scipy.optimize import minimize
from scipy.special import binom
from scipy.stats import multivariate_normal
from statsmodels.tsa.arima.model import ARIMA
from statsmodels.tsa.statespace.structural import UnobservedComponents

from ml4t_assets.features.families import arima, hmm, kalman, wasserstein
from ml4t_assets.features.likelihood import FLAT, STEP, best_fits
from tests.features.computing import closes_only, computed


def prices(returns):
    return closes_only(100 * np.exp(np.cumsum(np.append(0, returns))))


def garch_returns(n, seed, gamma=0.0):
    returns, h = np.random.default_rng(seed).standard_t(8, n) * 0.87, 1.0
    for t in range(n):
        returns[t] *= np.sqrt(h)
        h = 0.04 + (0.07 + gamma * (returns[t] < 0)) * returns[t] ** 2 + 0.86 * h
    return returns / 100


def arch_vol(returns, seen, stop, asymmetric):
    """The forecasts made after returns `seen` to `stop`, by a fit on the first `seen`."""
    fit = arch_model(100 * returns[:seen], o=int(asymmetric), rescale=False).fit(disp="off", tol=1e-10)
    path = arch_model(100 * np.append(returns[:stop], 0), o=int(asymmetric), rescale=False).fix(fit.params)
    return path.conditional_volatility[seen + 1 :] * np.sqrt(252) / 100


@pytest.mark.parametrize("asymmetric", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_garch_agrees_with_arch_at_every_refit(seed, asymmetric):
    returns = garch_returns(1200, seed, gamma=0.08 * asymmetric)
    choice = {"family": "garch", "burn_in": 800, "refit": 100, "asymmetric": asymmetric}
    (vol,) = computed(prices(returns), choice).values()
    expected = [arch_vol(returns, seen, seen + 100, asymmetric) for seen in range(800, 1200, 100)]
    assert np.isnan(vol[:801]).all()
    np.testing.assert_allclose(vol[801:, 0], np.concatenate(expected), rtol=2e-3)


@pytest.mark.parametrize("symbol", ["SPY", "TLT", "GLD"])
def test_garch_agrees_with_arch_on_real_prices(market_data, symbol):
    table = pl.scan_parquet(market_data / "etfs.parquet").filter(symbol=symbol).collect()
    returns = np.diff(np.log(table["adj_close"].to_numpy()))
    seen = 504 + 63 * 45
    vol = computed(prices(returns), "garch")["garch_vol"][seen + 1 : seen + 64, 0]
    np.testing.assert_allclose(vol, arch_vol(returns, seen, seen + 63, False), rtol=2e-3)


def test_parameters_freeze_at_the_holdout():
    returns = garch_returns(1200, 0)
    vol = computed(prices(returns), {"family": "garch", "burn_in": 800, "refit": 100}, frozen_from=950)
    np.testing.assert_allclose(vol["garch_vol"][901:, 0], arch_vol(returns, 900, 1200, False), rtol=2e-3)


@pytest.mark.parametrize("family", ["garch", "hmm", "wasserstein", "kalman", "arima"])
@pytest.mark.parametrize(("close", "frozen_from"), [(np.full(150, 7.46), 150), (np.arange(50, 200), 60)])
def test_nothing_is_fitted_to_a_constant_or_inside_the_holdout(family, close, frozen_from):
    found = computed(closes_only(close), {"family": family, "burn_in": 63}, frozen_from=frozen_from)
    assert np.isnan(list(found.values())).all()


def test_arima_agrees_with_statsmodels():
    shocks = np.random.default_rng(0).normal(size=501)
    returns = shocks[1:] + 0.3 * shocks[:-1]
    for t in range(1, 500):
        returns[t] += 0.4 * returns[t - 1]
    found = computed(prices(returns / 100), {"family": "arima", "burn_in": 400, "refit": 100})
    fit = ARIMA(returns[:400], order=(1, 0, 1)).fit()
    expected = fit.apply(returns).predict(400, 500)
    np.testing.assert_allclose(100 * found["arima_forecast"][401:, 0], expected[1:], atol=2e-3)
    residuals = returns[400:] - expected[:-1]
    np.testing.assert_allclose(100 * found["arima_residual"][401:, 0], residuals, atol=2e-3)
    np.testing.assert_allclose(
        found["arima_residual_z"][401:, 0], residuals / fit.params[-1] ** 0.5, atol=2e-3
    )


def scipy_fit(losses, sample, starts, bounds):
    """L-BFGS-B from the best start, on forward differences."""

    def with_slopes(point):
        steps = np.where(point + STEP <= bounds[1], STEP, -STEP)
        here, *moved = losses(sample, np.vstack([point, point + np.diag(steps)]))
        return here, (np.array(moved) - here) / steps

    start = starts[losses(sample, starts).argmin()]
    return minimize(
        with_slopes, start, jac=True, method="L-BFGS-B", bounds=bounds.T, options={"gtol": FLAT}
    ).x


@pytest.mark.parametrize("theta", [0.0, 0.4, -1.0])
def test_arima_climbs_the_same_peaks_as_scipy(theta):
    """White noise has a ridge of peaks, and θ = −1 lies beyond the bound."""
    shocks = np.random.default_rng(1).standard_t(4, 501)
    returns, ends = shocks[1:] + theta * shocks[:-1], np.arange(60, 500, 40)
    fits = best_fits(arima._losses, returns, ends, np.zeros((len(ends), 1, 3)), arima._BOUNDS)
    for end, before, fit in zip(ends, [np.zeros(3), *fits], fits, strict=False):
        expected = scipy_fit(arima._losses, returns[:end], np.array([before, np.zeros(3)]), arima._BOUNDS)
        np.testing.assert_allclose(fit, expected, atol=1e-4)
    assert (fits[:, 2] == -0.99).any() or theta != -1


def test_arima_likelihood_is_that_of_statsmodels():
    returns = np.random.default_rng(0).normal(0.1, 1, 300)
    points = np.array([[0, 0, 0], [0.1, 0.5, -0.2], [-0.2, 0.99, -0.99], [0.3, -0.99, -0.99]])
    model = ARIMA(returns, order=(1, 0, 1), concentrate_scale=True)
    expected = [-model.loglike(point) - 150 * (1 + np.log(2 * np.pi)) for point in points]
    np.testing.assert_allclose(arima._losses(returns, points), expected, atol=1e-5)


@pytest.mark.parametrize("noise", [0.0, 1.0])
def test_kalman_reaches_the_likelihood_that_scipy_does(noise):
    rng = np.random.default_rng(2)
    log_prices = (np.cumsum(rng.normal(size=300)) + noise * rng.normal(size=300)) / 100
    [fit] = best_fits(kalman._losses, log_prices, np.array([300]), kalman._GRID[None], kalman._BOUNDS)
    expected = scipy_fit(kalman._losses, log_prices, kalman._GRID, kalman._BOUNDS)
    ours, theirs = kalman._losses(log_prices, np.array([fit, expected]))
    assert ours == pytest.approx(theirs, abs=1e-3)


@pytest.mark.filterwarnings("ignore:invalid value")
def test_kalman_agrees_with_statsmodels():
    rng = np.random.default_rng(0)
    percent = np.cumsum(np.cumsum(rng.normal(0, 0.05, 500)) + rng.normal(0, 1, 500)) + rng.normal(0, 0.7, 500)
    found = computed(closes_only(np.exp(percent / 100)), {"family": "kalman", "burn_in": 400, "refit": 100})
    fit = UnobservedComponents(percent[:400], "lltrend", use_exact_diffuse=True).fit(disp=False)
    path = UnobservedComponents(percent, "lltrend", use_exact_diffuse=True).filter(fit.params)
    level, slope = path.filtered_state
    expected = {
        "kalman_level_gap": (level - np.convolve(percent, np.ones(63) / 63)[:500]) / 100,
        "kalman_slope": slope / 100,
        "kalman_slope_z": slope / np.sqrt(path.filtered_state_cov[1, 1]),
        "kalman_innovation": path.forecasts_error[0] / 100,
        "kalman_precision": 1e4 / path.filtered_state_cov[0, 0],
    }
    for name, values in expected.items():
        np.testing.assert_allclose(
            found[name][400:, 0], values[400:], atol=0.005 * np.abs(values[400:]).max()
        )


def test_hmm_recovers_planted_states():
    state = np.arange(3000) // 50 % 2
    laws = [
        multivariate_normal([0.1, 10], [[1, 0.5], [0.5, 4]]),
        multivariate_normal([-0.2, 20], np.eye(2) * 9),
    ]
    sample = np.where(state[:, None], laws[1].rvs(3000, random_state=1), laws[0].rvs(3000, random_state=2))
    states, moves = hmm.fit(sample)
    for planted, row in enumerate(states[np.argsort(states[:, 2])]):
        own = sample[state == planted]
        np.testing.assert_allclose(row, [*own.mean(0), *own.var(0), np.cov(own.T)[0, 1]], atol=0.08)
    np.testing.assert_allclose(np.diag(moves), 0.98, atol=0.003)


def test_hmm_flags_the_volatile_spells():
    wild = np.arange(900) // 150 % 2 == 1
    returns = np.random.default_rng(0).normal(0, np.where(wild, 0.03, 0.005))
    found = computed(prices(returns), {"family": "hmm", "burn_in": 500, "refit": 200, "source": "S0"})
    high = found["hmm_high_vol"][1:, 0]
    assert high[640:750].max() < 0.1 and high[770:].min() > 0.9
    np.testing.assert_allclose(np.diff(np.expm1(found["hmm_run_length"][780:, 0])), 1)


def test_wasserstein_centres_are_the_medians_of_planted_groups():
    rng = np.random.default_rng(0)
    rising, falling = np.sort(rng.normal(1, 1, (30, 21))), np.sort(rng.normal(-4, 2, (10, 21)))
    centres = wasserstein.two_centres(np.vstack([rising, falling]))
    np.testing.assert_allclose(centres, [np.median(falling, axis=0), np.median(rising, axis=0)])


def test_fractional_difference_is_the_binomial_series():
    market = prices(np.random.default_rng(0).normal(0, 0.01, 2600))
    taps = binom(0.4, np.arange(2000)) * (-1) ** np.arange(2000)
    taps = taps[np.abs(taps) >= 1e-5]
    found = computed(market, "fractional")["frac_price"][:, 0]
    assert np.isnan(found[: len(taps) - 1]).all()
    np.testing.assert_allclose(found[len(taps) - 1 :], np.convolve(np.log(market.close[:, 0]), taps, "valid"))
