"""Fractional differences of ten benchmark funds' log prices, shared by every name."""

from ml4t_assets.features.families.fractional import difference
from ml4t_assets.features.formula import Features, log
from ml4t_assets.features.inputs import symbol_close
from ml4t_assets.features.spacing import Spacing

ORDERS = {0.4: ("SPY", "QQQ", "IWM", "EFA", "EEM", "GLD", "VNQ"), 0.5: ("TLT", "HYG", "LQD")}


def features(spacing: Spacing) -> Features:
    return {
        f"frac_{symbol.lower()}": difference(log(symbol_close(symbol)), d)
        for d, symbols in ORDERS.items()
        for symbol in symbols
    }
