"""Forward returns that start and end at the prices at which the ledger trades."""

import re

import numpy as np

from ml4t_assets.arrays import Bools, Floats, Ints
from ml4t_assets.labels.label import Label
from ml4t_assets.market.bars import Market
from ml4t_assets.market.jumps import LARGE

MISSING_ROWS = 2


def horizon_of(name: str) -> int | None:
    """The h of `fwd_ret_{h}d`, or None for any other name."""
    match = re.fullmatch(r"fwd_ret_([1-9]\d{0,3})d", name, re.ASCII)
    return int(match[1]) if match else None


def forward_return(market: Market, bar: Ints, symbol: Ints, horizon: int, lag: int, fill: str) -> Label:
    """F[t + lag + h] / F[t + lag] − 1, where F is the adjusted open or close.

    There is none without an entry price, but an entry waits for an exchange that is shut. An exit waits for a
    halted name, as in the ledger, and the label's `end` moves with it. A security that ends first is paid out at
    its final close. A label that still waits when the data ends is marked at the last close, and its `end` lies
    past the last bar.
    """
    n_bars, prices = len(market.dates), _fill_prices(market, fill)
    start = (bar + lag).astype(np.int32)
    end = start + np.int32(horizon)
    value = np.full(len(bar), np.nan)
    inside = slice(np.searchsorted(end, n_bars))
    fillable, names, due = market.tradable & np.isfinite(prices), symbol[inside], end[inside]
    entry = _entry_bars(market, start[inside], names)
    bought = np.flatnonzero((entry < due) & fillable[np.minimum(entry, due), names])
    entry, names, due = entry[bought], names[bought], due[bought]
    exit_ = _next_bars(fillable, due, names)
    received = prices[np.minimum(exit_, n_bars - 1), names]
    late = np.flatnonzero((exit_ > due) & (exit_ < n_bars))
    received[late] = _late_exits(market, prices, due[late], exit_[late], names[late])
    unsold = np.flatnonzero(exit_ == n_bars)
    received[unsold] = market.final_close[names[unsold]]
    exit_[unsold] = np.clip(market.ends[names[unsold]], due[unsold], n_bars)
    value[bought], start[bought], end[bought] = received / prices[entry, names] - 1, entry, exit_
    return Label(value, start, end)


def known_return(
    market: Market, earlier: Ints, now: Ints, symbol: Ints, horizon: int, lag: int, fill: str
) -> Floats:
    """The label of a decision at bar `earlier` as known at the close of `now`: so far, if not yet settled."""
    label = forward_return(market, earlier, symbol, horizon, lag, fill)
    start = _entry_bars(market, np.minimum(earlier + lag, now), symbol)
    entry = _fill_prices(market, fill)[np.minimum(start, now), symbol]
    so_far = np.where(np.maximum(start, earlier + lag) <= now, market.close[now, symbol] / entry - 1, np.nan)
    return np.where(label.end <= now, label.value, so_far)


def _entry_bars(market: Market, due: Ints, symbol: Ints) -> Ints:
    return due if market.shut is None else _next_bars(~market.shut, due, symbol)


def _fill_prices(market: Market, fill: str) -> Floats:
    return market.open if fill == "open" and market.open is not None else market.close


def _late_exits(market: Market, prices: Floats, due: Ints, exit_: Ints, symbol: Ints) -> Floats:
    """The price on reopening. A row or two that are merely missing, and hide no jump, leave the last close."""
    recent = np.maximum(due[:, None] - np.arange(MISSING_ROWS + 1), 0)
    last = due - np.isfinite(market.close[recent, symbol[:, None]]).argmax(axis=1)
    mark, reopening = market.close[last, symbol], prices[exit_, symbol]
    missing = np.isnan(prices[due, symbol]) & (exit_ - last <= MISSING_ROWS + 1)
    return np.where(missing & (np.abs(np.log(reopening / mark)) < LARGE), mark, reopening)


def _next_bars(fillable: Bools, bar: Ints, symbol: Ints) -> Ints:
    """The first fillable bar from each of these on, or the number of bars if there is none."""
    following = bar.copy()
    waiting = np.flatnonzero(~fillable[bar, symbol])
    names, column = np.unique(symbol[waiting], return_inverse=True)
    bars = np.where(fillable[:, names], np.arange(len(fillable), dtype=np.int32)[:, None], len(fillable))
    following[waiting] = np.minimum.accumulate(bars[::-1], axis=0)[::-1][bar[waiting], column]
    return following
