"""Cases small enough to work by hand."""

import numpy as np
import pytest
from numpy import nan
from pytest import approx

from ml4t_assets.backtest.decisions import Decisions
from ml4t_assets.backtest.engine import Backtester
from ml4t_assets.backtest.settings import Costs, Execution, Overlay, Strategy
from ml4t_assets.errors import InputError
from tests.backtest.setups import FREE, backtester, market_of, run

ALL = Strategy(portfolio="equal_weight")
BOTH_ENDS = Strategy(top_k=1, long_short=True)


def test_a_decision_does_not_earn_the_move_before_its_fill():
    result = run(market_of([100, 110, 99]), [1], ALL, lag=1)
    assert result.nav == approx([1, 1, 0.9])
    assert (result.return_bars.tolist(), result.returns) == ([2], approx([-0.1]))


def test_an_open_fill_earns_the_rest_of_its_bar():
    result = run(market_of([100, 110, 99], open=[[90], [88], [50]]), [1], ALL, lag=1, fill="open")
    assert (result.return_bars.tolist(), result.returns) == ([1, 2], approx([0.25, -0.1]))


@pytest.mark.parametrize("lag", [0, 1, 2])
def test_nav_starts_at_one_and_the_first_return_carries_the_entry_cost(lag):
    result = run(market_of([10] * 20), [[1]] * 4, ALL, Costs(cost_bps=10), rebalance=3, lag=lag)
    assert result.nav[0] == 1
    assert result.bars.tolist() == list(range(3 + lag + 3 + 1))
    assert (result.return_bars[0], result.returns[0]) == (lag + 1, approx(-0.001))


def test_a_delisted_name_keeps_its_loss_and_is_counted():
    result = run(market_of([[10, 10], [8, 11], [nan, 12]]), [1, 1], ALL)
    assert (result.nav, result.stale_exits) == (approx([1, 0.95, 1]), 1)


@pytest.mark.parametrize("end", range(2, 14))
def test_a_delisting_return_is_booked_once_on_the_next_bar_wherever_the_backtest_ends(end):
    market = market_of([10, 8] + [nan] * 12, delisting_return=[[nan], [-0.5]] + [[nan]] * 12)
    result = run(market, [1], ALL, rebalance=end)
    assert result.nav == approx([1, 0.8] + [0.4] * (end - 1))
    assert (result.stale_exits, result.trades.bar[-1], result.trades.price[-1]) == (1, 2, 4)


def test_a_delisting_return_on_the_last_bar_of_the_data_is_booked():
    assert run(market_of([10, 8], delisting_return=[[nan], [-0.5]]), [1], ALL).nav == approx([1, 0.4])


@pytest.mark.parametrize("halt", [9, 11, 60])
def test_a_halted_name_books_its_gap_when_it_reopens_and_its_money_buys_nothing_meanwhile(halt):
    close = np.array([[10, 10]] + [[nan, 10]] * halt + [[2, 10], [2, 11]])
    result = run(market_of(close), [[2, 1]] + [[1, 2]] * (halt + 1), Strategy(top_k=1), rebalance=1)
    assert result.nav == approx([1] * (halt + 1) + [0.2, 0.22])
    assert result.trades.bar.tolist() == [0, halt + 1, halt + 1]


def test_a_name_with_no_price_for_over_a_year_leaves_at_its_last():
    market = market_of([[10, 10], [8, 10]] + [[nan, 10]] * 298)
    result = run(market, [2, 1], Strategy(top_k=1), rebalance=299)
    assert (market.dates[result.trades.bar[-1]] - market.dates[1]).astype(int) in range(366, 370)
    assert (result.nav[-1], result.book.cash, result.stale_exits) == approx((0.8, 1, 1))


def test_a_halt_over_a_gap_between_runs_is_booked_when_the_name_reopens():
    market, bar = market_of([10, 10, 10] + [nan] * 5 + [2] + [4] * 6), np.array([0, 1, 12])
    decisions = Decisions.schedule(market.dates, bar, np.zeros_like(bar), 1, breaks=[12])
    result = Backtester(market, Execution(), decisions).run(np.ones(3), ALL, FREE)
    assert (result.trades.bar.tolist(), result.nav[-1]) == ([1, 8, 13], approx(0.2))


