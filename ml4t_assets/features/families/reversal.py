"""The last few bars' moves, their lopsidedness, and the part of them that the market does not explain."""

from ml4t_assets.features.families.volatility import vol
from ml4t_assets.features.formula import Features, Formula
from ml4t_assets.features.returns import MARKET_RETURN, RETURN, ret
from ml4t_assets.features.spacing import FOR_SD, FOR_SLOPE, Spacing
from ml4t_assets.features.windows import correlation, highest, lag, lowest, sd, skewness, slope, total


def residual(spacing: Spacing) -> Formula:
    """The return less the market's times yesterday's beta, so that a bar's own return does not shrink it."""
    return RETURN - lag(slope(MARKET_RETURN, RETURN, spacing.bars(63, FOR_SLOPE)), 1) * MARKET_RETURN


def features(spacing: Spacing) -> Features:
    week, month, quarter = spacing.bars(5), spacing.bars(21, FOR_SD), spacing.bars(63, FOR_SLOPE)
    own = residual(spacing)
    return {
        **{f"ret_{window}": ret(window) for window in (1, 2, 3)},
        "ret_1_scaled": RETURN / sd(RETURN, month),
        f"max_ret_{month}": highest(RETURN, month),
        f"min_ret_{month}": lowest(RETURN, month),
        **{f"skew_{window}": skewness(RETURN, window) for window in spacing.windows(21, 63, least=FOR_SLOPE)},
        f"beta_{quarter}": slope(MARKET_RETURN, RETURN, quarter),
        f"market_corr_{quarter}": correlation(MARKET_RETURN, RETURN, quarter),
        "residual_ret_1": own,
        **{f"residual_ret_{window}": total(own, window) for window in spacing.windows(5, 21, least=2)},
        f"residual_ret_{week}_scaled": total(own, week) / sd(own, month),
        f"residual_vol_{month}": vol(spacing, month, own),
    }
