"""What holds under every option."""

from dataclasses import replace
from datetime import date

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ml4t_assets.backtest.engine import Outcomes
from ml4t_assets.backtest.settings import ALLOCATOR_WORDS, Costs, Execution, Overlay, Strategy
from ml4t_assets.parallel import map_threads
from tests.backtest import reference
from tests.backtest.setups import backtester, dense, market_of, rough_market

SCORED = 60
MATRICES = ("close", "raw_close", "open", "high", "low", "volume", "delisting_return", "suspended")


def either(*values):
    return st.sampled_from(values)


seeds = st.integers(0, 10_000)
rebalances = either(1, 3, 7, 25)
executions = either(*({"lag": lag} for lag in (0, 1, 3)), *({"lag": lag, "fill": "open"} for lag in (1, 2)))
overlays = either(None, Overlay(stop_loss=0.03), Overlay(trailing_stop=0.04), Overlay(time_exit=4))
cost_settings = st.builds(
    Costs,
    cost_bps=either(0, 10),
    cost_bps_by_era=either({}, {date(2024, 3, 1): 3, date(2024, 2, 1): 30}),
    cost_bps_by_symbol=either({}, {"S00[0-3]": 50, "S00[0-1]*": 1}),
    commission_per_share=either(0, 0.01),
    half_spread=either(0, 0.02),
    half_spread_by_symbol=either({}, {"S005": 0.3}),
    borrow_bps=either(0, 500),
    financing_bps=either(0, 900),
    impact=either(0, 0.7),
    capital=either(3e3, 1e6),
    whole_shares=st.booleans(),
    min_trade=either(0, 100),
    buy_bps=either(None, 5),
    sell_bps=either(None, 15),
    min_fee=either(0, 2),
    interest_bps=either(0, 400),
    max_volume_share=either(None, 0.05),
    price_limit=either(None, 0.04),
)


def strategies(allocators=tuple(ALLOCATOR_WORDS)):
    picking = {
        "long_short": st.booleans(),
        "allocator": either(*allocators),
        "allocator_window": st.just(15),
        "overlay": overlays,
    }
    return st.one_of(
        st.builds(Strategy, top_k=st.integers(1, 4), **picking),
        st.builds(Strategy, portfolio=st.just("quantile"), quantile=either(0.25, 0.5), **picking),
        st.builds(Strategy, portfolio=either("demeaned", "equal_weight"), overlay=overlays),
    )


def any_strategy(ties=True):
    """With the rules that see their holdings. The swap rule breaks ties by symbol."""
    shared = {"top_k": st.integers(2, 4), "long_short": st.booleans(), "max_weight": either(None, 0.4)}
    return st.one_of(
        strategies(),
        st.builds(Strategy, tranches=st.just(3), **shared),
        st.builds(
            Strategy, hold_until=st.just(6), allocator=either("equal", "hrp"), overlay=overlays, **shared
        ),
        *[st.builds(Strategy, swap=either(1, 2), overlay=overlays, **shared)] * ties,
    )


def forecasts(seed):
    """Persistent scores with ties, gaps and a constant date, and their labels."""
    rng = np.random.default_rng(seed)
    scores = np.round(np.cumsum(rng.normal(size=(SCORED, 9)), axis=0))
    scores[rng.random(scores.shape) < 0.05] = np.nan
    scores[21] = 1.0
    return scores, rng.normal(size=scores.shape)


def backtest(market, scores, labels, strategy, costs, rebalance, execution):
    outcomes = Outcomes(labels.ravel(), np.arange(SCORED).repeat(9) + 3)
    engine = backtester(market, SCORED, rebalance, **execution)
    return engine.run(scores.ravel(), strategy, costs, outcomes=outcomes)


@settings(max_examples=200)
@given(seeds, strategies(["equal"]), cost_settings, rebalances, executions)
def test_nav_matches_a_plain_loop(seed, strategy, costs, rebalance, execution):
    market, (scores, labels) = rough_market(seed), forecasts(seed)
    result = backtest(market, scores, labels, strategy, costs, rebalance, execution)

    def rule(bar, held):
        return reference.portfolio(scores[bar], strategy), False

    assert_matches_the_loop(result, market, rule, strategy.overlay, costs, rebalance, execution)


def assert_matches_the_loop(result, market, rule, overlay, costs, rebalance, execution):
    decided = range(0, SCORED, rebalance)
    end = min(max(decided) + rebalance + execution["lag"], len(market.dates) - 1)
    expected = reference.navs(market, Execution(**execution), rule, decided, end, overlay, costs)
    np.testing.assert_allclose(result.nav[1:] * costs.capital, expected[1:], rtol=1e-9)
    assert np.prod(1 + result.returns) == pytest.approx(result.nav[-1])


@settings(max_examples=60)
@given(seeds, st.integers(1, 4), st.integers(0, 4), overlays, cost_settings, rebalances, executions)
def test_the_band_matches_a_plain_loop(seed, k, slack, overlay, costs, rebalance, execution):
    market, (_, scores) = rough_market(seed), forecasts(seed)
    strategy = Strategy(top_k=k, hold_until=k + slack, overlay=overlay)
    result = backtest(market, scores, scores, strategy, costs, rebalance, execution)

    def rule(bar, held):
        return reference.band(scores[bar], held, k, k + slack), True

    assert_matches_the_loop(result, market, rule, overlay, costs, rebalance, execution)


