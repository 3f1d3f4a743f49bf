"""The shape of the latest bar, and its mean over the last week and month."""

from itertools import pairwise

from ml4t_assets.features.formula import Features, larger, smaller
from ml4t_assets.features.inputs import CLOSE, HIGH, LOW, OPEN
from ml4t_assets.features.returns import PREVIOUS_CLOSE
from ml4t_assets.features.spacing import Spacing
from ml4t_assets.features.windows import mean

BAR_RANGE = (HIGH - LOW) / CLOSE
# −1 at the bar's low and 1 at its high.
CLOSE_LOCATION = ((CLOSE - LOW) - (HIGH - CLOSE)) / (HIGH - LOW)


def features(spacing: Spacing) -> Features:
    upper, lower = (HIGH - larger(OPEN, CLOSE)) / CLOSE, (smaller(OPEN, CLOSE) - LOW) / CLOSE
    averaged = {
        "overnight": OPEN / PREVIOUS_CLOSE - 1,
        "intraday": CLOSE / OPEN - 1,
        "close_location": CLOSE_LOCATION,
    }
    windows = spacing.windows(5, 21, least=3)
    return {
        **averaged,
        "body": (CLOSE - OPEN) / (HIGH - LOW),
        "upper_shadow": upper,
        "lower_shadow": lower,
        "bar_range": BAR_RANGE,
        **{f"{name}_{window}": mean(part, window) for name, part in averaged.items() for window in windows},
        **{f"shadow_balance_{window}": mean(upper - lower, window) for window in windows},
        **{
            f"bar_range_ratio_{short}_{long}": mean(BAR_RANGE, short) / mean(BAR_RANGE, long)
            for short, long in pairwise(windows)
        },
    }
