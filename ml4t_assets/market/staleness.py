"""The latest prices, and which of them no order may be sized on."""

from datetime import date
from typing import NamedTuple

import numpy as np

from ml4t_assets.market.bars import Market
from ml4t_assets.market.quality import STALE_RUN, in_words

# A change of unit or an unexplained jump may still prove a run of bad prints for this many bars.
SETTLING_BARS = 5


class Doubt(NamedTuple):
    """The date of a name's last trusted price, and why its latest is not trusted, as a phrase."""

    last_fresh: date
    reason: str


def last_prices(market: Market) -> dict[str, float]:
    """Each ticker's last usable close as traded, in the unit in which the file quotes it now."""
    units = np.ones(len(market.symbols))
    for jump in market.jumps:
        units[jump.symbol] *= jump.traded_unit
    prices = market.raw_close[market.last_priced, np.arange(len(units))] * units
    return {
        ticker: float(prices[column]) for ticker, column in _current(market).items() if prices[column] > 0
    }


def doubtful_prices(market: Market) -> dict[str, Doubt]:
    """Every ticker whose last price is suspect, missing or stale, those that ended long ago among them.

    A price is stale if it has stood for STALE_RUN bars, or if it repeats the previous bar's when most others do
    too, as when a vendor carries a whole day forward. A close from before an exchange's day off is not.
    """
    last, close = len(market.dates) - 1, market.close
    fresh = market.tradable[last]
    repeats = close[-STALE_RUN:-1] == close[last]
    whole_day = len(repeats) > 0 and 2 * (repeats[-1] & fresh).sum() > fresh.sum()
    stands = repeats[-1] if whole_day else repeats.all(axis=0) & (len(repeats) == STALE_RUN - 1)
    shut = np.zeros(len(fresh), dtype=bool) if market.shut is None else market.shut[last]
    jumps = {jump.symbol: jump for jump in market.jumps if jump.kind != "split"}
    doubts = {}
    for ticker, column in _current(market).items():
        jump, until = jumps.get(column), last + 1
        if jump and jump.kind in ("unconfirmed", "bad_print") and jump.bar > market.last_priced[column]:
            reason = (
                f"its price of {jump.date} ({in_words(jump.ratio)}) is suspect, and no later one confirms it"
            )
        elif jump and jump.kind in ("unit", "unexplained") and jump.bar > last - SETTLING_BARS:
            reason = f"its jump of {jump.date} ({in_words(jump.ratio)}) is recent and unexplained"
            until = int(np.searchsorted(market.dates, np.datetime64(jump.date)))
        elif market.ends[column] <= last + 1:
            reason = "it has stopped trading"
        elif np.isnan(close[last, column]):
            reason = "it has no price"
        elif not fresh[column] and not shut[column]:
            reason = "it is suspended"
        elif stands[column] and (fresh[column] or not whole_day):
            reason = "its price has stopped moving"
        else:
            continue
        if len(bars := np.flatnonzero(market.tradable[:until, column])):
            moves = np.flatnonzero(np.diff(close[bars, column], prepend=0))
            doubts[ticker] = Doubt(market.dates[bars[moves[-1]]].item(), reason)
    return doubts


def _current(market: Market) -> dict[str, int]:
    """The column of the security that bears each ticker now."""
    columns = {symbol: column for column, symbol in enumerate(market.symbols)}
    current = {symbol: column for symbol, column in columns.items() if symbol not in market.successors}
    return current | {ticker: columns[symbol] for symbol, (ticker, _) in market.successors.items()}
