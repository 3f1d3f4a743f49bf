"""What a strategy is measured against: an index's prices, or its weights."""

from dataclasses import dataclass
from datetime import date, timedelta

import numpy as np
import polars as pl

from ml4t_assets.arrays import Floats
from ml4t_assets.errors import InputError
from ml4t_assets.findings import Finding
from ml4t_assets.market.bar_dates import bar_dates
from ml4t_assets.market.bars import Market
from ml4t_assets.market.stamps import matching_days

# The longest holiday over which an index's last price still stands, as at the Chinese New Year.
_HOLIDAY = np.timedelta64(12, "D")
# Enough to tell how even quarterly bars are stamped.
_RECENT = timedelta(400)


@dataclass(frozen=True, eq=False)
class Benchmark:
    """A benchmark on a market's bars.

    Attributes:
        returns: (dates,), from the previous bar's close to this one's, as known at that close: a bar without a
            price of its own may be a holiday, and counts as one. NaN where unknown, as on the first bar.
        weights: (dates, symbols), as known at each close. A row sums to 1, or is all 0 before the first
            weights. None for a benchmark that is only a price series.
        pending: how many of the last bars come after its last price.

    >>> index = pl.DataFrame({"timestamp": [date(2024, 3, 4), date(2024, 3, 5)], "symbol": "X", "close": [4.0, 5.0]})
    >>> Benchmark.from_prices(index, Market.from_prices(index)).returns.tolist()
    [nan, 0.25]
    """

    name: str
    returns: Floats
    weights: Floats | None = None
    pending: int = 0

    @property
    def realised(self) -> Floats:
        """The returns that results are measured against. The `pending` bars have none."""
        return np.append(self.returns[: len(self.returns) - self.pending], np.full(self.pending, np.nan))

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
        level = np.where((last >= 0) & (bars - days[last] <= _HOLIDAY), close[last], np.nan)
        pending = market.dates > days[-1] + (3 if np.any(bars != market.dates) else 0)
        return cls(name, np.append(np.nan, level[1:] / level[:-1] - 1), pending=int(pending.sum()))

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

    def lapsed(self, market: Market) -> list[Finding]:
        """A finding if its prices stop before the market's do."""
        if not self.pending:
            return []
        message = (
            f"The benchmark {self.name} has no price from {market.dates[-self.pending]} on. Unless its market "
            "was shut, bring its file up to date."
        )
        return [Finding("lapsed_benchmark", self.pending, message)]


def last_matching_day(prices: pl.DataFrame, until: date) -> date:
    """The last day of a benchmark's rows that belong to the bars up to `until`.

    On weekly or monthly bars that can be a later one, since two files may stamp one period differently.
    """
    recent = prices.filter(pl.col("timestamp").is_between(until - _RECENT, until))
    return max([until, *matching_days(bar_dates(recent)).tolist()])
