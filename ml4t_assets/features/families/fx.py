"""The set for currency pairs."""

from itertools import pairwise

from ml4t_assets.features.families import dollar, momentum, oscillators, volatility
from ml4t_assets.features.families.bar_shape import BAR_RANGE
from ml4t_assets.features.families.ranks import ranked
from ml4t_assets.features.formula import Features
from ml4t_assets.features.inputs import CLOSE
from ml4t_assets.features.returns import ret
from ml4t_assets.features.spacing import FOR_SD, FOR_SLOPE, Spacing
from ml4t_assets.features.windows import mean, zscore

WINDOWS = (5, 10, 21, 42, 63, 126, 252)


def features(spacing: Spacing) -> Features:
    months, year = spacing.windows(21, 63, 126), spacing.bars(252, FOR_SLOPE)
    ranges = {n: volatility.garman_klass(spacing, n) for n in spacing.windows(21, 63, 126, 252)}
    band, strength = spacing.bars(21, FOR_SD), spacing.bars(63, FOR_SD)
    values = {
        **momentum.returns(spacing, *WINDOWS),
        **momentum.sharpes(spacing, *WINDOWS),
        **momentum.skips(spacing, 252),
        **momentum.accelerations(spacing, 21, 63, 126),
        **{f"vol_{n}": volatility.vol(spacing, n) for n in spacing.windows(21, 63, least=FOR_SD)},
        **{f"vol_gk_{window}": each for window, each in ranges.items()},
        **{
            f"vol_gk_ratio_{short}_{long}": ranges[short] / ranges[long]
            for short, long in pairwise(spacing.windows(21, 63, 252))
        },
        **{f"zscore_{window}d": zscore(ret(window), year) for window in months},
        **oscillators.range_positions(spacing, 21, 63, 126),
        f"percent_b_{band}": oscillators.percent_b(band),
        **volatility.drawdowns(spacing, 63),
        **{f"bar_range_{window}": mean(BAR_RANGE, window) for window in spacing.windows(21, 63, least=3)},
        **{f"rsi_{window}": oscillators.rsi(window) for window in (14, strength)},
        **{f"sma_gap_{n}": CLOSE / mean(CLOSE, n) - 1 for n in spacing.windows(21, 63, 252, least=2)},
        **dollar.features(spacing),
    }
    return values | ranked(
        values,
        *(f"ret_{window}" for window in months),
        *(f"sharpe_{window}" for window in spacing.windows(21, 63, 126, least=FOR_SD)),
        *(f"vol_gk_{window}" for window in spacing.windows(21, 63)),
    )
