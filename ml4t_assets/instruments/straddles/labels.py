"""What selling a straddle earns, as a share of its premium at the mid."""

import numpy as np

from ml4t_assets.arrays import Floats, Ints
from ml4t_assets.instruments.straddles.paths import Follower, Paths, Sales
from ml4t_assets.instruments.straddles.settings import StraddleLabel
from ml4t_assets.labels.label import Label
from ml4t_assets.market.bars import STALE_BARS

# Sales are followed this many at a time, so that their paths stay small.
_BATCH = 50_000


def straddle_return(follower: Follower, bar: Ints, symbol: Ints, kind: StraddleLabel, horizon: int) -> Label:
    """(P − value at the end) / P, plus the gains of a daily delta hedge if the label is hedged.

    It is NaN if the order does not fill, a split intervenes, or a price that it needs is missing. A label to
    expiry ends on its contracts' own expiry bar.
    """
    start = (bar + follower.lag).astype(np.int32)
    end, value = start + np.int32(horizon), np.full(len(bar), np.nan)
    sales = follower.sell(bar, symbol)
    if kind.bars is None:
        end[sales.order] = sales.expiry
        value[sales.order] = 1 - _paid_at_expiry(follower, sales) / sales.premium
    else:
        value[sales.order] = _after(follower, sales, np.full(len(sales.order), horizon), kind.hedged)
    return Label(value, start, end)


def known_return(
    follower: Follower, earlier: Ints, now: Ints, symbol: Ints, kind: StraddleLabel, horizon: int
) -> Floats:
    """The label of a decision at bar `earlier` as known at the close of `now`: so far, if not yet settled."""
    label = straddle_return(follower, earlier, symbol, kind, horizon)
    known = np.where(label.end <= now, label.value, np.nan)
    sales = follower.sell(earlier, symbol)
    sales = sales.where(((label.start <= now) & (now < label.end))[sales.order])
    known[sales.order] = _after(follower, sales, now[sales.order] - sales.entry, kind.hedged)
    return known


def _paid_at_expiry(follower: Follower, sales: Sales) -> Floats:
    """A name that stopped trading ends at the ledger's exit value, so that its loss reaches training."""
    paid = follower.settlement(sales)
    unsettled = np.isnan(paid) & (sales.expiry < len(follower.spots))
    unsettled &= ~follower.split_between(sales.entry, sales.expiry, sales.symbol)
    doubtful = sales.where(unsettled)
    recent = np.maximum(doubtful.expiry[:, None] - np.arange(STALE_BARS), 0)
    unsettled[unsettled] = np.isnan(follower.spots[recent, doubtful.symbol[:, None]]).all(axis=1)
    paid[unsettled] = follower.follow(sales.where(unsettled)).value[:, -1]
    return paid


def _after(follower: Follower, sales: Sales, bars: Ints, hedged: bool) -> Floats:
    returns = np.full(len(bars), np.nan)
    batch = np.arange(len(bars)) // _BATCH
    for rows in (batch == number for number in np.unique(batch)):
        running = _running_returns(follower.follow(sales.where(rows), max(bars.max(), 1)), hedged)
        returns[rows] = running[np.arange(len(running)), bars[rows]]
    return returns


def _running_returns(paths: Paths, hedged: bool) -> Floats:
    valued = np.isfinite(paths.delta)
    valued[np.arange(len(valued)), paths.last] |= paths.settled
    gain = paths.value[:, :1] - paths.value
    if hedged:
        # A bar without a delta leaves every later sum undefined.
        gain[:, 1:] += np.cumsum(paths.delta[:, :-1] * np.diff(paths.spot, axis=1), axis=1)
    return np.where(valued, gain / paths.value[:, :1], np.nan)
