"""A backtest's history as tables of dates and symbols."""

import numpy as np
import polars as pl

from ml4t_assets.arrays import Dates
from ml4t_assets.backtest.result import Backtest, Trades, Weights


def nav_table(backtest: Backtest, dates: Dates) -> pl.DataFrame:
    """`net_return` and `gross_return` are null on the bars before statistics start."""
    returns = np.full((2, len(backtest.bars)), np.nan)
    returns[:, np.searchsorted(backtest.bars, backtest.return_bars)] = (
        backtest.returns,
        backtest.gross_returns,
    )
    columns = {"timestamp": dates[backtest.bars], "nav": backtest.nav}
    return pl.DataFrame(columns | {"net_return": returns[0], "gross_return": returns[1]}, nan_to_null=True)


def weights_table(backtest: Backtest, dates: Dates, symbols: tuple[str, ...]) -> pl.DataFrame:
    """Target weights, by decision date."""
    assert backtest.weights is not None
    return keyed_table(backtest.weights, dates, symbols)


def trades_table(backtest: Backtest, dates: Dates, symbols: tuple[str, ...]) -> pl.DataFrame:
    """Fills, by the date on which they happen."""
    assert backtest.trades is not None
    return keyed_table(backtest.trades, dates, symbols + backtest.contracts)


def keyed_table(rows: Weights | Trades, dates: Dates, symbols: tuple[str, ...]) -> pl.DataFrame:
    columns = rows._asdict()
    keys = {
        "timestamp": dates[columns.pop("bar")],
        "symbol": pl.Series(symbols).gather(columns.pop("symbol")),
    }
    return pl.DataFrame(keys | columns)
