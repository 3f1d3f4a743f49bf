import numpy as np
import polars as pl
import pytest

from ml4t_assets.backtest.decisions import Decisions
from ml4t_assets.backtest.engine import Backtester
from ml4t_assets.backtest.settings import Costs, Execution, Strategy
from ml4t_assets.labels.forward_return import forward_return, known_return
from ml4t_assets.market.bars import Market
from tests.market.faults import DAY, is_name, scaled
from tests.markets import random_prices


def one_name(**columns):
    """Beside a second name that keeps the calendar going."""
    days = np.busday_offset("2024-03-04", np.arange(30))
    first = pl.DataFrame(columns, strict=False).cast(pl.Float64)
    first = first.with_columns(timestamp=days[: len(first)], symbol=pl.lit("A"))
    other = pl.DataFrame({"timestamp": days, "symbol": "B"} | dict.fromkeys(columns, 1.0))
    return Market.from_prices(pl.concat([first, other], how="diagonal"))


def label_at(market, bar, horizon, lag=1, fill="close", symbol=0):
    return forward_return(market, np.array([bar]), np.array([symbol]), horizon, lag, fill).value[0]


def test_a_label_starts_where_the_order_fills():
    market = one_name(close=[100, 110, 99], open=[90, 100, 120])
    assert label_at(market, 0, 1) == pytest.approx(-0.1)
    assert label_at(market, 0, 1, fill="open") == pytest.approx(0.2)
    assert label_at(market, 0, 1, lag=0) == pytest.approx(0.1)


@pytest.mark.parametrize(
    ("close", "adjusted", "expected"), [([100, 51], [50, 51], 0.02), ([50, 49], [49, 49], 0)]
)
def test_a_split_or_dividend_is_no_return(close, adjusted, expected):
    assert label_at(one_name(close=close, adj_close=adjusted), 0, 1, lag=0) == pytest.approx(expected)


def test_a_delisting_loss_reaches_the_label():
    assert label_at(one_name(close=[10, 10, 8]), 0, 5) == pytest.approx(-0.2)
    market = one_name(close=[10, 10, 8], delisting_return=[None, None, -0.5])
    assert label_at(market, 0, 21) == pytest.approx(-0.6)


def test_no_entry_or_no_end_gives_no_label():
    assert np.isnan(label_at(one_name(close=[10, None, 8]), 0, 1))
    assert np.isnan(label_at(one_name(close=[10] * 30), 24, 5))


def test_an_unsettled_label_is_known_only_so_far():
    market, at = one_name(close=[10, 10, 11, 12, 50]), np.array([0])
    assert known_return(market, at, at + 3, at, 3, 1, "close") == pytest.approx([0.2])


@pytest.mark.parametrize(("n_bars", "now", "expected"), [(2, 1, np.nan), (4, 3, 0.1), (9, 3, 0.1)])
def test_an_unsettled_label_waits_for_a_shut_exchange_however_many_bars_follow(n_bars, now, expected):
    close, at = np.array([[10.0, 10, 20, 22, 23, 24, 25, 26, 27]]).T[:n_bars], np.array([0])
    days, shut = np.busday_offset("2024-03-04", np.arange(n_bars)), np.arange(n_bars)[:, None] == 1
    known = known_return(Market(days, ("A",), close, close, shut=shut), at, at + now, at, 5, 1, "close")
    np.testing.assert_allclose(known, [expected])


@pytest.mark.parametrize("seed", range(3))
def test_a_label_is_what_the_ledger_earns_on_that_name(seed):
    """Bought on one decision and sold on the next, through a halt, a suspension, a delisting or a crash."""
    prices, rng = random_prices(5, 80, seed), np.random.default_rng(seed)
    bar = DAY.rank("dense") - 1
    prices = scaled(prices, ~is_name("S000") & (bar >= 30), 0.3).with_columns(
        delisting_return=pl.when(is_name("S003") & (bar == 29)).then(-0.4)
    )
    carried = is_name("S002") & bar.is_between(30, 45)
    prices = scaled(
        scaled(prices, carried, 0, ["volume"]), carried, prices["close"][2 * 80 + 29] / pl.col("close")
    )
    market = Market.from_prices(
        prices.filter(~(is_name("S001") & bar.is_between(30, 55)), ~(is_name("S003") & (bar >= 30)))
    )
    for first, symbol in zip([*rng.integers(10, 29, 16), 22], [*rng.integers(1, 5, 16), 4], strict=True):
        keys = np.repeat([first, first + 7], 2), np.array([0, symbol] * 2)
        decisions = Decisions.schedule(market.dates, *keys, 1, step_bars=40)
        scores = np.array([0.0, 1.0, np.nan, np.nan])
        backtest = Backtester(market, Execution(), decisions).run(
            scores, Strategy(top_k=1), Costs(cost_bps=0)
        )
        assert label_at(market, first, 7, symbol=symbol) == pytest.approx(backtest.nav[-1] - 1, abs=1e-12)
