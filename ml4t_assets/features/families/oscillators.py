"""Bounded measures of how stretched a price is."""

from ml4t_assets.features.formula import Features, Formula, above, larger
from ml4t_assets.features.inputs import CLOSE, HIGH, LOW
from ml4t_assets.features.returns import PREVIOUS_CLOSE, RETURN
from ml4t_assets.features.scans import mean_deviation
from ml4t_assets.features.smoothing import wilder
from ml4t_assets.features.spacing import FOR_SD, Spacing
from ml4t_assets.features.windows import highest, lowest, mean, zscore


def rsi(window: int) -> Formula:
    """Wilder's relative strength index: the gains' share of all moves, 0 to 100."""
    change = CLOSE - PREVIOUS_CLOSE
    return 100 * (wilder(larger(change, 0), window) / wilder(abs(change), window))


def range_position(window: int, high: Formula = CLOSE, low: Formula = CLOSE) -> Formula:
    """0 at the window's low and 1 at its high."""
    return (CLOSE - lowest(low, window)) / (highest(high, window) - lowest(low, window))


def range_positions(spacing: Spacing, *days: int) -> Features:
    return {f"range_position_{n}": range_position(n) for n in spacing.windows(*days, least=FOR_SD)}


def stochastic(window: int) -> Formula:
    """Fast %K, 0 to 100."""
    return 100 * range_position(window, HIGH, LOW)


def cci(window: int) -> Formula:
    """Lambert's commodity channel index, on the typical price (H + L + C)/3."""
    typical = (HIGH + LOW + CLOSE) / 3
    return (typical - mean(typical, window)) / (0.015 * mean_deviation(typical, window))


def percent_b(window: int) -> Formula:
    """(C − mean + 2 sd)/(4 sd): the place between the Bollinger bands."""
    return zscore(CLOSE, window) / 4 + 0.5


def up_share(window: int) -> Formula:
    return mean(above(RETURN, 0), window)


def features(spacing: Spacing) -> Features:
    quarter = spacing.bars(63, FOR_SD)
    return {
        **{f"rsi_{window}": rsi(window) for window in (7, 14)},
        "percent_b_20": percent_b(20),
        **range_positions(spacing, 21, 63),
        f"up_share_{quarter}": up_share(quarter),
        "stochastic_14": stochastic(14),
        "cci_20": cci(20),
    }
