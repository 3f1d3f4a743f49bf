"""The faults of real price files, put into clean tables."""

from datetime import timedelta

import numpy as np
import polars as pl

from tests.markets import random_prices

DAY = pl.col("timestamp")
OHLC = ["open", "high", "low", "close"]
MATRICES = (*OHLC, "raw_close", "volume")


def is_name(*names):
    return pl.col("symbol").is_in(names)


def scaled(prices, where, factor, columns=OHLC):
    return prices.with_columns(pl.col(columns) * pl.when(where).then(factor).otherwise(1.0))


def coin(first, last, name="COIN", seed=1):
    """A name that trades every day."""
    days = pl.date_range(first, last, eager=True)
    return random_prices(1, len(days), seed).with_columns(timestamp=days, symbol=pl.lit(name))


def dirtied(prices, seed):
    """The prices with stray rows, bad prints, changes of unit and a seven-day name, and what they should give.

    That is the clean table with the new name's weekdays, less each row on which a wild price first shows.
    """
    rng = np.random.default_rng(seed)
    days, names = prices["timestamp"].unique().sort(), prices["symbol"].unique().sort()
    dirty = pl.concat([prices, coin(days[0], days[-1], seed=seed)])
    clean = dirty.filter(DAY.is_in(days.implode()))
    for bar in rng.choice(np.arange(12, len(days) - 3, 4), 8, replace=False).tolist():
        name, factor = is_name(rng.choice(names)), float(rng.choice([0.001, 0.01, 100, 1000]))
        if dirty.filter(name, DAY.is_between(days[bar - 2], days[bar + 1])).height < 4:
            continue
        if rng.random() < 0.4:
            dirty = scaled(dirty, name & (days[bar] <= DAY), factor)
        else:
            columns = OHLC if rng.random() < 0.5 else ["close"]
            dirty = scaled(dirty, name & (days[bar] == DAY), factor * rng.uniform(0.3, 3), columns)
        clean = clean.filter(~(name & (days[bar] == DAY)))
    for friday in days.head(-1).filter(days.head(-1).dt.weekday() == 5).sample(3, seed=seed):
        stray = prices.filter(friday == DAY).sample(int(rng.integers(1, len(names) // 2)), seed=seed)
        dirty = pl.concat([dirty, stray.with_columns(DAY + timedelta(int(rng.integers(1, 3))))])
    return dirty.sort("symbol", "timestamp"), clean.sort("symbol", "timestamp")


def assert_same(market, expected, rtol=0.0):
    assert (market.dates.tolist(), market.symbols) == (expected.dates.tolist(), expected.symbols)
    for name in MATRICES:
        np.testing.assert_allclose(getattr(market, name), getattr(expected, name), rtol=rtol, err_msg=name)
    assert (market.tradable == expected.tradable).all()
