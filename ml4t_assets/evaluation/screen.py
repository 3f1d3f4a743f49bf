"""Each feature's own IC, how it decays, and which features survive the number that were tried."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from ml4t_assets.arrays import Floats, Ints
from ml4t_assets.evaluation.hac import MeanEstimate, hac_mean
from ml4t_assets.evaluation.ic import RankedLabel
from ml4t_assets.parallel import map_in_turns

FALSE_DISCOVERY_RATE = 0.05


@dataclass(frozen=True)
class FeatureIc:
    """One feature against the label.

    Attributes:
        ic, t, p, low, high: the mean daily IC, with its HAC t, two-sided p-value and 95% interval.
        q: `p` adjusted for all the features screened; `significant` if it is at most 5%.
        decay: the mean daily IC against each of the other labels.
    """

    name: str
    ic: float
    t: float
    p: float
    low: float
    high: float
    q: float
    significant: bool
    n_days: int
    decay: dict[int, float]


def screen_features(
    step: Ints,
    features: Iterable[tuple[str, Floats]],
    label: Floats,
    horizon: int,
    decay_labels: Mapping[int, Floats],
) -> list[FeatureIc]:
    """Screen the features, in the order given. Every array is (rows,); an infinite feature is missing.

    Args:
        features: names and values. Only a few are held at a time.
        horizon: the length of `label` in steps.
        decay_labels: later or longer labels, keyed as `FeatureIc.decay` should be.
    """
    primary = RankedLabel(step, label)
    others = {length: RankedLabel(step, other) for length, other in decay_labels.items()}

    def mean_ic(ranked: RankedLabel, values: Floats) -> MeanEstimate:
        return hac_mean(ranked.daily_ic(values[None])[0], ranked.steps, horizon)

    def measure(named: tuple[str, Floats]) -> tuple[str, MeanEstimate, dict[int, float]]:
        values = np.where(np.isfinite(named[1]), named[1], np.nan)
        decay = {length: mean_ic(ranked, values).mean for length, ranked in others.items()}
        return named[0], mean_ic(primary, values), decay

    measured = list(map_in_turns(measure, features, 4))
    adjusted = benjamini_hochberg(np.array([ic.p for _, ic, _ in measured])).tolist()
    return [
        FeatureIc(name, ic.mean, ic.t, ic.p, ic.low, ic.high, q, q <= FALSE_DISCOVERY_RATE, ic.n, decay)
        for (name, ic, decay), q in zip(measured, adjusted, strict=True)
    ]


def delayed(step: Ints, symbol: Ints, label: Floats, delay: int) -> Floats:
    """Each row's label as it is `delay` steps later, or NaN. Rows are sorted by step and then symbol."""
    width = int(symbol.max()) + 1
    cells = step.astype(np.int64) * width + symbol
    later = np.minimum(np.searchsorted(cells, cells + delay * width), len(cells) - 1)
    return np.where(cells[later] == cells + delay * width, label[later], np.nan)


def benjamini_hochberg(p_values: Floats) -> Floats:
    """Adjusted p-values q_(i) = min over j ≥ i of p_(j)·m/j (Benjamini and Hochberg 1995).

    A NaN was never tested: it stays NaN and does not count in m.
    """
    tested = np.argsort(p_values)[: np.count_nonzero(~np.isnan(p_values))]
    scaled = p_values[tested] * len(tested) / np.arange(1, len(tested) + 1)
    adjusted = np.full(len(p_values), np.nan)
    adjusted[tested] = np.minimum.accumulate(scaled[::-1])[::-1]
    return adjusted
