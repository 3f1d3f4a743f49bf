import numpy as np
import pytest
from scipy.cluster.hierarchy import leaves_list, linkage
from scipy.optimize import nnls
from scipy.spatial.distance import squareform
from sklearn.covariance import ledoit_wolf

from ml4t_assets.backtest.allocators import history
from ml4t_assets.backtest.allocators.table import ALLOCATORS
from ml4t_assets.backtest.engine import Outcomes
from ml4t_assets.backtest.ledger_data import read_only
from ml4t_assets.backtest.settings import ALLOCATOR_WORDS, Strategy
from tests.backtest.setups import backtester, dense, market_of

SHAPE = (100, 40)
RNG = np.random.default_rng(0)
RETURNS = RNG.normal(0, 0.01, (100, 3)) @ RNG.normal(0.5, 0.6, (3, 40)) + RNG.normal(0, 0.004, SHAPE)
CLOSE = 100 * np.cumprod(1 + RETURNS, axis=0)
SCORES = RNG.normal(0.3, 1, SHAPE)


def weights_of(allocator, close=CLOSE, scores=SCORES, outcomes=None, k=15):
    strategy = Strategy(top_k=k, long_short=True, allocator=allocator)
    return dense(
        backtester(market_of(close), 100, 1).targets(scores.ravel(), strategy, outcomes=outcomes), SHAPE
    )


def sides(bar, k=15):
    order = SCORES[bar].argsort()
    return (1, order[-k:]), (-1, order[:k])


def direct_risk_parity(returns, _gains):
    covariance = ledoit_wolf(returns)[0]
    w = np.ones(len(covariance))
    for _ in range(200):
        gradient = covariance @ w - 1 / w
        step = np.linalg.solve(covariance + np.diag(w**-2), gradient)
        w -= step / (1 + np.sqrt(abs(step @ gradient)))
    np.testing.assert_allclose(w * (covariance @ w), 1)
    return w


def direct_mean_variance(returns, gains):
    factor = np.linalg.cholesky(ledoit_wolf(returns)[0])
    return nnls(factor.T, np.linalg.solve(factor, gains))[0]


def direct_hrp(returns, _gains):
    by_risk = returns.std(axis=0).argsort()
    distance = np.sqrt(np.clip((1 - np.corrcoef(returns[:, by_risk].T)) / 2, 0, 1))
    covariance, w = np.cov(returns.T), np.ones(len(by_risk))

    def variance(names):
        inverse = 1 / covariance.diagonal()[names]
        return inverse @ covariance[np.ix_(names, names)] @ inverse / inverse.sum() ** 2

    clusters = [by_risk[leaves_list(linkage(squareform(distance, checks=False), "single"))]]
    for names in clusters:
        if len(names) > 1:
            left, right = np.split(names, [len(names) // 2])
            share = 1 - variance(left) / (variance(left) + variance(right))
            w[left] *= share
            w[right] *= 1 - share
            clusters += [left, right]
    return w


DIRECT = {
    "inverse_vol": lambda returns, _gains: 1 / returns.std(axis=0),
    "risk_parity": direct_risk_parity,
    "mvo_ledoit_wolf": direct_mean_variance,
    "hrp": direct_hrp,
}


def test_every_named_allocator_is_in_the_table():
    assert set(ALLOCATOR_WORDS) == {"equal", *ALLOCATORS}


def test_shrinkage_matches_scikit_learn():
    bar, symbol = np.full(40, 80), np.arange(40, dtype=np.int32)
    *_, values = history.covariances(read_only(CLOSE), bar, symbol, np.array([0, 40]), 63, True)
    np.testing.assert_allclose(values.reshape(40, 40), ledoit_wolf(RETURNS[18:81])[0], rtol=1e-9)


@pytest.mark.parametrize("k", [2, 15])
@pytest.mark.parametrize("allocator", DIRECT)
def test_weights_match_a_direct_solver(allocator, k, monkeypatch):
    monkeypatch.setattr(history, "BATCH", 1000)
    weights = weights_of(allocator, k=k)
    for bar in range(63, 100, 2):
        standard = (SCORES[bar] - SCORES[bar].mean()) / SCORES[bar].std()
        for side, names in sides(bar, k):
            sizes = DIRECT[allocator](RETURNS[bar - 62 : bar + 1, names], side * standard[names])
            np.testing.assert_allclose(weights[bar, names], side * sizes / sizes.sum(), atol=1e-8)


@pytest.mark.parametrize("allocator", DIRECT)
def test_too_little_history_gives_equal_weights(allocator):
    np.testing.assert_allclose(weights_of(allocator)[:50], weights_of("equal")[:50])


@pytest.mark.parametrize("allocator", DIRECT)
def test_new_and_motionless_names_keep_an_equal_weight(allocator):
    close, (new, pegged, twin, other) = CLOSE.copy(), sides(99)[0][1][:4]
    close[:80, new], close[:, pegged], close[:, twin] = np.nan, 7.46, close[:, other]
    weights = weights_of(allocator, close)[99]
    assert weights[[new, pegged]] == pytest.approx(1 / 15)
    assert weights[weights > 0].sum() == pytest.approx(1)


@pytest.mark.parametrize("shift", [0, 100])
def test_score_weights_follow_the_distance_from_the_mean_whatever_its_level(shift):
    strategy = Strategy(top_k=2, long_short=True, allocator="score_weighted")
    weights = backtester(market_of([[10] * 5]), 1, 1).targets(np.array([1.0, 2, 5, 7, 10]) + shift, strategy)
    assert weights.weight == pytest.approx([-4 / 7, -3 / 7, 2 / 7, 5 / 7])


def test_a_cap_passes_weight_on_within_a_side_and_leaves_the_rest_in_cash():
    engine, scores = backtester(market_of([[10] * 4]), 1, 1), np.array([16.0, 3, 1, -20])
    for limit, expected in ((0.5, [0.5, 0.375, 0.125]), (0.36, [0.36, 0.36, 0.28]), (0.3, [0.3] * 3)):
        weights = engine.targets(scores, Strategy(top_k=3, allocator="score_weighted", max_weight=limit))
        assert weights.weight == pytest.approx(expected)


def test_a_tie_keeps_its_part_share_under_an_allocator():
    engine = backtester(market_of([[10] * 4]), 1, 1)
    weights = engine.targets(np.array([3.0, 1, 1, -5]), Strategy(top_k=2, allocator="score_weighted"))
    assert weights.weight == pytest.approx([0.75, 0.125, 0.125])


@pytest.mark.parametrize("in_score_units", [True, False])
def test_conformal_widths_use_settled_errors_and_pool_short_histories(in_score_units):
    rng = np.random.default_rng(1)
    actual = SCORES + rng.normal(size=SHAPE) * rng.uniform(0.5, 3, 40)
    actual[:50, ::3] = np.nan
    settled = np.arange(100)[:, None] + rng.integers(2, 7, SHAPE)
    weights = weights_of(
        "conformal_weighted", outcomes=Outcomes(actual.ravel(), settled.ravel(), in_score_units)
    )
    np.testing.assert_allclose(weights[:2], weights_of("equal")[:2])
    for bar in range(10, 100, 7):
        errors = np.where(settled <= bar, abs(actual - SCORES if in_score_units else actual), np.nan)
        for side, names in sides(bar):
            pools = [own if np.isfinite(own).sum() >= 30 else errors for own in errors.T[names]]
            sizes = 1 / np.array([np.nanpercentile(pool, 80) for pool in pools])
            np.testing.assert_allclose(weights[bar, names], side * sizes / sizes.sum())
