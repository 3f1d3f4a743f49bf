"""Each symbol's GARCH(1,1) volatility for the next bar, annualised; `asymmetric` makes it GJR-GARCH."""

import numpy as np

from ml4t_assets.arrays import Floats, Ints
from ml4t_assets.features.formula import Features, outputs
from ml4t_assets.features.garch_fit import conditional_variance
from ml4t_assets.features.refits import Model, refitted
from ml4t_assets.features.returns import LOG_RETURN
from ml4t_assets.features.spacing import Spacing


def _annual_vol(returns: Floats, edges: Ints, asymmetric: bool, year: int) -> Floats:
    return np.sqrt(year * conditional_variance(returns, edges, asymmetric))[:, None]


def features(spacing: Spacing, burn_in: int, refit: int, asymmetric: bool) -> Features:
    fitted = refitted(Model(_annual_vol, 1, (asymmetric, spacing.year)), LOG_RETURN, burn_in, refit)
    return outputs(fitted, "gjr_vol" if asymmetric else "garch_vol")
