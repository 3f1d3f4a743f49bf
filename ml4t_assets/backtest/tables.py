"""A backtest's history as tables of dates and symbols."""

import numpy as np
import polars as pl

from ml4t_assets.arrays import Dates, Floats
from ml4t_assets.backtest.result import Backtest, Trades, Weights


def nav_table(backtest: Backtest, dates: Dates, benchmark: Floats | None = None) -> pl.DataFrame:
    """The returns are null on the bars before statistics start. `benchmark` has one a bar; None is cash."""
    returns, counted = (
        np.full((3, len(backtest.bars)), np.nan),
        backtest.bars.searchsorted(backtest.return_bars),
    )
    returns[:2, counted] = backtest.returns, backtest.gross_returns
    returns[2, counted] = backtest.risk_free if benchmark is None else benchmark[backtest.return_bars]
    columns = dict(zip(("net_return", "gross_return", "benchmark_return"), returns, strict=True))
    return pl.DataFrame({"timestamp": dates[backtest.bars], "nav": backtest.nav} | columns, nan_to_null=True)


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
