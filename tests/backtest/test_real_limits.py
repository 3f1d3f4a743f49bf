"""On Chinese shares, an independent reading of the file agrees that nothing traded while it could not."""

import numpy as np
import polars as pl
import pytest

from ml4t_assets.backtest.decisions import Decisions
from ml4t_assets.backtest.engine import Backtester
from ml4t_assets.backtest.positions import positions_of
from ml4t_assets.backtest.settings import Costs, Execution, Strategy
from ml4t_assets.backtest.tables import trades_table
from ml4t_assets.market.bars import Market
from ml4t_assets.market.reading import Layout, load_prices


@pytest.fixture(scope="module")
def rows(market_data):
    if not (market_data / "csi300.parquet").exists():
        pytest.skip("needs csi300.parquet in $ML4T_DATA")
    rows = pl.read_parquet(market_data / "csi300.parquet")
    return rows.filter(pl.col("timestamp").dt.year().is_between(2014, 2016)).sort("symbol", "timestamp")


@pytest.fixture(scope="module")
def market(rows):
    return Market.from_prices(load_prices(rows, Layout()).table)


@pytest.mark.parametrize("limit", [None, 0.095])
def test_a_book_that_chases_the_biggest_moves_never_trades_a_suspended_or_locked_bar(rows, market, limit):
    bar, symbol = np.nonzero(market.tradable[1:] & market.tradable[:-1])
    moves = market.close[bar + 1, symbol] / market.close[bar, symbol]
    engine = Backtester(market, Execution(), Decisions.schedule(market.dates, bar + 1, symbol, 2))
    result = engine.run(moves, Strategy(top_k=30), Costs(cost_bps=0, price_limit=limit))
    facts = rows.with_columns(move=pl.col("adj_close").pct_change().over("symbol"))
    trades = trades_table(result, market.dates, market.tickers).join(facts, on=["timestamp", "symbol"])
    ended = {market.tickers[column] for column in np.flatnonzero(market.ends <= len(market.dates))}
    chased = pl.col("move") * pl.col("value").sign()
    forbidden = (pl.col("volume") == 0) | ((pl.col("high") == pl.col("low")) & (chased > 0.046))
    assert len(trades) > 10_000 and result.untraded > 500
    assert trades.filter(
        forbidden | (chased > (limit or np.inf) + 1e-9), ~pl.col("symbol").is_in(ended)
    ).is_empty()
    assert (
        positions_of(result, market).group_by("timestamp").agg(pl.sum("weight"))["weight"].max() <= 1 + 1e-8
    )
