"""A study's costs and limits on trading, as numbers for each bar and symbol."""

import math
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

import numpy as np

from ml4t_assets.arrays import Floats
from ml4t_assets.backtest.settings import Costs
from ml4t_assets.errors import InputError
from ml4t_assets.market.bars import Market

BASIS_POINT = 1e-4


class CostRates(NamedTuple):
    """Rates are fractions of value. A limit that is not set is infinite.

    Attributes:
        rate_by_symbol: replaces the bar's rates, unless it is NaN.
        half_spread, commission: for each share.
        borrow, financing, interest: for one bar.
    """

    buy_by_bar: Floats
    sell_by_bar: Floats
    rate_by_symbol: Floats
    half_spread: Floats
    commission: float
    min_fee: float
    borrow: float
    financing: float
    interest: float
    impact: float
    capital: float
    whole_shares: bool
    min_trade: float
    volume_share: float
    price_limit: float

    def proportional(self, market: Market, bar: int) -> tuple[Floats, Floats]:
        """What it costs to buy and to sell each symbol, with per-share costs at that bar's close if it has one."""
        per_share = np.nan_to_num((self.half_spread + self.commission) / market.raw_close[bar])
        usual = np.isnan(self.rate_by_symbol)
        return (
            np.where(usual, self.buy_by_bar[bar], self.rate_by_symbol) + per_share,
            np.where(usual, self.sell_by_bar[bar], self.rate_by_symbol) + per_share,
        )


def cost_rates(market: Market, costs: Costs, bars_per_year: int) -> CostRates:
    """Lay the costs out on a market. Those that need volumes are refused if it has none."""
    if costs.impact and market.volume is None:
        raise InputError("Market impact needs volumes, and the data has none. Set impact to 0.")
    if costs.max_volume_share and market.volume is None:
        raise InputError("max_volume_share needs volumes, and the data has none. Remove it.")

    def by_bar(own: float | None) -> Floats:
        bps = np.full(len(market.dates), costs.cost_bps if own is None else own, dtype=np.float64)
        for start, level in sorted(costs.cost_bps_by_era.items()):
            bps[market.dates >= np.datetime64(start)] = level
        return bps * BASIS_POINT

    return CostRates(
        buy_by_bar=by_bar(costs.buy_bps),
        sell_by_bar=by_bar(costs.sell_bps),
        rate_by_symbol=_by_symbol(market.tickers, costs.cost_bps_by_symbol, np.nan) * BASIS_POINT,
        half_spread=_by_symbol(market.tickers, costs.half_spread_by_symbol, costs.half_spread),
        commission=float(costs.commission_per_share),
        min_fee=float(costs.min_fee),
        borrow=costs.borrow_bps * BASIS_POINT / bars_per_year,
        financing=costs.financing_bps * BASIS_POINT / bars_per_year,
        interest=costs.interest_bps * BASIS_POINT / bars_per_year,
        impact=float(costs.impact),
        capital=float(costs.capital),
        whole_shares=costs.whole_shares,
        min_trade=float(costs.min_trade),
        volume_share=float(costs.max_volume_share or math.inf),
        price_limit=float(costs.price_limit or math.inf),
    )


def _by_symbol(symbols: Sequence[str], levels: Mapping[str, float], default: float) -> Floats:
    """Each symbol's own level, or else that of the longest pattern that matches it."""
    patterns = sorted(levels, key=lambda pattern: (-len(pattern), pattern))

    def matched(symbol: str) -> float:
        return next((levels[pattern] for pattern in patterns if fnmatchcase(symbol, pattern)), default)

    return np.array([levels[name] if name in levels else matched(name) for name in symbols], dtype=np.float64)