def test_an_order_for_a_name_without_a_price_waits_for_one():
    result = run(market_of([[10, 10], [nan, 10], [20, 10], [22, 10]]), [1, 1], ALL, lag=1)
    assert (result.nav[-1], result.untraded, result.trades.bar.tolist()) == (approx(1.05), 1, [1, 2])


def test_the_next_decision_replaces_an_order_that_is_still_waiting():
    market = market_of([[10, 10], [nan, 10], [nan, 10], [20, 10]])
    assert run(market, [[2, 1], [1, 2]], Strategy(top_k=1), rebalance=1, lag=1).trades.symbol.tolist() == [1]


@pytest.mark.parametrize(("move", "long_fills", "short_fills"), [(1.1, 2, 1), (0.9, 1, 2), (1.03, 1, 1)])
def test_a_locked_bar_stops_orders_in_its_own_direction_only(move, long_fills, short_fills):
    close = np.array([[10, 10], [10 * move, 10], [10, 10]])
    spread = np.array([[0.1, 0.1], [0, 0.1], [0.1, 0.1]])
    market = market_of(close, high=close + spread, low=close - spread)
    for scores, bar in (([2, 1], long_fills), ([1, 2], short_fills)):
        trades = run(market, scores, BOTH_ENDS, lag=1).trades
        assert trades.bar[trades.symbol == 0].tolist() == [bar]


@pytest.mark.parametrize(("first", "fills"), [(9.9, [2]), (9.09, [3])], ids=["fund", "new listing"])
def test_a_name_that_has_never_had_a_range_is_locked_unless_it_has_made_small_moves(first, fills):
    close = [[first], [10], [11], [11.1]]
    assert run(market_of(close, high=close, low=close), [1], ALL, lag=2).trades.bar.tolist() == fills


def test_a_price_limit_is_measured_at_the_price_of_the_fill():
    market, costs = market_of([100, 109.5, 110], open=[[100], [101], [110]]), Costs(price_limit=0.095)
    assert run(market, [1], ALL, costs, lag=1).trades.bar.tolist() == [2]
    assert run(market, [1], ALL, costs, lag=1, fill="open").trades.bar.tolist() == [1]


def test_an_order_takes_its_share_of_each_bars_volume_until_it_is_done():
    costs = FREE.model_copy(update={"max_volume_share": 0.1})
    result = run(market_of([10] * 5, volume=[[400]] * 5), [1], ALL, costs)
    assert (result.trades.shares, result.capped) == (approx([40, 40, 20]), 1)


def test_each_side_pays_its_own_rate_and_at_least_the_fee():
    costs = Costs(buy_bps=5, sell_bps=15, min_fee=1, capital=1000)
    assert run(market_of([[10, 10]] * 2), [2, 1], BOTH_ENDS, costs).trades.cost == approx([1, 1.5])


def test_cash_earns_interest():
    costs = Costs(interest_bps=252, cost_bps=0)
    assert run(market_of([[10, 10]] * 3), [2, 1], BOTH_ENDS, costs).returns == approx([1e-4] * 2)


@pytest.mark.parametrize("missing", [nan, np.inf])
def test_a_missing_score_is_never_ranked(missing):
    weights = run(market_of([[10] * 4] * 2), [3, missing, 2, 1], BOTH_ENDS).weights
    assert (weights.symbol.tolist(), weights.weight.tolist()) == ([0, 3], [1, -1])


def test_names_tied_at_the_cut_share_what_is_left():
    result = run(market_of([[100] * 4, [104, 101, 103, 102]]), [3, 2, 2, 1], Strategy(top_k=2))
    assert (result.weights.weight.tolist(), result.returns) == ([0.5, 0.25, 0.25], approx([0.03]))


@pytest.mark.parametrize(
    "strategy", [BOTH_ENDS, Strategy(top_k=2, allocator="hrp"), Strategy(portfolio="demeaned")]
)
def test_a_constant_score_holds_nothing(strategy):
    result = run(market_of([[100] * 3, [101, 102, 103]]), [0.1] * 3, strategy, Costs())
    assert (len(result.weights.bar), result.nav.tolist(), result.turnover) == (0, [1, 1], 0)


def test_k_is_cut_on_thin_dates_and_refused_if_every_date_is_thin():
    market, scores = market_of([[10] * 4] * 3), [[1, 2, 3, 4], [1, 2, 3, nan]]
    result = run(market, scores, Strategy(top_k=2, long_short=True), rebalance=1)
    assert (result.cut_dates, result.weights.weight[-2:].tolist()) == (1, [-1, 1])
    with pytest.raises(InputError, match="needs 6 names"):
        run(market, scores, Strategy(top_k=3, long_short=True), rebalance=1)


