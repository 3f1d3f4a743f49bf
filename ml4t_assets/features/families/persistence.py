"""Slow traits of the last year: how a name moves with the market, and how steadily it has beaten it."""

from ml4t_assets.features.families.reversal import residual
from ml4t_assets.features.formula import Features, above
from ml4t_assets.features.returns import MARKET_RETURN, RETURN
from ml4t_assets.features.spacing import Spacing
from ml4t_assets.features.windows import correlation, lag, mean, sd, skewness, slope


def features(spacing: Spacing) -> Features:
    year, long, month = spacing.bars(252, 3), spacing.bars(252, 36), spacing.bars(21)
    own = residual(spacing)
    return {
        f"beta_{long}": slope(MARKET_RETURN, RETURN, long),
        f"market_corr_{long}": correlation(MARKET_RETURN, RETURN, long),
        "residual_momentum": lag(mean(own, year - month) / sd(own, year - month), month),
        f"up_share_{year}": mean(above(RETURN, 0), year),
        f"beat_share_{year}": mean(above(RETURN, MARKET_RETURN), year),
        f"skew_{long}": skewness(RETURN, long),
    }