@settings(max_examples=30)
@given(seeds, st.integers(2, 5), st.integers(1, 2), rebalances, executions)
def test_the_swap_rule_matches_qlibs_steps(seed, k, swap, rebalance, execution):
    close = 50 * np.exp(np.random.default_rng(seed).normal(0, 0.02, (70, 9)).cumsum(axis=0))
    others = {"high": close * 1.01, "low": close * 0.99, "volume": close, "delisting_return": close * np.nan}
    market, (_, scores) = market_of(close, open=close * 1.005, **others), forecasts(seed)
    scores[np.arange(SCORED), np.arange(SCORED) % 9] = np.nan
    result = backtest(market, scores, scores, Strategy(top_k=k, swap=swap), Costs(), rebalance, execution)

    def rule(bar, held):
        return reference.dropout(scores[bar], held, k, swap), True

    assert_matches_the_loop(result, market, rule, None, Costs(), rebalance, execution)


@settings(max_examples=60)
@given(seeds, any_strategy(), cost_settings, rebalances, executions)
def test_nothing_fills_against_the_market_and_a_long_book_does_not_borrow(
    seed, strategy, costs, rebalance, execution
):
    market = rough_market(seed)
    free = costs.model_copy(update={"whole_shares": False, "min_trade": 0, "financing_bps": 0}).flat()
    trades = backtest(market, *forecasts(seed), strategy, free, rebalance, execution).trades
    prices = market.open if execution.get("fill") else market.close
    for bar, name, value, shares in zip(trades.bar, trades.symbol, trades.value, trades.shares, strict=True):
        if (bar, name) != (30, 2):
            assert reference.can_trade(market, free, name, bar, prices[bar, name], value > 0)
            assert abs(shares) <= (free.max_volume_share or np.inf) * market.volume[bar, name] * (1 + 1e-9)
    if strategy.long_only and not free.interest_bps:
        assert np.bincount(trades.bar, trades.value, 1).cumsum().max() <= free.capital * (1 + 1e-8)


@settings(max_examples=60)
@given(seeds, any_strategy(), cost_settings, rebalances, executions)
def test_cash_plus_holdings_is_nav(seed, strategy, costs, rebalance, execution):
    market = rough_market(seed)
    result = backtest(market, *forecasts(seed), strategy, costs, rebalance, execution)
    trades, end = result.trades, result.bars[-1]
    last = np.maximum.accumulate(np.where(np.isfinite(market.close), np.arange(70)[:, None], 0))
    priced = last[trades.bar, trades.symbol], trades.symbol
    units = np.bincount(
        trades.symbol, trades.value / trades.price * (market.raw_close / market.close)[priced], 9
    )
    holdings = units * market.close[last[end], np.arange(9)]
    cash = costs.capital - (trades.value + trades.cost).sum() - result.borrow_cost - result.financing_cost
    cash += result.interest
    nav = result.nav[-1] * costs.capital
    assert cash + holdings.sum() == pytest.approx(nav, rel=1e-9)
    assert result.book.cash == pytest.approx(cash / nav, abs=1e-9)
    np.testing.assert_allclose(
        np.bincount(result.book.symbol, result.book.weight, 9), holdings / nav, atol=1e-9
    )
    np.testing.assert_allclose(trades.shares * trades.price, trades.value)
    assert trades.cost.sum() == pytest.approx(result.trading_cost + result.impact_cost)


@settings(max_examples=60)
@given(seeds, any_strategy(ties=False), cost_settings, rebalances, executions, st.permutations(range(9)))
def test_the_order_of_symbols_changes_nothing(seed, strategy, costs, rebalance, execution, order):
    market, (scores, labels) = rough_market(seed), forecasts(seed)
    shuffled = replace(
        market,
        symbols=tuple(market.symbols[place] for place in order),
        **{name: getattr(market, name)[:, order] for name in MATRICES},
    )
    first = backtest(market, scores, labels, strategy, costs, rebalance, execution)
    second = backtest(shuffled, scores[:, order], labels[:, order], strategy, costs, rebalance, execution)
    np.testing.assert_allclose(second.nav, first.nav, rtol=1e-8)


@settings(max_examples=60)
@given(seeds, any_strategy(), cost_settings, rebalances, executions, st.integers(5, 55))
def test_later_data_changes_nothing_earlier(seed, strategy, costs, rebalance, execution, cut):
    def spliced(past, future, start=cut):
        return np.concatenate([past[:start], future[start:]])

    market, other = rough_market(seed), rough_market(seed + 1)
    (scores, labels), (new_scores, new_labels) = forecasts(seed), forecasts(seed + 1)
    changed = replace(
        market, **{name: spliced(getattr(market, name), getattr(other, name)) for name in MATRICES}
    )
    new_scores, new_labels = spliced(scores, new_scores), spliced(labels, new_labels, cut - 3)
    first = backtest(market, scores, labels, strategy, costs, rebalance, execution)
    second = backtest(changed, new_scores, new_labels, strategy, costs, rebalance, execution)
    np.testing.assert_array_equal(second.nav[:cut], first.nav[:cut])
    np.testing.assert_array_equal(dense(second.weights, (70, 9))[:cut], dense(first.weights, (70, 9))[:cut])


def test_threads_and_recording_change_nothing():
    engine = backtester(rough_market(0), SCORED, 2)
    strategy = Strategy(top_k=3, long_short=True, allocator="risk_parity", allocator_window=15)

    def nav(seed, record=False):
        return engine.run(forecasts(seed)[0].ravel(), strategy, Costs(cost_bps=seed), record=record).nav

    np.testing.assert_array_equal(map_threads(nav, range(20)), [nav(seed, True) for seed in range(20)])
