"""Past returns, plain and per unit of risk."""

from itertools import pairwise

from ml4t_assets.features.formula import Features
from ml4t_assets.features.inputs import CLOSE
from ml4t_assets.features.returns import LOG_RETURN, earlier, ret
from ml4t_assets.features.spacing import FOR_SD, Spacing
from ml4t_assets.features.windows import mean, sd

WINDOWS = (5, 10, 21, 42, 63, 126, 189, 252)


def returns(spacing: Spacing, *days: int) -> Features:
    return {f"ret_{window}": ret(window) for window in spacing.windows(*days)}


def sharpes(spacing: Spacing, *days: int) -> Features:
    return {
        f"sharpe_{window}": spacing.annualise * mean(LOG_RETURN, window) / sd(LOG_RETURN, window)
        for window in spacing.windows(*days, least=FOR_SD)
    }


def skips(spacing: Spacing, *days: int) -> Features:
    """Each window's return without its last month (Jegadeesh and Titman 1993)."""
    month = spacing.bars(21)
    return {
        f"skip_{window}": earlier(CLOSE, month) / earlier(CLOSE, window) - 1
        for window in spacing.windows(*days, least=2)
    }


def accelerations(spacing: Spacing, *days: int) -> Features:
    pairs = pairwise(spacing.windows(*days))
    return {f"accel_{short}_{long}": ret(short) - ret(long) for short, long in pairs}


def features(spacing: Spacing) -> Features:
    return {
        **returns(spacing, *WINDOWS),
        **skips(spacing, 126, 252),
        **accelerations(spacing, 21, 63, 126, 252),
        **sharpes(spacing, 21, 63, 126, 252),
    }
