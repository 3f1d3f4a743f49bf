"""How often `track`'s statistics raise an alert in a healthy year, and how soon when a planted signal dies.

    python -m benchmarks.alerts [--years 300] [--first-seed 1000]

Each seed is a market of 50 names with fat tails and clustered volatility. A persistent signal forecasts returns. Its
best and worst ten are held, and its IC is measured on a 5-bar label. Four years of validation set the expectations,
and the year after is watched. The features that are watched for drift are the signal, each name's
volatility and the market's.
"""

import argparse
from collections import Counter

import numpy as np
from scipy.signal import lfilter

from ml4t_assets.evaluation.ic import RankedLabel
from ml4t_assets.evaluation.monitoring import Expectation, cross_section, drifted
from ml4t_assets.live.alerts import RECENT_DATES

NAMES, YEAR, VALIDATION, HORIZON, HELD = 50, 252, 4 * 252, 5, 10


def first_alerts(seed: int, strength: float, *, dies: bool, every: int = 1) -> dict[str, int]:
    """The bar of the year on which each kind of alert is first raised."""
    rng, bars = np.random.default_rng(seed), np.arange(VALIDATION + YEAR)
    signal = lfilter([0.19**0.5], [1, -0.9], rng.normal(size=(len(bars), NAMES)), axis=0)
    volatility = 0.015 * np.exp(0.3 * lfilter([0.0396**0.5], [1, -0.98], rng.normal(size=len(bars))))[:, None]
    alive = (bars < VALIDATION)[:, None] | (not dies)
    # Row t is the return that a position decided at the close of t earns.
    returns = volatility * (strength * signal * alive + rng.standard_t(5, signal.shape) * 0.6**0.5)
    ranks = signal.argsort(axis=1).argsort(axis=1)
    earned = (returns * ((ranks >= NAMES - HELD) * 1.0 - (ranks < HELD))).sum(axis=1) / HELD
    labels = lfilter(np.ones(HORIZON), 1, returns[::-1], axis=0)[::-1]
    ic = RankedLabel(np.repeat(bars, NAMES), labels.ravel()).daily_ic(signal.reshape(1, -1))[0]
    own = np.sqrt(lfilter(np.ones(21) / 21, 1, returns**2, axis=0))
    features = np.dstack([signal, own, np.broadcast_to(own.mean(axis=1)[:, None], own.shape)])
    sections = np.array([cross_section(each) for each in features])

    found: dict[str, int] = {}
    for kind, values, settling in (("performance", earned, 1), ("ic", ic, HORIZON)):
        usual = Expectation.of(bars[:VALIDATION], values[:VALIDATION], settling)
        assert usual
        for today in range(every, YEAR + 1, every):
            known = slice(VALIDATION, VALIDATION + today - settling)
            if usual.shortfall(bars[known], values[known], YEAR):
                found[kind] = today
                break
    for today in range(YEAR, 0, -every):
        if len(drifted(sections[21:VALIDATION:4], sections[: VALIDATION + today][-RECENT_DATES:])[0]):
            found["feature_drift"] = today
    return found


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--years", type=int, default=300)
    parser.add_argument("--first-seed", type=int, default=1000)
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.years)
    for looks, every in (("on every bar", 1), ("each month", 21), ("at the year's end", YEAR)):
        healthy = [first_alerts(seed, 0.05, dies=False, every=every) for seed in seeds]
        kinds = dict(Counter(kind for year in healthy for kind in year))
        print(
            f"Healthy years with any alert, looked at {looks}: {sum(map(bool, healthy))} of {len(healthy)} {kinds}"
        )
    for strength in (0.02, 0.05, 0.1):
        dead = [first_alerts(seed, strength, dies=True, every=5) for seed in seeds[: len(seeds) // 3]]
        found = [
            min(bar for kind, bar in year.items() if kind != "feature_drift")
            for year in dead
            if year.keys() - {"feature_drift"}
        ]
        print(
            f"A signal with a 1-bar IC near {strength} dies: {len(found)} of {len(dead)} found within the year, "
            f"after a median of {np.median(found or [np.nan]):.0f} bars"
        )


if __name__ == "__main__":
    main()
