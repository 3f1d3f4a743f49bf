"""Each name's percentile among the date's eligible names."""

from ml4t_assets.features.cross_section import rank
from ml4t_assets.features.families.momentum import returns, sharpes
from ml4t_assets.features.families.oscillators import rsi
from ml4t_assets.features.families.volatility import vol
from ml4t_assets.features.formula import Features
from ml4t_assets.features.spacing import FOR_SD, Spacing


def ranked(values: Features, *names: str) -> Features:
    return {f"{name}_rank": rank(values[name]) for name in names}


def features(spacing: Spacing) -> Features:
    quarter = spacing.bars(63, FOR_SD)
    values = {
        **returns(spacing, 5, 21, 63, 126, 252),
        **sharpes(spacing, 126),
        f"vol_{quarter}": vol(spacing, quarter),
        "rsi_14": rsi(14),
    }
    return ranked(values, *values)
