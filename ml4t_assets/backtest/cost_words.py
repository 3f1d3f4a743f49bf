"""A backtest's costs, in words."""

from collections.abc import Mapping
from typing import Any

_WORDS = {
    "spread_paid": "{:.0%} of the options' half-spread",
    "commission": "{:g} a contract",
    "cost_bps": "{:g} bp a side",
    "buy_bps": "{:g} bp to buy",
    "sell_bps": "{:g} bp to sell",
    "cost_bps_by_era": "other rates in some years",
    "cost_bps_by_symbol": "other rates for some names",
    "commission_per_share": "{:g} a share in commission",
    "min_fee": "at least {:g} a trade",
    "half_spread": "a half-spread of {:g} a share",
    "half_spread_by_symbol": "other spreads for some names",
    "impact": "market impact with a coefficient of {:g}",
    "borrow_bps": "{:g} bp a year to borrow",
    "financing_bps": "{:g} bp a year on negative cash",
}


def cost_words(settings: Mapping[str, Any]) -> list[str]:
    """A phrase for each cost that these settings charge."""
    if (sides := [settings.get(side) for side in ("buy_bps", "sell_bps")]) != [None, None]:
        buy, sell = (settings["cost_bps"] if rate is None else rate for rate in sides)
        settings = {**settings, "cost_bps": 0, "buy_bps": buy, "sell_bps": sell}
    return [words.format(settings[name]) for name, words in _WORDS.items() if settings.get(name)]
