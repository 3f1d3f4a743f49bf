"""A seeded market of quoted options whose variance premium is known, and datasets on such tables."""

import numpy as np
import polars as pl
from scipy.stats import norm

from ml4t_assets.backtest.decisions import Decisions
from ml4t_assets.backtest.settings import Execution
from ml4t_assets.instruments.straddles.dataset import straddles_on
from ml4t_assets.instruments.straddles.ledger import StraddleBacktester
from ml4t_assets.instruments.straddles.settings import StraddleRules, StraddleTerms
from ml4t_assets.market.bars import Market
from ml4t_assets.market.reading import load_chains
from ml4t_assets.market.universe import UniverseRules
from ml4t_assets.panel.dataset import Dataset


def quoted_market(markups, n_dates=120, weeks=2, seed=0):
    """Prices and chains. Each stock is a martingale, and its options are priced at (1 + markup) × its volatility.

    A Friday's contracts are listed `weeks` weeks ahead, at seven strikes around the spot of that day.
    """
    rng = np.random.default_rng(seed)
    markups, n = np.asarray(markups), len(markups)
    dates = np.busday_offset("2021-01-04", np.arange(n_dates))
    symbols = np.array([f"S{number:02}" for number in range(n)])
    vol, spread = rng.uniform(0.2, 0.4, n), rng.permutation(np.linspace(0.01, 0.05, n))
    sd = vol * np.sqrt(np.diff(dates, prepend=dates[0]).astype(int) / 365)[:, None]
    close = rng.uniform(80, 200, n) * np.exp(
        np.cumsum(sd * rng.standard_normal(sd.shape) - sd**2 / 2, axis=0)
    )
    prices = pl.DataFrame(
        {"timestamp": np.repeat(dates, n), "symbol": np.tile(symbols, n_dates), "close": close.ravel()}
    )
    grid = np.meshgrid(np.arange(n_dates), np.arange(n), np.arange(weeks), np.arange(-3, 4), [1, -1])
    bar, name, week, rung, sign = (each.ravel() for each in grid)
    expiry = ((bar + 1) // 5 + week) * 5 + 4
    expiration = np.busday_offset(dates[0], expiry)
    strike = np.round(close[np.maximum(expiry - 5 * weeks, 0), name] * (1 + 0.05 * rung * vol[name]), 1)
    spot = close[bar, name]
    total = vol[name] * (1 + markups[name]) * np.sqrt((expiration - dates[bar]).astype(int) / 365)
    d1 = np.log(spot / strike) / total + total / 2
    mid = sign * (spot * norm.cdf(sign * d1) - strike * norm.cdf(sign * (d1 - total)))
    chains = pl.DataFrame(
        {
            "timestamp": dates[bar],
            "symbol": symbols[name],
            "expiration": expiration,
            "strike": strike,
            "right": np.where(sign > 0, "C", "P"),
            "bid": mid * (1 - spread[name] / 2),
            "ask": mid * (1 + spread[name] / 2),
        }
    )
    return prices, chains


def dataset_of(prices, chains, lag=1, families=(), frozen_from=10**6, **rules):
    market = Market.from_prices(prices, screen=False)
    shares = Dataset(market, UniverseRules(), None, lag, "close", families, (), (), frozen_from)
    rules = StraddleRules(**{"days": (7, 14), "stochastic_vol": None} | rules)
    return straddles_on(shares, load_chains(chains).table, rules, "adj_close" in prices.columns)


def backtester_of(dataset, bar, symbol, rebalance="week_end", breaks=(), **terms):
    decisions = Decisions.schedule(dataset.market.dates, bar, symbol, rebalance, breaks=breaks)
    return StraddleBacktester(dataset, Execution(lag=dataset.lag), decisions, StraddleTerms(**terms))


def counts(findings):
    return {finding.kind: finding.count for finding in findings}
