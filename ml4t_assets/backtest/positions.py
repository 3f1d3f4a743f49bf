"""What a backtest held at every close. It follows from the trades and the prices, so no backtest stores it."""

import numpy as np
import polars as pl

from ml4t_assets.backtest.result import Backtest
from ml4t_assets.backtest.tables import nav_table, trades_table
from ml4t_assets.market.bars import Market


def marks_table(market: Market, first_bar: int) -> pl.DataFrame:
    """`timestamp`, `symbol` and the adjusted `price` at which a position is valued, until its security ends."""
    bars = np.arange(len(market.dates), dtype=np.int32)[:, None]
    priced = np.maximum.accumulate(np.where(market.close > 0, bars, np.int32(-1)), axis=0)
    bar, symbol = np.nonzero((priced >= 0) & (bars >= first_bar) & (bars < market.ends))
    keys = {"timestamp": market.dates[bar], "symbol": pl.Series(market.tickers).gather(symbol)}
    return pl.DataFrame(keys | {"price": market.close[priced[bar, symbol], symbol]})


def positions_table(nav: pl.DataFrame, trades: pl.DataFrame, marks: pl.DataFrame) -> pl.DataFrame:
    """`timestamp`, `symbol` and `weight`, a share of NAV. Straddles have no rows."""
    closes = marks.join(trades, on="symbol", how="semi", maintain_order="left")
    closes = closes.join(nav.filter(pl.col("nav") > 0), on="timestamp", maintain_order="left")
    held = closes.join_asof(
        trades.select("timestamp", "symbol", "units"), on="timestamp", by="symbol", check_sortedness=False
    )
    weight = pl.col("units") * pl.col("price") / pl.col("nav")
    return held.filter(pl.col("units").fill_nan(0) != 0).select("timestamp", "symbol", weight=weight)


def positions_of(backtest: Backtest, market: Market) -> pl.DataFrame:
    """A recorded backtest's `timestamp`, `symbol` and `weight` at every close."""
    trades = trades_table(backtest, market.dates, market.tickers)
    return positions_table(
        nav_table(backtest, market.dates), trades, marks_table(market, int(backtest.bars[0]))
    )
