"""Whether double machine learning is honest: `python -m benchmarks.dml_calibration [--studies N]`.

It counts how often the interval and the placebo reject a true null. With `--doubleml` it compares the
estimate with DoubleML's on the same splits instead.
"""

import argparse
import math
from dataclasses import dataclass
from itertools import count, islice, product

import numpy as np
from scipy.signal import lfilter

from ml4t_assets.arrays import Floats, Ints
from ml4t_assets.causal.dml import DoubleFit, estimate_effect, walk_forward_splits
from ml4t_assets.causal.effect import CausalEffect

# The daily autocorrelation of the treatment's own part.
FAST, SLOW = 0.3, 0.98
# The test was developed on lower seeds.
FIRST_SEED = 5_000_000
# With this many placebos, p can be exactly 5%.
PLACEBOS = 19


@dataclass(frozen=True)
class ConfoundedPanel:
    """Rows sorted by date, on which three confounders move both a persistent treatment and the outcome."""

    step: Ints
    symbol: Ints
    clear_step: Ints
    outcome: Floats
    treatment: Floats
    confounders: Floats
    horizon: int

    def estimate(self, placebos: int, seed: int = 42, block: int = 63) -> CausalEffect:
        return estimate_effect(**vars(self), block=block, placebos=placebos, seed=seed)


def confounded_panel(
    seed: int, dates: int, names: int, horizon: int, effect: float = 0.0, memory: float = SLOW
) -> ConfoundedPanel:
    """The outcome sums `horizon` later shocks, so labels overlap; a third of each variance is common."""
    random = np.random.default_rng(seed)

    def shocks(length: int) -> Floats:
        own, common = random.normal(size=(length, names)), random.normal(size=(length, 1))
        return (math.sqrt(2) * own + common) / math.sqrt(3)

    def persistent(memory: float) -> Floats:
        return lfilter([math.sqrt(1 - memory**2)], [1, -memory], shocks(dates + 200), axis=0)[200:].ravel()

    a, b, c = (persistent(0.9) for _ in range(3))
    treatment = 0.6 * a + 0.4 * np.abs(b) + persistent(memory)
    running = shocks(dates + horizon).cumsum(axis=0)
    noise = (running[horizon:] - running[:-horizon]).ravel() / math.sqrt(horizon)
    outcome = effect * treatment + 0.3 * np.tanh(a) + 0.1 * b**2 + 0.1 * c + noise
    step, symbol = np.divmod(np.arange(dates * names), names)
    return ConfoundedPanel(
        step, symbol, step + horizon + 2, outcome, treatment, np.column_stack([a, b, c]), horizon
    )


def rate(rejected: list[bool]) -> str:
    """The share, with its standard error."""
    share = float(np.mean(rejected))
    return f"{share:.1%} ± {math.sqrt(share * (1 - share) / len(rejected)):.1%}"


def calibrate(studies: int) -> None:
    """Print rejection rates at 5%."""
    print("| Treatment | Label length | The interval rejects | The placebo rejects |\n|---|---|---|---|")
    seeds = count(FIRST_SEED)
    for (speed, memory), horizon in product({"fast": FAST, "slow": SLOW}.items(), (1, 5, 21)):
        interval, placebo = [], []
        for seed in islice(seeds, studies):
            fit = DoubleFit(**vars(confounded_panel(seed, 1000, 4, horizon, memory=memory)), block=63)
            interval.append(fit.test.p < 0.05)
            # One placebo as large as the estimate settles it, and spares the others.
            placebo.append(all(abs(fit.placebo_t(seed, draw)) < abs(fit.test.t) for draw in range(PLACEBOS)))
        print(f"| {speed} | {horizon} | {rate(interval)} | {rate(placebo)} |", flush=True)


def compare_with_doubleml() -> None:
    """Print both estimates of a planted effect, and fail if they differ by a tenth of a standard error."""
    from doubleml import DoubleMLData, DoubleMLPLR
    from sklearn.ensemble import HistGradientBoostingRegressor

    panel = confounded_panel(0, dates=1500, names=20, horizon=5, effect=0.1)
    splits = walk_forward_splits(panel.step, panel.clear_step, panel.horizon)
    scored = np.concatenate([test for _, test in splits])
    learner = HistGradientBoostingRegressor(max_iter=50, max_depth=3, early_stopping=False)

    # DoubleML fits only splits whose test rows partition the data, so it is given scikit-learn's forecasts.
    # Its score has no intercept, so they are shifted to leave residuals that average zero.
    def forecasts(target: Floats) -> Floats:
        x = panel.confounders
        forecast = np.concatenate(
            [learner.fit(x[train], target[train]).predict(x[test]) for train, test in splits]
        )
        return (forecast + (target[scored] - forecast).mean())[:, None]

    data = DoubleMLData.from_arrays(panel.confounders[scored], panel.outcome[scored], panel.treatment[scored])
    given = {"d": {"ml_l": forecasts(panel.outcome), "ml_m": forecasts(panel.treatment)}}
    theirs = DoubleMLPLR(data, learner, learner).fit(external_predictions=given).coef[0]
    ours = panel.estimate(placebos=0)
    print(f"planted 0.1, naive {ours.naive_slope:.6f}, ours {ours.effect:.6f} ± {ours.se_hac:.6f}")
    print(f"DoubleML {theirs:.6f}")
    np.testing.assert_allclose(ours.effect, theirs, rtol=0, atol=ours.se_hac / 10)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=1500, help="panels for each row")
    parser.add_argument("--doubleml", action="store_true", help="compare with DoubleML instead")
    options = parser.parse_args()
    if options.doubleml:
        compare_with_doubleml()
    else:
        calibrate(options.studies)
