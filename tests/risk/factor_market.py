"""Seeded prices whose covariance is known."""

from typing import NamedTuple

import numpy as np
import polars as pl

from ml4t_assets.market.bars import Market
from ml4t_assets.market.groups import Groups

SECTORS = ("banks", "energy", "food", "software")


class Truth(NamedTuple):
    market: Market
    groups: Groups
    returns: np.ndarray
    covariance: np.ndarray
    beta: np.ndarray
    own: np.ndarray
    signal: np.ndarray


def market_of(returns, volume=None):
    close = 50 * np.cumprod(1 + np.nan_to_num(returns), axis=0) + 0 * returns
    dates = np.busday_offset("2015-01-02", np.arange(len(close)))
    return Market(
        dates, tuple(f"S{number:03}" for number in range(close.shape[1])), close, close, volume=volume
    )


def sectors_of(market):
    sector = [SECTORS[number % len(SECTORS)] for number in range(len(market.symbols))]
    return Groups.on(pl.DataFrame({"symbol": market.symbols, "sector": sector}), market)


def factor_market(n_dates=700, n=60, seed=0, skill=0.0, persistence=0.9):
    """A market, four sectors and a hidden factor. `signal` has that correlation with the next specific return."""
    rng = np.random.default_rng(seed)
    beta, own = rng.uniform(0.5, 1.5, n), rng.uniform(0.008, 0.02, n)
    sectors = np.eye(len(SECTORS))[np.arange(n) % len(SECTORS)].T
    loadings = np.vstack((0.01 * beta, 0.006 * sectors, rng.normal(0, 0.005, n)))
    signal = rng.normal(size=(n_dates, n))
    for bar in range(1, n_dates):
        signal[bar] = persistence * signal[bar - 1] + np.sqrt(1 - persistence**2) * signal[bar]
    returns = rng.normal(size=(n_dates, len(loadings))) @ loadings + rng.normal(size=(n_dates, n)) * own
    returns[1:] += skill * own * signal[:-1]
    market = market_of(returns, np.full(returns.shape, 2e5))
    return Truth(
        market, sectors_of(market), returns, loadings.T @ loadings + np.diag(own**2), beta, own, signal
    )
