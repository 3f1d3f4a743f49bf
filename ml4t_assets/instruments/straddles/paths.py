"""Following the very contracts that were sold, from the fill until they expire or must be bought back.

Labels and the ledger both read these paths. A value on a bar uses nothing dated later.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ml4t_assets.arrays import Bools, Floats, Ints
from ml4t_assets.instruments.straddles.pricing import DAYS_A_YEAR, Option, payoff
from ml4t_assets.instruments.straddles.quotes import NONE, pick
from ml4t_assets.instruments.straddles.settings import StraddleRules
from ml4t_assets.instruments.straddles.straddles import Straddles
from ml4t_assets.instruments.straddles.underlying import carried
from ml4t_assets.market.bars import STALE_BARS

# An expiry on a weekend or a holiday settles on the close before it, if that is at most this long ago.
_LONG_WEEKEND = np.timedelta64(3, "D")


@dataclass(frozen=True)
class Sales:
    """The orders that fill.

    Attributes:
        order: each sale's position among the orders.
        entry, expiry: bars. An expiry past the data is counted on in weekdays.
        legs: (2, sales); the rows of the quotes by which the call and the put were chosen.
        premium, half: the two legs' mids and half-spreads at the fill, for one share.
    """

    order: Ints
    symbol: Ints
    entry: Ints
    expiry: Ints
    legs: Ints
    premium: Floats
    half: Floats

    def where(self, kept: Bools) -> "Sales":
        return Sales(**{name: values[..., kept] for name, values in vars(self).items()})


@dataclass(frozen=True)
class Paths:
    """A row for each sale, and a column for each bar from its fill on. Values stand still after `last`.

    Attributes:
        value: the straddle's mark; on the bar on which it closes, the price paid.
        delta: NaN on a bar on which the straddle could not be valued.
        last: the column on which it closes or, if it is still open, on which the path ends.
        settled, bought_back: how it closes, if it does.
    """

    value: Floats
    spot: Floats
    delta: Floats
    last: Ints
    settled: Bools
    bought_back: Bools

    @property
    def closed(self) -> Bools:
        return self.settled | self.bought_back


@dataclass(frozen=True)
class Follower:
    """`spots` and `splits` are (dates, symbols) matrices."""

    straddles: Straddles
    rules: StraddleRules
    lag: int
    spots: Floats
    splits: Bools

    def sell(self, bar: Ints, symbol: Ints) -> Sales:
        """Fill the orders decided on these bars. One without a price for both legs at the fill is dropped."""
        quotes, entry = self.straddles.quotes, bar.astype(np.int64) + self.lag
        chosen_on = bar if self.rules.contract == "decision" else entry
        order = np.flatnonzero(entry < len(quotes.dates))
        order = order[self.straddles.exists[chosen_on[order], symbol[order]]]
        chosen_on, entry, symbol = chosen_on[order], entry[order], symbol[order]
        legs = self.straddles.legs[:, chosen_on, symbol]
        rows = quotes.same_contract(legs, entry)
        premium, half = (pick(values, rows).sum(axis=0) for values in (quotes.mid, quotes.half))
        sales = Sales(order, symbol, entry, self._expiry_bars(legs[0]), legs, premium, half)
        return sales.where(
            (premium > half) & (sales.expiry > entry) & ~self.split_between(chosen_on, entry, symbol)
        )

    def split_between(self, start: Ints, end: Ints, symbol: Ints) -> Bools:
        """Whether a split takes effect after `start` and by `end`, as far as the data goes."""
        return (
            self._splits_so_far[np.minimum(end, len(self.spots) - 1), symbol]
            > self._splits_so_far[start, symbol]
        )

    def settlement(self, sales: Sales) -> Floats:
        """What each straddle pays out at expiry. NaN without that day's close, or after a split."""
        quotes, bar = self.straddles.quotes, np.minimum(sales.expiry, len(self.spots) - 1)
        known = (sales.expiry == bar) & (
            quotes.expiration[sales.legs[0]] - quotes.dates[bar] <= _LONG_WEEKEND
        )
        known &= ~self.split_between(sales.entry, bar, sales.symbol)
        return np.where(known, self.intrinsic(sales.legs, self.spots[bar, sales.symbol]), np.nan)

    def follow(self, sales: Sales, most_bars: int | None = None) -> Paths:
        """Mark each sale daily, for at most so many bars after its fill.

        It is bought back on a split, on an expiry without a close, or after STALE_BARS without a value: at its
        last ask, or its intrinsic value if that is more.
        """
        columns = np.arange((most_bars or (sales.expiry - sales.entry).max(initial=0)) + 1)
        entry, symbol = sales.entry[:, None], sales.symbol[:, None]
        bars, inside = np.minimum(entry + columns, len(self.spots) - 1), entry + columns < len(self.spots)
        split = self.split_between(entry, bars, symbol)
        spot = np.where(inside & ~split, self.spots[bars, symbol], np.nan)
        value, half, delta, unvalued = np.stack([self._leg(leg, bars, spot) for leg in sales.legs], axis=1)
        value, half, delta, spot = value.sum(axis=0), half.sum(axis=0), delta.sum(axis=0), carried(spot, 1)

        expires = bars == sales.expiry[:, None]
        closes = inside & (expires | split | (unvalued.max(axis=0) >= STALE_BARS))
        closed = closes.any(axis=1)
        last = np.where(closed, closes.argmax(axis=1), inside.sum(axis=1) - 1)
        end, settlement = (np.arange(len(last)), last), self.settlement(sales)
        settled = expires[end] & np.isfinite(settlement)
        ask = np.maximum(value[end] + half[end], self.intrinsic(sales.legs, spot[end]))
        value[end] = np.where(settled, settlement, np.where(closed, ask, value[end]))
        delta[columns >= (last + ~closed)[:, None]] = np.nan
        still = np.minimum(columns, last[:, None])
        value, spot = (np.take_along_axis(each, still, axis=1) for each in (value, spot))
        return Paths(value, spot, delta, last, settled, closed & ~settled)

    def _leg(self, leg: Ints, bars: Ints, spot: Floats) -> Floats:
        """A contract's mark, half-spread and delta, and the bars since it was last valued."""
        quotes, own, priced = self.straddles.quotes, leg[:, None], np.isfinite(spot)
        by_model = self.rules.marking == "model"
        rows = np.where(priced, quotes.same_contract(own, bars), NONE)
        vol = quotes.vol(rows)
        vol[:, 0] = np.where(np.isnan(vol[:, 0]), quotes.vol(leg), vol[:, 0])
        if by_model:
            nearest = np.where(priced & np.isnan(vol), quotes.at_the_money(own, bars), NONE)
            vol = np.where(np.isnan(vol), quotes.vol(nearest), vol)
        vol = carried(vol, 1)
        years = (quotes.expiration[own] - quotes.dates[bars]).astype(np.int64) / DAYS_A_YEAR
        option = Option(quotes.sign[own], spot, quotes.strike[own], years, quotes.rate)
        value, delta = pick(quotes.mid, rows), pick(quotes.delta, rows)
        if by_model:
            value = np.where(np.isnan(value), option.price(vol), value)
        delta = np.where(np.isnan(delta) & np.isfinite(value), option.greeks(vol).delta, delta)
        columns = np.arange(bars.shape[1])
        unvalued = columns - np.maximum.accumulate(np.where(np.isnan(value), 0, columns), axis=1)
        return np.stack([carried(value, 1), carried(pick(quotes.half, rows), 1), delta, unvalued])

    def intrinsic(self, legs: Ints, spot: Floats) -> Floats:
        """What these (2, straddles) legs would pay out at these prices."""
        quotes = self.straddles.quotes
        return payoff(quotes.sign[legs], spot, quotes.strike[legs]).sum(axis=0)

    def _expiry_bars(self, rows: Ints) -> Ints:
        dates, expiration = self.straddles.quotes.dates, self.straddles.quotes.expiration[rows]
        beyond = np.maximum(np.busday_count(dates[-1] + 1, expiration + 1), 1)
        return (
            np.searchsorted(dates, expiration, side="right") - 1 + np.where(expiration > dates[-1], beyond, 0)
        )

    @cached_property
    def _splits_so_far(self) -> Ints:
        return self.splits.cumsum(axis=0)
