"""How volume goes with price: which moves were traded heavily, and at what prices."""

from ml4t_assets.features.families.bar_shape import CLOSE_LOCATION
from ml4t_assets.features.formula import Features, Formula, given, log, sign
from ml4t_assets.features.inputs import CLOSE
from ml4t_assets.features.returns import RETURN, VOLUME
from ml4t_assets.features.spacing import FOR_SD, Spacing
from ml4t_assets.features.windows import correlation, mean, sd, zscore


def _volume_weighted(values: Formula, window: int) -> Formula:
    return mean(values * VOLUME, window) / mean(given(VOLUME, values), window)


def features(spacing: Spacing) -> Features:
    log_volume, month = log(VOLUME), spacing.bars(21, FOR_SD)
    paired, weighted = spacing.windows(10, 21, 63, least=FOR_SD), spacing.windows(5, 21, 63, least=2)
    week, quarter = spacing.bars(5), spacing.bars(63, 3)
    return {
        **{f"ret_volume_corr_{window}": correlation(RETURN, log_volume, window) for window in paired},
        f"move_volume_corr_{month}": correlation(abs(RETURN), log_volume, month),
        f"price_volume_corr_{month}": correlation(log(CLOSE), log_volume, month),
        **{f"vwap_gap_{window}": CLOSE / _volume_weighted(CLOSE, window) - 1 for window in weighted},
        **{f"signed_volume_{n}": _volume_weighted(sign(RETURN), n) for n in spacing.windows(5, 21, least=2)},
        f"money_flow_{month}": _volume_weighted(CLOSE_LOCATION, month),
        f"volume_vol_{month}": sd(log_volume, month),
        f"volume_z_{month}": zscore(log_volume, month),
        f"volume_trend_{week}_{quarter}": mean(log_volume, week) - mean(log_volume, quarter),
        "ret_times_volume_z": RETURN * zscore(log_volume, month),
    }
