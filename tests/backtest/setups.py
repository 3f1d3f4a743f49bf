"""Small markets and scores for the backtest tests."""

from dataclasses import replace

import numpy as np

from ml4t_assets.backtest.decisions import Decisions
from ml4t_assets.backtest.engine import Backtester
from ml4t_assets.backtest.settings import Costs, Execution
from ml4t_assets.market.bars import Market

FREE = Costs(cost_bps=0, capital=1000)


def market_of(close, **matrices):
    close = np.array(close, dtype=float).reshape(len(close), -1)
    dates = np.busday_offset("2024-01-02", np.arange(len(close)))
    matrices = {"raw_close": close} | {name: np.array(rows, dtype=float) for name, rows in matrices.items()}
    return Market(dates, tuple(f"S{number:03}" for number in range(close.shape[1])), close, **matrices)


def backtester(market, n_scored, rebalance, **execution):
    """Every symbol has a key on each of the first `n_scored` bars."""
    bar, symbol = np.indices((n_scored, len(market.symbols))).reshape(2, -1)
    return Backtester(
        market, Execution(**execution), Decisions.schedule(market.dates, bar, symbol, rebalance)
    )


def run(market, scores, strategy, costs=FREE, *, rebalance=100, lag=0, fill="close"):
    scores = np.array(scores, dtype=float, ndmin=2)
    return backtester(market, len(scores), rebalance, lag=lag, fill=fill).run(scores.ravel(), strategy, costs)


def dense(weights, shape):
    matrix = np.zeros(shape)
    matrix[weights.bar, weights.symbol] = weights.weight
    return matrix


def rough_market(seed, n_dates=70, n_symbols=9):
    """Prices with dividends, a split, gaps, a late listing, a halt, suspensions, locked bars and two endings."""
    rng = np.random.default_rng(seed)
    shape = (n_dates, n_symbols)
    suspended, locked = rng.random((2, *shape)) < 0.03
    suspended[0] = suspended[29] = False
    moves = np.where(locked, rng.choice([-0.1, 0.1], shape), rng.normal(0, 0.03, shape))
    close = rng.uniform(20, 200, n_symbols) * np.exp(np.cumsum(moves * ~suspended, axis=0))
    close[rng.random(shape) < 0.03] = np.nan
    close[:15, 1] = close[30:, 2] = close[41:, 3] = close[20:34, 4] = np.nan
    close[29, 2] = close[:29, 2][np.isfinite(close[:29, 2])][-1]
    factor = np.cumprod(np.where(rng.random(shape) < 0.03, rng.uniform(1.005, 1.02, shape), 1.0), axis=0)
    factor[35:, 0] *= 2
    delisting = np.full(shape, np.nan)
    delisting[29, 2] = -0.4
    moving = ~(locked | suspended)
    opening = close * np.exp(rng.normal(0, 0.01, shape) * moving)
    market = market_of(
        close,
        raw_close=close / factor,
        open=opening,
        high=np.maximum(opening, close),
        low=np.minimum(opening, close),
        volume=np.where(np.isnan(close), np.nan, rng.lognormal(10, 0.5, shape) * ~suspended),
        delisting_return=delisting,
    )
    return replace(market, suspended=market.volume == 0)
