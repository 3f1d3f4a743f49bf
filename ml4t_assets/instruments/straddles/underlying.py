"""The shares under the options: their splits, and the price that a contract settles on."""

from dataclasses import replace

import numpy as np

from ml4t_assets.arrays import Bools, Floats
from ml4t_assets.market.bars import Market

# A 3-for-2 split cannot be told from a bad day, and reading a crash as a split would erase a seller's loss.
_RATIOS = np.array([2, 3, 4, 5, 6, 7, 8, 10, 12, 15, 20, 25, 30, 40, 50, 100])
_TOLERANCES = np.where(_RATIOS < 5, 0.08, 0.12)
# An adjustment this large is no ordinary dividend, and the exchange changes the contracts' terms for it.
_ADJUSTMENT = 0.04


def carried(values: Floats, axis: int = 0) -> Floats:
    """Each missing value of a matrix replaced by the last one before it along the axis."""
    places = np.expand_dims(np.arange(values.shape[axis]), 1 - axis)
    return np.take_along_axis(
        values, np.maximum.accumulate(np.where(np.isnan(values), 0, places), axis), axis
    )


def previous(values: Floats) -> Floats:
    """The last value before each bar."""
    return np.vstack([np.full((1, values.shape[1]), np.nan), carried(values)[:-1]])


def with_inferred_splits(market: Market) -> Market:
    """Adjust unadjusted prices where the close, and the open if there is one, jump by a split's ratio.

    Such a bar has no return. Only later prices are rescaled, so no earlier value depends on a split.
    """
    before = previous(market.close)
    jump = market.close / before
    cells = np.nonzero(np.abs(np.log(jump)) > np.log(_RATIOS[0]) - _TOLERANCES[0])
    ratios = np.sign(np.log(jump[cells]))[:, None] * np.log(_RATIOS)
    fits = np.ones(ratios.shape, dtype=bool)
    for prices in (market.close, market.open):
        if prices is not None:
            fits &= ~(np.abs(np.log(prices[cells] / before[cells])[:, None] - ratios) > _TOLERANCES)
    factor = np.ones(jump.shape)
    factor[cells] = np.where(fits.any(axis=1), 1 / jump[cells], 1.0)
    factor = factor.cumprod(axis=0)
    matrices = {name: getattr(market, name) for name in ("open", "high", "low", "close")}
    return replace(
        market, **{name: values * factor for name, values in matrices.items() if values is not None}
    )


def splits(market: Market) -> Bools:
    """The first priced bar after each split or special payout. No contract is followed across one."""
    factor = market.close / market.raw_close
    return np.abs(np.log(factor / previous(factor))) > _ADJUSTMENT


def spots(market: Market) -> Floats:
    """The close as traded. After a name's last bar it is what holders received, if the data says."""
    if market.delisting_return is None:
        return market.raw_close
    received = previous(market.raw_close * (1 + market.delisting_return))
    return np.where(np.isnan(market.raw_close), received, market.raw_close)
