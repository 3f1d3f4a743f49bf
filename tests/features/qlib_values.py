"""Makes stored/qlib_values.npz with Qlib 0.9.7: `make bench-qlib`, then `python -m tests.features.qlib_values`."""

from pathlib import Path

import numpy as np

from benchmarks.qlib_features import qlib_on
from tests.features.computing import changed
from tests.markets import random_market

STORED = Path(__file__).parent / "stored" / "qlib_values.npz"
BARS = np.r_[0:8, 8:110:4]
# The operators that Alpha158 does not use, and windows of 0.
FORMULAS = [
    *(f"{name}($close, 10)" for name in ("Var", "Skew", "Kurt", "Med", "Mad", "Count", "Delta", "EMA")),
    *(f"{name}($close, 0)" for name in ("Mean", "Max", "Std", "Slope", "Rank", "Ref", "Delta")),
    "Cov($close, $open, 10)",
    "Mean($close, 0.2)",
    "Power($close, 0.5) * Sign($close - $open)",
    "If(($close > $open) & ($low <= Ref($low, 1)), $high, 0)",
    "If(Not($close >= Ref($open, 2)) | ($high == $low), 1, $low)",
    "$close / ChangeInstrument('S00000', $close)",
]


def qlib_market():
    """Prices that Qlib's float32 holds exactly. One name lists late, one leaves, and one halts for three bars."""
    bar, name = np.arange(110)[:, None], np.arange(4)
    absent = ((name == 1) & (bar < 27)) | ((name == 2) & (bar > 90)) | ((name == 3) & (bar // 3 == 13))
    market = random_market(n_symbols=4, n_dates=110)
    return changed(market, lambda values: np.where(absent, np.nan, values.astype(np.float32).astype(float)))


if __name__ == "__main__":
    with qlib_on(qlib_market(), FORMULAS) as compute:
        values = compute()
    np.savez_compressed(STORED, names=list(values), values=[matrix[BARS] for matrix in values.values()])
