"""Which names may be scored and traded on which bars."""

from typing import Literal

import numpy as np
import polars as pl
from pydantic import Field

from ml4t_assets.arrays import Bools, Floats
from ml4t_assets.errors import InputError
from ml4t_assets.market.bars import Market
from ml4t_assets.market.calendar import bars_per_year
from ml4t_assets.market.symbols import respelled
from ml4t_assets.settings import Settings

# Of daily bars. On slower ones they span the same time.
LIQUIDITY_BARS = 21
PRIOR_YEAR_BARS = 200


class UniverseRules(Settings):
    """Each rule reads only what was known at the bar's close."""

    min_price: float = Field(0, ge=0, description="The close as traded must be above this.")
    min_dollar_volume: float = Field(0, ge=0, description="The mean of close × volume must be above this.")
    liquidity: Literal["trailing", "prior_year"] = Field(
        "trailing", description="Take that mean over the last month, or over the prior calendar year."
    )
    min_history: int = Field(0, ge=0, description="Bars that must have passed since the name's first price.")


def eligibility(market: Market, rules: UniverseRules, members: pl.DataFrame | None = None) -> Bools:
    """A (dates, symbols) mask. `members` has `symbol`, `start` and `end`, both inclusive."""
    eligible = np.isfinite(market.close) & (market.raw_close > rules.min_price)
    if market.suspended is not None:
        eligible &= ~market.suspended
    if rules.min_history:
        first_bar = np.isfinite(market.close).argmax(axis=0)
        eligible &= np.arange(len(market.dates))[:, None] >= first_bar + rules.min_history
    if rules.min_dollar_volume:
        eligible &= _liquid(market, rules)
    if members is not None:
        eligible &= _membership(market, members)
    return eligible


def longest_histories(prices: pl.DataFrame, count: int) -> list[str]:
    """The symbols with the most rows, ties by name. This favours survivors."""
    rows = prices.group_by("symbol").len().sort("len", "symbol", descending=[True, False])
    return sorted(rows["symbol"].head(count))


def _liquid(market: Market, rules: UniverseRules) -> Bools:
    if market.volume is None:
        raise InputError(
            "universe.min_dollar_volume needs a volume column, and the prices have none. Add it, or drop the rule."
        )
    traded = market.raw_close * market.volume
    share = min(bars_per_year(market.dates) / 252, 1)
    if rules.liquidity == "trailing":
        return _trailing_mean(traded, max(round(LIQUIDITY_BARS * share), 1)) > rules.min_dollar_volume
    liquid = np.zeros(traded.shape, dtype=bool)
    years = market.dates.astype("datetime64[Y]")
    for year in np.unique(years):
        prior = traded[years == year - 1]
        bars = np.isfinite(prior).sum(axis=0)
        enough = np.nansum(prior, axis=0) >= rules.min_dollar_volume * bars
        liquid[years == year] = enough & (bars >= PRIOR_YEAR_BARS * share)
    return liquid


def _trailing_mean(traded: Floats, window: int) -> Floats:
    """A bar with no row traded nothing. The mean starts a full window after the name's first bar."""
    first_bar = np.isfinite(traded).argmax(axis=0)
    total = np.nancumsum(traded, axis=0)
    total[window:] -= total[:-window].copy()
    total[np.arange(len(traded))[:, None] < first_bar + window - 1] = np.nan
    return total / window


def _membership(market: Market, members: pl.DataFrame) -> Bools:
    """A spell covers whichever security bore the ticker at the time."""
    columns: dict[str, list[int]] = {}
    for column, ticker in enumerate(market.tickers):
        columns.setdefault(ticker, []).append(column)
    inside = np.zeros(market.close.shape, dtype=bool)
    for ticker, start, end in respelled(members, list(columns)).select("symbol", "start", "end").iter_rows():
        first = np.searchsorted(market.dates, np.datetime64(start)) if start else None
        stop = np.searchsorted(market.dates, np.datetime64(end), side="right") if end else None
        inside[first:stop, columns.get(ticker, [])] = True
    return inside
