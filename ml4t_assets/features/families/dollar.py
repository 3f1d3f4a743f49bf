"""The dollar factor (the mean log return of the major pairs, long USD) and each name's tie to it."""

from ml4t_assets.features.formula import Features
from ml4t_assets.features.returns import DOLLAR_LOG_RETURN, ret
from ml4t_assets.features.spacing import FOR_SLOPE, Spacing
from ml4t_assets.features.windows import correlation, total


def features(spacing: Spacing) -> Features:
    factor = {window: total(DOLLAR_LOG_RETURN, window) for window in spacing.windows(1, 21, 63)}
    year = spacing.bars(252, FOR_SLOPE)
    return {
        **{f"dollar_{window}": values for window, values in factor.items()},
        **{f"dollar_corr_{n}": correlation(ret(n), factor[n], year) for n in spacing.windows(21, 63)},
    }
