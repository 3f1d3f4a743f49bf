import math

import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st

from ml4t_assets.backtest.performance import performance, sharpe
from ml4t_assets.evaluation.drawdowns import drawdowns
from ml4t_assets.evaluation.luck import deflate, hurdle_of
from ml4t_assets.evaluation.period import Period, fold_sharpes
from ml4t_assets.evaluation.verdict import Evidence, judge

PASSES = {"sharpe": 2.0, "deflated": 0.99, "edge_deflated": 0.99, "edge_low": 1.0}
FAILS = {"sharpe": 0.5, "deflated": 0.3, "edge_deflated": 0.3}
ACTIVE = {"by_information_ratio": True, "information_ratio": 1.0, "active_deflated": 0.99}


def holdout(edge, p, attempts=1):
    sharpes = {"holdout_sharpe": edge, "holdout_edge": edge, "holdout_edge_low": edge - 1}
    return sharpes | {"holdout_p": p, "attempts": attempts}


@pytest.mark.parametrize(
    ("found", "expected"),
    [
        ({}, "nothing"),
        (FAILS | holdout(3, 0.001) | {"sharpe": -0.1}, "loss"),
        (FAILS, "luck"),
        (FAILS | holdout(1.5, 0.02), "skill"),
        (FAILS | holdout(1.5, 0.02, attempts=2), "luck"),
        (FAILS | holdout(5, math.nan), "luck"),
        (FAILS | {"deflated": 0.99}, "benchmark"),
        (FAILS | holdout(1.5, 0.02) | {"holdout_edge_low": -0.5}, "luck"),
        (PASSES, "skill"),
        (PASSES | {"edge_low": -0.1}, "luck"),
        (PASSES | {"edge_low": math.nan}, "luck"),
        (PASSES | holdout(0.2, 0.4), "skill"),
        (PASSES | holdout(-0.2, 0.6), "contradicted"),
        (PASSES | holdout(-0.2, 0.6) | {"holdout_sharpe": 2.0}, "contradicted"),
        (PASSES | holdout(1.0, 0.01) | {"holdout_ruined": True}, "contradicted"),
        (PASSES | {"total_return": -0.27}, "loss"),
        (FAILS | {"deflated": 0.99, "ideas": 200}, "luck"),
        (PASSES | ACTIVE, "skill"),
        (PASSES | ACTIVE | {"sharpe": -0.2, "total_return": -0.1}, "skill"),
        (FAILS | ACTIVE | {"sharpe": -0.2, "total_return": -0.1}, "loss"),
        (PASSES | ACTIVE | {"active_deflated": 0.5}, "benchmark"),
        (PASSES | ACTIVE | {"information_ratio": -0.1}, "benchmark"),
        (FAILS | ACTIVE | holdout(1.5, 0.02) | {"holdout_information_ratio": -0.1}, "luck"),
        (PASSES | ACTIVE | holdout(1.5, 0.02) | {"holdout_information_ratio": -0.1}, "contradicted"),
    ],
)
def test_the_rule(found, expected):
    verdict = judge(Evidence(100, **found))
    assert verdict.outcome == expected
    assert "nan" not in str(verdict)


@given(
    st.sampled_from([PASSES, FAILS, PASSES | ACTIVE, FAILS | ACTIVE]), st.floats(-0.9, 1), st.floats(-0.9, 1)
)
def test_a_loss_in_either_period_is_in_the_headline(found, validation, later):
    evidence = Evidence(9, total_return=validation, holdout_return=later, **found, **holdout(1.5, 0.02))
    headline = judge(evidence).headline
    assert ("lost" in headline or "No strategy made money" in headline) == (min(validation, later) < 0)


@given(st.floats(0, 1), st.floats(0, 1), st.floats(-3, 3), st.integers(1, 20))
def test_another_attempt_never_turns_a_verdict_into_skill(deflated, p, edge, attempts):
    def claims(tried):
        return (
            judge(Evidence(9, 1.0, deflated, deflated, edge_low=0.1, **holdout(edge, p, tried))).outcome
            == "skill"
        )

    assert claims(attempts) >= claims(attempts + 1)


