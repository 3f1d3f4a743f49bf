"""The set for a broad stock universe: volatility of simple returns, and outliers clipped on each date."""

from ml4t_assets.features.cross_section import standardised, winsorised
from ml4t_assets.features.families import liquidity, momentum, oscillators, trend, volatility
from ml4t_assets.features.families.ranks import ranked
from ml4t_assets.features.formula import Features, Formula, clip
from ml4t_assets.features.inputs import CLOSE
from ml4t_assets.features.returns import RETURN, ret
from ml4t_assets.features.spacing import FOR_SD, Spacing


def shared_with_etfs(spacing: Spacing, returns: Formula) -> Features:
    return {
        **momentum.returns(spacing, *momentum.WINDOWS),
        **momentum.skips(spacing, 252),
        **momentum.accelerations(spacing, 21, 63, 126, 252),
        **volatility.close_to_close(spacing, returns),
        **{f"rsi_{window}": oscillators.rsi(window) for window in (7, 14)},
        "macd": trend.MACD,
        "adx_14": trend.adx(14),
        "stochastic_14": oscillators.stochastic(14),
        "atr_14": volatility.ATR / CLOSE,
        **trend.year_extremes(spacing),
    }


def _ret_over_vol(spacing: Spacing, window: int) -> Formula:
    lengths = spacing.windows(21, 63, 126, 252, least=FOR_SD)
    longest = max((length for length in lengths if length <= window), default=lengths[0])
    return clip(ret(window) / volatility.vol(spacing, longest, RETURN), -10, 10)


def _composites(spacing: Spacing, ranks: Features) -> Features:
    def returned(days: int) -> Formula:
        return ranks[f"ret_{spacing.bars(days)}_rank"]

    strength = (returned(63) + returned(126) + returned(252)) / 3
    contrarian = 1 - (returned(5) + ranks["rsi_14_rank"]) / 2
    return {
        "momentum": strength,
        "contrarian": contrarian,
        "momentum_minus_contrarian": strength - contrarian,
        "quality": (1 - ranks[f"vol_{spacing.bars(63, FOR_SD)}_rank"] + ranks["adv_rank"]) / 2,
        **{f"ret_{spacing.bars(days)}_x_adv": returned(days) * ranks["adv_rank"] for days in (126, 252)},
    }


def features(spacing: Spacing) -> Features:
    months, vol = spacing.windows(21, 42, 63, 126, 189, 252), f"vol_{spacing.bars(63, FOR_SD)}"
    values = {
        **shared_with_etfs(spacing, RETURN),
        **{f"ret_vol_{window}": _ret_over_vol(spacing, window) for window in months},
        "cci_20": oscillators.cci(20),
        **trend.over_sma(spacing, 10, 20, 50, 100, 200),
        **trend.over_ema(12, 26),
        "close_kama_10": CLOSE / trend.kama(10),
        "volume_ratio": liquidity.volume_ratio(spacing),
        f"amihud_{liquidity.month(spacing)}": liquidity.amihud(spacing),
    }
    ranks = ranked(
        values,
        *(f"ret_{window}" for window in spacing.windows(5, 21, 63, 126, 252)),
        *(f"ret_vol_{window}" for window in spacing.windows(63, 126, 252)),
        *(vol, "rsi_14"),
    )
    ranks |= liquidity.ranks(spacing)
    values |= {f"{name}_z": standardised(values[name]) for name in (f"ret_{spacing.bars(126)}", vol)}
    values |= _composites(spacing, ranks)
    return {name: winsorised(formula) for name, formula in values.items()} | ranks
