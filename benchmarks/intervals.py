"""How often the IC's intervals reject a true null: `python -m benchmarks.intervals [--studies N]`.

Each CONSTRUCTED panel has 750 dates of 12 names, whose returns have fat tails, clustered volatility and a
common factor. The scores know nothing of them. It fails if a rate lies outside 3.5 to 6.5%.
"""

import argparse
import sys
from itertools import product

import numpy as np
from scipy.signal import lfilter

from benchmarks.dml_calibration import rate
from ml4t_assets.arrays import Floats
from ml4t_assets.evaluation.hac import hac_mean
from ml4t_assets.evaluation.ic import RankedLabel
from ml4t_assets.evaluation.paired import compare_daily_ic

DATES, NAMES = 750, 12
# The daily autocorrelation of the scores.
SIGNALS = {"fast": 0.0, "slow": 0.98, "fixed": 1.0}
# The method was developed on seeds under 100.
SEED = 5_000_000


def persistent(random: np.random.Generator, memory: float, shape: tuple[int, ...]) -> Floats:
    """Autoregressions of unit variance along the first axis."""
    start = memory * random.standard_normal((1, *shape[1:]))
    return lfilter([np.sqrt(1 - memory**2)], [1, -memory], random.standard_normal(shape), 0, start)[0]


def rejections(random: np.random.Generator, memory: float, horizon: int) -> tuple[bool, bool, bool]:
    """Whether zero is rejected by the IC's interval, by a paired difference's, and by `ic_t_hac` alone."""
    bars = DATES + horizon
    shocks = random.standard_t(4, (bars, NAMES)) + random.standard_t(4, (bars, 1)) * random.uniform(
        0, 2, NAMES
    )
    running = (shocks * np.exp(0.4 * persistent(random, 0.98, (bars, 1)))).cumsum(axis=0)
    ranked = RankedLabel(np.repeat(np.arange(DATES), NAMES), (running[horizon:] - running[:-horizon]).ravel())
    a, other = persistent(random, memory, (DATES, 2, NAMES)).transpose(1, 0, 2).reshape(2, -1)
    ic_a, ic_b = ranked.daily_ic(np.stack([a, a + other]))
    alone, pair = hac_mean(ic_a, ranked.steps, horizon), compare_daily_ic(ic_a, ic_b, ranked.steps, horizon)
    return not alone.low <= 0 <= alone.high, not pair.low <= 0 <= pair.high, abs(alone.t) > 1.96


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=3000, help="panels for each row")
    studies, random, held = parser.parse_args().studies, np.random.default_rng(SEED), True
    print(
        "| Signal | Label length | IC | Paired difference | `ic_t_hac` beyond 1.96 |\n|---|---|---|---|---|"
    )
    for (speed, memory), horizon in product(SIGNALS.items(), (1, 5, 21)):
        found = np.array([rejections(random, memory, horizon) for _ in range(studies)]).T
        print(
            f"| {speed} | {horizon} |", " | ".join(rate(column.tolist()) for column in found), "|", flush=True
        )
        held &= all(0.035 <= column.mean() <= 0.065 for column in found[:2])
    if not held:
        sys.exit("An interval does not hold its level.")


if __name__ == "__main__":
    main()
