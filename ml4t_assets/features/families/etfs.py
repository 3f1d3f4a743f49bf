"""The set for a universe of funds across asset classes."""

from ml4t_assets.features.families import liquidity, momentum, oscillators, trend, volatility, yields
from ml4t_assets.features.families.ranks import ranked
from ml4t_assets.features.families.us_equities import shared_with_etfs
from ml4t_assets.features.formula import Features
from ml4t_assets.features.inputs import symbol_close
from ml4t_assets.features.returns import LOG_RETURN, log_return
from ml4t_assets.features.spacing import FOR_SD, FOR_SLOPE, Spacing
from ml4t_assets.features.windows import correlation


def features(spacing: Spacing) -> Features:
    quarter, half = spacing.bars(63, FOR_SD), spacing.bars(126, FOR_SD)
    hurst, paired = spacing.bars(100, FOR_SLOPE), spacing.bars(63, FOR_SLOPE)
    shares, bonds = log_return(symbol_close("SPY")), log_return(symbol_close("TLT"))
    values = {
        **shared_with_etfs(spacing, LOG_RETURN),
        **momentum.sharpes(spacing, *momentum.WINDOWS),
        **momentum.skips(spacing, 126),
        **{f"cci_{window}": oscillators.cci(window) for window in (14, 21)},
        "aroon_25": trend.aroon(25),
        "choppiness_14": trend.choppiness(14),
        f"hurst_{hurst}": trend.hurst(hurst),
        **trend.over_sma(spacing, 50, 200),
        **trend.over_ema(26),
        "percent_b_20": oscillators.percent_b(20),
        **volatility.drawdowns(spacing, 63, 126),
        **liquidity.share_volume(spacing),
        f"up_share_{quarter}": oscillators.up_share(quarter),
        f"spy_tlt_corr_{paired}": correlation(shares, bonds, paired),
        **yields.features(spacing),
    }
    return values | ranked(values, f"ret_{spacing.bars(126)}", f"sharpe_{half}", f"vol_{quarter}")
