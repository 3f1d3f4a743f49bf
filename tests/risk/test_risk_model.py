"""The risk model against a known covariance, and on what it must not see."""

from dataclasses import replace

import numpy as np
import pytest
import statsmodels.api as sm
from sklearn.covariance import ledoit_wolf

from ml4t_assets.errors import InputError
from ml4t_assets.market.benchmark import Benchmark
from ml4t_assets.risk.attribution import split_risk
from ml4t_assets.risk.calibration import bias_statistics
from ml4t_assets.risk.estimation import fit_risk_model
from ml4t_assets.risk.neutral import neutralise
from tests.risk.factor_market import factor_market, market_of, sectors_of

EVERYONE = np.arange(60)


@pytest.fixture(scope="module")
def truth():
    return factor_market()


@pytest.fixture(scope="module")
def risk(truth):
    return fit_risk_model(truth.market, truth.groups)


def matrix(risk, bar, symbols=EVERYONE):
    loadings, specific = risk.covariance(bar, symbols)
    return loadings.T @ loadings + np.diag(specific)


@pytest.mark.parametrize("with_groups", [True, False])
def test_the_least_risky_of_many_names_is_safer_than_by_ledoit_and_wolf(with_groups):
    truth = factor_market(n=200)
    risk = fit_risk_model(truth.market, truth.groups if with_groups else None, start=690)

    def true_variance(covariance):
        weight = np.linalg.solve(covariance, np.ones(200))
        return weight @ truth.covariance @ weight / weight.sum() ** 2

    assert true_variance(matrix(risk, 699, np.arange(200))) < true_variance(
        ledoit_wolf(truth.returns[-252:])[0]
    )


def test_forecasts_are_unbiased(truth, risk):
    found = {each.portfolio: each.bias for each in bias_statistics(risk, truth.market)}
    assert len(found) == 4
    assert all(0.9 < bias < 1.15 for bias in found.values()), found


def test_betas_are_the_true_ones(truth, risk):
    assert np.abs(risk.characteristic("beta", 699, EVERYONE) - truth.beta / truth.beta.mean()).mean() < 0.1


def test_a_jump_in_volatility_is_followed_before_the_next_estimate(truth, risk):
    bar, returns = int(risk.bars[-3]), truth.returns.copy()
    returns[bar + 1 :] *= 3
    after = fit_risk_model(market_of(returns), start=bar)
    assert after.fit_at(bar + 15) is after.fit_at(bar)
    assert np.sqrt(matrix(after, bar + 15).trace() / matrix(after, bar).trace()) > 1.9


@pytest.mark.parametrize("cut", [12, 300, 417])
def test_later_days_and_later_names_change_no_forecast(truth, cut):
    returns = truth.returns.copy()
    returns[: cut + 1, 50:] = np.nan
    whole, early = market_of(returns), market_of(returns[: cut + 1, :50])
    index = np.append(np.nan, returns[1:, :10].mean(axis=1))
    models = [
        fit_risk_model(
            each, sectors_of(each), None, Benchmark("index", index[: len(each.dates)]), start=start
        )
        for each, start in ((whole, 0), (early, cut - 2))
    ]
    for bar in range(cut - 2, cut + 1):
        assert np.array_equal(*(matrix(model, bar, np.arange(50)) for model in models))
        assert np.array_equal(*(model.fit_at(bar).tracking for model in models))
        assert models[0].untracked[bar] == models[1].untracked[bar]


def test_young_halted_and_pegged_names_are_not_taken_to_be_safe(truth):
    returns = truth.returns.copy()
    returns[:697, 0] = returns[:660, 1] = np.nan
    returns[500:680, 2] = returns[:, 3] = 0.0
    suspended = np.zeros(returns.shape, bool)
    suspended[500:680, 2] = True
    risk = fit_risk_model(replace(market_of(returns), suspended=suspended), start=699)
    ratio = np.sqrt(matrix(risk, 699).diagonal() / truth.covariance.diagonal())[:4]
    assert ((ratio > 0.7) & (ratio < 2)).all(), ratio


@pytest.mark.parametrize(("n_dates", "n"), [(5, 3), (11, 1), (40, 2), (40, 200)])
def test_the_smallest_markets_give_finite_forecasts_or_none(n_dates, n):
    risk = fit_risk_model(factor_market(n_dates, n).market)
    assert risk.covers(n_dates - 1) == (n_dates > 10)
    if n_dates > 10:
        assert np.linalg.eigvalsh(matrix(risk, n_dates - 1, np.arange(n))).min() > 0


def test_a_price_benchmark_gets_the_weights_that_it_is_made_of(truth):
    weight = np.append([0.4, 0.2, 0.1], np.full(57, 0.3 / 57))
    noise = np.random.default_rng(0).normal(0, 0.001, 700)
    benchmark = Benchmark("index", truth.returns @ weight + noise)
    risk = fit_risk_model(truth.market, benchmark=benchmark, start=699)
    np.testing.assert_allclose(risk.benchmark_weights(benchmark, 699, EVERYONE), weight, atol=0.03)
    assert np.sqrt(risk.untracked[699]) == pytest.approx(0.001, rel=0.3)


@pytest.mark.parametrize("active", [True, False])
def test_the_split_adds_up_to_the_books_risk_and_return(truth, risk, active):
    bars, banks = np.arange(300, 699), np.arange(0, 60, 4)
    positions = (bars.repeat(15), np.tile(banks, len(bars)), np.full(15 * len(bars), 1 / 15))
    split = split_risk(risk, truth.market, positions, active=active, groups=truth.groups)
    book = np.isin(EVERYONE, banks) / 15 - active / 60
    assert split.forecast[0] == pytest.approx(np.sqrt(252 * book @ matrix(risk, 300) @ book), rel=1e-5)
    assert sum(each.risk_share for each in split.sources.values()) == pytest.approx(1)
    earned = 252 * (truth.returns[301:] @ book).mean()
    assert sum(each.annual_return for each in split.sources.values()) == pytest.approx(earned, abs=1e-6)
    assert max(split.factors, key=split.factors.get) == ("banks" if active else "market")
    np.testing.assert_allclose(split.groups["sector"]["banks"], 1 - active / 4)


def test_neutral_values_are_the_residuals_of_a_regression(truth, risk):
    values = np.random.default_rng(0).normal(size=120) + np.tile(truth.beta, 2)
    values[7] = np.nan
    bar, symbol = np.repeat([400, 401], 60), np.tile(EVERYONE, 2)
    found = neutralise(values, bar, symbol, ["sector", "beta"], truth.groups, risk)
    design = np.column_stack((np.eye(4)[EVERYONE % 4], risk.characteristic("beta", 400, EVERYONE)))
    expected = sm.OLS(values[:60], design, missing="drop").fit().resid
    np.testing.assert_allclose(found[:60], np.insert(expected, 7, np.nan), atol=1e-10)
    assert not neutralise(symbol % 4 * 0.1, bar, symbol, ["sector"], truth.groups, None).any()


def test_an_unknown_exposure_is_refused_with_the_nearest_name(truth):
    with pytest.raises(InputError, match="Did you mean 'sector'"):
        neutralise(np.zeros(1), np.zeros(1, int), np.zeros(1, int), ["sectr"], truth.groups, None)
    with pytest.raises(InputError, match="needs a `groups` file"):
        neutralise(np.zeros(1), np.zeros(1, int), np.zeros(1, int), ["sector"], None, None)
