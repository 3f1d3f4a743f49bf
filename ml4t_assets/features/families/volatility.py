"""How far prices move: from closes, and from each bar's range."""

import math
from itertools import pairwise

from ml4t_assets.features.formula import Features, Formula, larger, log, smaller, sqrt
from ml4t_assets.features.inputs import CLOSE, HIGH, LOW, OPEN
from ml4t_assets.features.returns import LOG_RETURN, PREVIOUS_CLOSE
from ml4t_assets.features.smoothing import wilder
from ml4t_assets.features.spacing import FOR_SD, Spacing
from ml4t_assets.features.windows import highest, mean, sd

TRUE_RANGE = larger(HIGH, PREVIOUS_CLOSE) - smaller(LOW, PREVIOUS_CLOSE)
ATR = wilder(TRUE_RANGE, 14)


def vol(spacing: Spacing, window: int, returns: Formula = LOG_RETURN) -> Formula:
    return spacing.annualise * sd(returns, window)


def close_to_close(spacing: Spacing, returns: Formula = LOG_RETURN) -> Features:
    vols = {n: vol(spacing, n, returns) for n in spacing.windows(21, 63, 126, 252, least=FOR_SD)}
    return {
        **{f"vol_{window}": values for window, values in vols.items()},
        **{f"vol_ratio_{short}_{long}": vols[short] / vols[long] for short, long in pairwise([*vols][:3])},
    }


def garman_klass(spacing: Spacing, window: int) -> Formula:
    """√(bars a year · mean of ½ln²(H/L) − (2 ln 2 − 1)·ln²(C/O)), after Garman and Klass (1980)."""
    span, body = log(HIGH / LOW), log(CLOSE / OPEN)
    return spacing.annualise * sqrt(mean(0.5 * span * span - (2 * math.log(2) - 1) * body * body, window))


def drawdowns(spacing: Spacing, *days: int) -> Features:
    return {f"dd_{window}": CLOSE / highest(CLOSE, window) - 1 for window in spacing.windows(*days, least=3)}


def features(spacing: Spacing) -> Features:
    return {
        **close_to_close(spacing),
        **drawdowns(spacing, 63, 126),
        **{f"vol_gk_{window}": garman_klass(spacing, window) for window in spacing.windows(21, 63)},
        "atr_14": ATR / CLOSE,
    }
