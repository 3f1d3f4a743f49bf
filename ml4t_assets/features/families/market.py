"""The state of the market: one value a date, shared by every name."""

import numpy as np

from ml4t_assets.features.families.volatility import vol
from ml4t_assets.features.formula import Features, by_date
from ml4t_assets.features.returns import MARKET_LOG_RETURN
from ml4t_assets.features.spacing import FOR_SD, Spacing
from ml4t_assets.features.windows import total

_simple = by_date(np.expm1)


def features(spacing: Spacing) -> Features:
    month, half = spacing.bars(21, FOR_SD), spacing.bars(126)
    return {
        f"market_vol_{month}": vol(spacing, month, MARKET_LOG_RETURN),
        f"market_ret_{half}": _simple(total(MARKET_LOG_RETURN, half)),
    }
