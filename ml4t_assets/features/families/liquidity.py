"""How much is traded, and how far it moves the price."""

import numpy as np

from ml4t_assets.arrays import Floats
from ml4t_assets.features.cross_section import rank, winsorised
from ml4t_assets.features.formula import Features, Formula, over_history, sign
from ml4t_assets.features.returns import DOLLAR_VOLUME, RETURN, VOLUME
from ml4t_assets.features.spacing import FOR_SD, Spacing
from ml4t_assets.features.windows import mean, zscore


def month(spacing: Spacing) -> int:
    """The window over which trading is averaged."""
    return spacing.bars(21, 3)


def adv(spacing: Spacing) -> Formula:
    return mean(DOLLAR_VOLUME, month(spacing))


def amihud(spacing: Spacing) -> Formula:
    """Amihud (2002), per million traded. A bar without volume counts as missing."""
    return mean(1e6 * abs(RETURN) / DOLLAR_VOLUME, month(spacing))


def volume_ratio(spacing: Spacing) -> Formula:
    return DOLLAR_VOLUME / adv(spacing)


@over_history
def _running_total(values: Floats) -> Floats:
    return np.where(np.isnan(values), np.nan, np.nancumsum(values, axis=0))


def share_volume(spacing: Spacing) -> Features:
    windows, quarter = spacing.windows(21, 63, least=3), spacing.bars(63, FOR_SD)
    return {
        **{f"rel_volume_{window}": winsorised(VOLUME / mean(VOLUME, window)) for window in windows},
        f"obv_z_{quarter}": zscore(_running_total(sign(RETURN) * VOLUME), quarter),
    }


def ranks(spacing: Spacing) -> Features:
    return {"adv_rank": rank(adv(spacing)), "illiq_rank": rank(amihud(spacing))}


def features(spacing: Spacing) -> Features:
    return {"volume_ratio": volume_ratio(spacing), **ranks(spacing), **share_volume(spacing)}
