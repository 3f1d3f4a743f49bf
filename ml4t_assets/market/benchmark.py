"""What a strategy is measured against: an index's prices, or its weights."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from ml4t_assets.arrays import Floats
from ml4t_assets.errors import InputError
from ml4t_assets.market.bars import Market
from ml4t_assets.market.stamps import matching_days

# The longest holiday over which an index's last price still stands, as at the Chinese New Year.
_HOLIDAY = np.timedelta64(12, "D")


@dataclass(frozen=True, eq=False)
class Benchmark:
    """A benchmark on a market's bars.

    Attributes:
        returns: (dates,), from the previous bar's close to this one's. NaN where unknown, as on the first bar.
        weights: (dates, symbols), as known at each close. A row sums to 1, or is all 0 before the first
            weights. None for a benchmark that is only a price series.

    >>> from datetime import date
    >>> index = pl.DataFrame({"timestamp": [date(2024, 3, 4), date(2024, 3, 5)], "symbol": "X", "close": [4.0, 5.0]})
    >>> Benchmark.from_prices(index, Market.from_prices(index)).returns.tolist()
    [nan, 0.25]
    """

    name: str
    returns: Floats
    weights: Floats | None = None

    @classmethod
    def from_prices(cls, table: pl.DataFrame, market: Market) -> "Benchmark":
        """From one symbol's prices, as `load_benchmark` gives them. Its total return is used if it has one."""
        if not table.height:
            return cls("the benchmark", np.full(len(market.dates), np.nan))
        name, own = table["symbol"][0], Market.from_prices(table)
        close = np.fmax.reduce(own.close, axis=1)
        days, close = matching_days(own.dates)[np.isfinite(close)], close[np.isfinite(close)]
        bars = matching_days(market.dates)
        if min(len(days), len(bars)) > 3 and np.median(np.diff(days)) > 3 * np.median(np.diff(bars)):
            raise InputError(f"The benchmark {name} has fewer bars than the prices. Give it as frequently.")
        last = np.searchsorted(days, bars, "right") - 1
        # A bar after the benchmark's last price may only be waiting for the file to be brought up to date.
        waiting = market.dates > days[-1] + (3 if np.any(bars != market.dates) else 0)
        level = np.where((last >= 0) & (bars - days[last] <= _HOLIDAY) & ~waiting, close[last], np.nan)
        return cls(name, np.append(np.nan, level[1:] / level[:-1] - 1))

    @classmethod
    def from_weights(cls, table: pl.DataFrame, market: Market) -> "Benchmark":
        """From `timestamp, symbol, weight`, as `load_weights` gives them.

        Each date's rows replace all earlier ones at the first close on or after it, and drift with prices until
        the next. They are scaled to sum to 1 over the names that have a price. A name that ends is sold.
        """
        bars = np.searchsorted(market.dates, table["timestamp"].to_numpy())
        column = market.columns(table["symbol"], bars)
        if table.height and (column < 0).all():
            raise InputError("No symbol of the benchmark's weights has prices. Spell them as the prices do.")
        table = table.with_columns(column=column, bar=bars)
        latest = pl.col("timestamp") == pl.col("timestamp").max().over("bar")
        stated = table.filter(latest, pl.col("column") >= 0).partition_by("bar", as_dict=True)
        returns, weights = np.full(len(market.dates), np.nan), np.zeros(market.close.shape)
        held, last = np.zeros(len(market.symbols)), np.full(len(market.symbols), np.nan)
        for bar, close in enumerate(market.close):
            ended = market.ends == bar
            growth = np.nan_to_num(np.where(ended, market.final_close, close) / last, nan=1.0)
            last[ended] = np.nan
            if held.any():
                returns[bar] = held @ growth - 1
            held = held * growth * np.isfinite(last)
            last = np.where(np.isfinite(close), close, last)
            if (rows := stated.get((bar,))) is not None:
                held = np.bincount(rows["column"], rows["weight"], len(held)) * np.isfinite(last)
            if held.sum() > 0:
                weights[bar] = held = held / held.sum()
        return cls("the benchmark's weights", returns, weights)