def period(returns, benchmark, **settings):
    return Period(
        np.datetime64("2020-01-01") + np.arange(len(returns)), returns, benchmark, 252, 5, **settings
    )


def test_the_edge_is_what_a_regression_on_the_benchmark_leaves():
    market, own = np.random.default_rng(0).normal([[0.002], [0]], [[0.01], [0.003]], (2, 1000))
    found = period(1.3 * market + own, market)
    fit = sm.OLS(found.returns, sm.add_constant(market)).fit()
    np.testing.assert_allclose(found.edge, fit.params[0] + fit.resid, atol=1e-15)
    assert sharpe(found.returns, 252) > 2
    assert found.edge_p > 0.05


def test_interest_is_no_edge_and_is_not_taken_from_a_book_that_finances_itself():
    market, own = np.random.default_rng(1).normal(0, [[0.01], [0.0002]], (2, 1000))
    interest = np.full(1000, 0.0002)
    assert period(interest + own, market).edge_p < 0.001
    assert period(interest + own, market, interest=interest).edge_p > 0.05
    np.testing.assert_array_equal(period(own, market, interest=interest, long_only=False).excess, own)
    idle = period(interest + own, market, long_only=False, cash_rate=0.0002).figures()
    assert idle.sharpe.estimate == idle.information_ratio.estimate == pytest.approx(sharpe(own, 252))


def test_the_hurdle_is_what_luck_can_do_and_no_more():
    luckiest = np.random.default_rng(5).normal(0, 1 / 20, (20_000, 50)).max(axis=1).mean()
    assert hurdle_of(0.25, 400, trials=50, ideas=0) == pytest.approx(luckiest, rel=0.03)
    assert hurdle_of(0.005, 400, trials=50, ideas=0) < luckiest / 5
    assert hurdle_of(0.0, 400, trials=1, ideas=25) == pytest.approx(luckiest, rel=0.03)


def test_books_whose_sharpes_are_alike_are_deflated_by_the_spread_of_their_information_ratios():
    random = np.random.default_rng(6)
    market = random.normal(0.001, 0.01, 500)
    candidates = market + random.normal(0, 0.001, (30, 500))
    ratios = np.array([sharpe(each - market, 252) for each in candidates])
    luck = deflate(period(candidates[ratios.argmax()], market), candidates, np.full(30, 1.5))
    assert (luck.sharpe.hurdle, luck.active.ratio) == pytest.approx((0, ratios.max()))
    assert luck.active.hurdle == pytest.approx(2.07 * min(ratios.std(ddof=1), (252 / 500) ** 0.5), rel=0.01)


def test_drawdowns_have_their_dates_and_say_whether_they_recovered():
    days = np.datetime64("2024-01-01") + np.arange(7)
    found = drawdowns(days, np.array([-0.1, 0.2, 0.1, -0.2, -0.25, 0.5, 0.0]))
    assert [each.depth for each in found] == pytest.approx([-0.4, -0.1])
    assert [(each.peak.day, each.trough.day, each.recovered and each.recovered.day) for each in found] == [
        (3, 5, None),
        (1, 1, 2),
    ]


@given(st.integers(0, 1000))
def test_the_deepest_drawdown_is_the_registrys(seed):
    returns = np.random.default_rng(seed).normal(0.002, 0.02, 80)
    deepest, whole = (
        drawdowns(np.datetime64("2024-01-01") + np.arange(80), returns)[0],
        performance(returns, 252),
    )
    assert (deepest.depth, deepest.bars) == pytest.approx((whole.max_drawdown, whole.drawdown_bars))


def test_the_benchmark_itself_has_no_edge():
    market = np.random.default_rng(2).normal(0.002, 0.01, 500)
    assert math.isnan(period(market, market).edge_p)


def test_a_fold_without_days_has_no_sharpe():
    returns = np.random.default_rng(3).normal(size=(1, 20))
    found = fold_sharpes(returns, np.repeat([0, 2], 10), 3, 252)
    np.testing.assert_allclose(found, [[sharpe(returns[0, :10], 252), np.nan, sharpe(returns[0, 10:], 252)]])
