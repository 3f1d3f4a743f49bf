"""The rules that trade less, plugins, and one decision from given holdings."""

from datetime import date

import numpy as np
import polars as pl
import pytest
from numpy import nan
from pytest import approx

from ml4t_assets.backtest.rules.protocol import RuleInputs
from ml4t_assets.backtest.settings import Costs, Strategy
from ml4t_assets.backtest.strategy import PluginCall
from ml4t_assets.errors import InputError
from ml4t_assets.market.groups import Groups
from tests.backtest.setups import FREE, backtester, dense, market_of, rough_market, run

SCORES = np.random.default_rng(0).normal(size=(60, 9)).cumsum(axis=0)


def weights_of(market, scores, strategy, **options):
    return dense(run(market, scores, strategy, rebalance=1, **options).weights, np.shape(scores))


def plugged(function, market=None, long_short=False, **settings):
    market = market or market_of([[10, 20, 30], [11, 20, nan], [12, 20, 30]])
    strategy = Strategy(
        portfolio="plugin", plugin=PluginCall(name="mine", settings=settings), long_short=long_short
    )
    groups = Groups.on(pl.DataFrame({"symbol": ["S000", "S001"], "sector": ["Oil", "Gas"]}), market)
    scores = np.array([3.0, 2, nan, 1, 2, 3])
    return backtester(market, 2, 1, lag=0).run(
        scores, strategy, FREE, inputs=RuleInputs(groups, plugin=function)
    )


def test_a_name_is_bought_in_the_best_k_and_sold_out_of_the_band():
    scores = [[4, 3, 2, 1], [2, 3, 4, 1], [1, 3, 4, 2]]
    weights = weights_of(market_of([[10] * 4] * 3), scores, Strategy(top_k=1, hold_until=3))
    assert weights.argmax(axis=1).tolist() == [0, 0, 2]


def test_shorts_have_a_band_of_their_own_and_never_meet_the_longs():
    scores = [[4, 3, 2, 1], [2, 4, 1, 3], [1, 4, 2, 3]]
    weights = weights_of(market_of([[10] * 4] * 3), scores, Strategy(top_k=1, hold_until=9, long_short=True))
    assert weights.tolist() == [[1, 0, 0, -1], [1, 0, 0, -1], [0, 1, 0, -1]]


@pytest.mark.parametrize("allocator", ["equal", "score_weighted", "risk_parity"])
def test_a_band_of_no_width_is_the_top_k(allocator):
    plain = Strategy(top_k=3, long_short=True, allocator=allocator, allocator_window=10, max_weight=0.4)
    banded, market = plain.model_copy(update={"hold_until": 3}), rough_market(1)
    np.testing.assert_allclose(weights_of(market, SCORES, banded), weights_of(market, SCORES, plain))


def test_the_swap_rule_leaves_the_names_that_it_keeps_untraded():
    market = market_of(100 * np.exp(np.random.default_rng(1).normal(0, 0.02, (62, 9)).cumsum(axis=0)))
    trades = run(market, -SCORES[::-1], Strategy(top_k=4, swap=1), rebalance=1, lag=1).trades
    assert set(np.bincount(trades.bar)[2:]) == {0, 2}


def test_a_halted_name_does_not_use_up_the_swaps():
    market, scores = market_of([[10] * 4, [nan, 10, 10, 10]]), [[4, 3, 2, 1], [nan, 1, 2, 3]]
    assert weights_of(market, scores, Strategy(top_k=2, swap=1))[1].tolist() == [0.5, 0, 0, 0.5]


def test_tranches_hold_the_mean_of_their_latest_targets():
    market, one = rough_market(2), Strategy(top_k=2, long_short=True)
    daily = weights_of(market, SCORES, one)
    expected = [daily[max(bar - 4, 0) : bar + 1].mean(axis=0) for bar in range(60)]
    np.testing.assert_allclose(
        weights_of(market, SCORES, one.model_copy(update={"tranches": 5})), expected, atol=1e-12
    )


@pytest.mark.parametrize(
    ("usual", "tranches", "every"), [(5, 5, 1), (21, 3, 7), ("month_end", 4, 5), (1, 5, 1)]
)
def test_tranches_decide_in_turn(usual, tranches, every):
    assert Strategy(top_k=1, tranches=tranches).rebalance(usual, 252) == every


@pytest.mark.parametrize("own", [{}, {"hold_until": 5}, {"swap": 1}, {"tranches": 3}, {"max_weight": 0.3}])
def test_one_decision_from_the_backtests_holdings_is_the_backtests_own(own):
    close = 100 * np.exp(np.random.default_rng(3).normal(0, 0.02, (60, 9)).cumsum(axis=0))
    engine, strategy = backtester(market_of(close), 60, 1), Strategy(top_k=3, **own)
    result = engine.run(SCORES.ravel(), strategy, Costs())
    held = np.bincount(result.book.symbol, result.book.weight, 9)
    rule, decision = engine.last_decision(SCORES.ravel(), strategy, Costs())
    np.testing.assert_allclose(decision.held, held * strategy.sees_holdings)
    target = rule(decision._replace(held=held, explain=True))
    np.testing.assert_allclose(target.weight, dense(result.weights, (60, 9))[-1])
    assert sorted(np.concatenate(list(target.reasons.values()))) == list(range(9))


def test_each_name_is_told_what_set_its_weight():
    engine, held = backtester(market_of([[10] * 5]), 1, 1), np.array([0, 0, 0.5, 0, 0.5])
    rule, decision = engine.last_decision(np.array([5.0, 4, 3, 2, 1]), Strategy(top_k=2, hold_until=3), FREE)
    target = rule(decision._replace(held=held, explain=True))
    assert {words: symbols.tolist() for words, symbols in target.reasons.items()} == {
        "kept, since it is still among the best 3": [2],
        "among the best scores, equal weights": [0],
        "closed, since its score no longer ranks high enough": [4],
        "its score does not earn it a place": [1, 3],
    }


def test_a_plugin_is_given_what_it_names_and_nothing_later():
    calls = []

    def mine(scores, holdings, date, untradable, groups, closes, size=1.0):
        calls.append((scores, holdings, date, untradable, groups, closes))
        return holdings or {"S000": size}

    result = plugged(mine, size=0.5)
    scores, holdings, day, untradable, groups, closes = calls[1]
    assert (calls[0][0], scores) == ({"S000": 3, "S001": 2}, {"S000": 1, "S001": 2, "S002": 3})
    assert (holdings, day, untradable) == ({"S000": approx(0.55 / 1.05)}, date(2024, 1, 3), {"S002"})
    assert groups == {"sector": {"S000": "Oil", "S001": "Gas", "S002": None}}
    assert (closes["S000"].to_list(), len(result.trades.bar), result.nav[-1]) == ([10, 11], 1, approx(1.1))


@pytest.mark.parametrize(
    ("function", "settings", "message"),
    [
        (lambda scores: scores["none"], {}, "2024-01-02, failed at line .* KeyError"),
        (lambda scores: list(scores), {}, "returned list"),
        (lambda: {"S00": 1}, {}, "'S00', which has no prices"),
        (lambda: {"S000": nan}, {}, "weight of nan"),
        (lambda: {"S000": -1}, {}, "long_short: true"),
        (lambda size=1: {}, {"sise": 2}, "Did you mean 'size'"),
        (lambda size: {}, {}, "needs 'size'"),
    ],
)
def test_a_faulty_plugin_is_named(function, settings, message):
    with pytest.raises(InputError, match=message):
        plugged(function, **settings)