def test_costs_fall_on_the_trade_from_drifted_weights():
    market = market_of([[10, 10], [12, 8], [12, 8]])
    result = run(market, [[1, 1]] * 2, ALL, Costs(cost_bps=10, capital=1000), rebalance=1)
    assert np.bincount(result.trades.bar, np.abs(result.trades.value)) == approx([1000, 200])
    assert np.bincount(result.trades.bar, result.trades.cost) == approx([1, 0.2])
    assert result.turnover == approx((1 + 200 / 999) * 252 / 2)


def test_per_share_costs_and_whole_shares_use_raw_prices():
    costs = Costs(cost_bps=0, commission_per_share=0.5, capital=1000, whole_shares=True)
    trades = run(market_of([10, 10], raw_close=[[300], [300]]), [1], ALL, costs).trades
    assert (trades.price[0], trades.value[0], trades.cost[0]) == approx((300, 900, 1.5))


def test_ruin_ends_the_run_and_never_recovers():
    result = run(market_of([[10, 10], [10, 15], [10, 25], [10, 8]]), [2, 1], BOTH_ENDS)
    assert (result.nav.tolist(), result.returns.tolist()) == ([1, 0.5, 0], [-0.5, -1])
    assert (result.solvent, result.return_bars.tolist(), result.book) == (False, [1, 2], None)


@pytest.mark.parametrize("lag", [0, 1])
def test_ruin_by_the_entry_cost_is_a_return_of_minus_one(lag):
    result = run(market_of([10] * 5), [1], ALL, Costs(cost_bps=20_000), lag=lag)
    assert (result.solvent, result.returns.tolist(), result.return_bars.tolist()) == (False, [-1], [lag])


def test_a_stop_exits_at_the_next_fill_and_waits_for_the_next_rebalance():
    strategy = Strategy(portfolio="equal_weight", overlay=Overlay(stop_loss=0.05))
    result = run(market_of([100, 100, 95, 90, 50, 60, 66]), [[1]] * 5, strategy, rebalance=4, lag=1)
    assert (result.nav, result.overlay_exits) == (approx([1, 1, 0.95, 0.9, 0.9, 0.9, 0.99]), 1)


def test_the_final_book_marks_exits_that_are_yet_to_fill():
    strategy = Strategy(portfolio="equal_weight", overlay=Overlay(trailing_stop=0.1))
    book = run(market_of([[10, 10], [10, 10], [14, 10], [12, 12]]), [1, 1], strategy, lag=1).book
    assert (book.weight.tolist(), book.exiting.tolist()) == ([0.5, 0.5], [True, False])


def test_a_decision_on_the_last_bar_still_has_targets():
    weights = backtester(market_of([[10, 10]] * 2), 2, 1).targets(np.array([1.0, 2, 2, 1]), Strategy(top_k=1))
    assert (weights.bar.tolist(), weights.symbol.tolist()) == ([0, 1], [1, 0])


def test_the_book_is_closed_between_runs_and_idle_bars_are_left_out():
    market, bar = market_of(100 * 1.01 ** np.arange(30)), np.array([0, 1, 2, 20, 21])
    decisions = Decisions.schedule(market.dates, bar, np.zeros_like(bar), 2, breaks=[20])
    result = Backtester(market, Execution(), decisions).run(np.ones(5), ALL, FREE)
    assert result.bars.tolist() == [0, 1, 2, 3, 4, 5, 20, 21, 22, 23]
    assert (result.return_bars.tolist(), result.returns) == ([2, 3, 4, 5, 22, 23], approx([0.01] * 6))
    assert result.trades.bar.tolist() == [1, 5, 21]


def test_options_that_the_data_cannot_serve_are_refused():
    with pytest.raises(InputError, match="open prices"):
        run(market_of([10, 11]), [1], ALL, lag=1, fill="open")
    with pytest.raises(InputError, match="volumes"):
        run(market_of([10, 11]), [1], ALL, Costs(impact=1))
    with pytest.raises(InputError, match="volumes"):
        run(market_of([10, 11]), [1], ALL, Costs(max_volume_share=0.1))
