"""One decision's convex problem, and its solution."""

import math
from typing import NamedTuple

import numpy as np

from ml4t_assets.arrays import Floats
from ml4t_assets.errors import Ml4tError
from ml4t_assets.optimiser.newton import AVERSION, FACTORS, GROSS, TURNOVER, Dual, maximise
from ml4t_assets.risk.model import Covariance

# A limit is solved for this far inside itself, so that rounding never leaves a book outside it.
MARGIN = 2e-9
# A limit that is exceeded by less has held.
ROUNDING = 1e-8
# How many times dearer it is to exceed a limit than the one that gives way before it.
PRECEDENCE = 30.0


class LinearLimits(NamedTuple):
    """Linear limits: `low ≤ rows @ weight ≤ high`, with the name of the setting behind each row."""

    names: tuple[str, ...]
    rows: Floats
    low: Floats
    high: Floats


class Problem(NamedTuple):
    """Maximise α'w − (aversion / 2)·(w − b)'Σ(w − b) − costs, where b is the benchmark.

    With Δ = w − held, the costs are buy'Δ⁺ + sell'Δ⁻ + impact'|Δ|^1.5 + borrow·Σw⁻. An array has a value for
    each name.

    Attributes:
        exposures: the first row is the sum of the weights, which gives way after the others.
        max_risk: the most √((w − b)'Σ(w − b)). It is met by raising the aversion, to `max_aversion` at most.
    """

    alpha: Floats
    held: Floats
    benchmark: Floats
    lower: Floats
    upper: Floats
    buy: Floats
    sell: Floats
    impact: Floats
    borrow: float
    covariance: Covariance
    aversion: float
    exposures: LinearLimits
    max_gross: float = math.inf
    max_turnover: float = math.inf
    max_risk: float = math.inf
    max_aversion: float = 0.0

    def risk(self, weight: Floats) -> float:
        """The sd of the weights' return less the benchmark's."""
        return self.covariance.sd(weight - self.benchmark)


class Solution(NamedTuple):
    """The best weights.

    Attributes:
        binding: the limits on the whole book that cost it something.
        conflicts: those that could not hold. Each is exceeded as little as the others allow.
        aversion: the problem's own, or the higher one that meets `max_risk`.
    """

    weight: Floats
    binding: tuple[str, ...]
    conflicts: tuple[str, ...]
    aversion: float


def solve(problem: Problem) -> Solution:
    """The problem's optimum.

    The bounds of each name always hold. Of limits that cannot all hold, risk gives way first, then turnover,
    the exposures, the sum of the weights, and gross exposure.

    Example:
        >>> none, one = np.zeros(2), np.ones(2)
        >>> invested = LinearLimits(("invested",), one[None], one[:1], one[:1])
        >>> alpha, covariance = np.array([0.2, 0.0]), Covariance(np.empty((0, 2)), one)
        >>> problem = Problem(alpha, none, none, none, one, none, none, none, 0.0, covariance, 1.0, invested)
        >>> solve(problem).weight.round(6).tolist()
        [0.6, 0.4]
    """
    aversion = problem.aversion
    x = np.zeros(FACTORS + len(problem.covariance.loadings) + len(problem.exposures.rows))
    x[AVERSION] = aversion
    while True:
        dual = _dual(problem, aversion)
        weight, excess, converged = maximise(dual, x)
        given_up = (np.abs(x) >= dual.most) & (np.abs(excess) > ROUNDING)
        given_up[AVERSION] = False
        if not given_up.any() or x[AVERSION] <= aversion:
            break
        # Risk has outbid a limit, and must give way first.
        aversion = min(10 * x[AVERSION], problem.max_aversion)
    names = ("risk", "max_gross", "max_turnover", *[""] * dual.n_factors, *problem.exposures.names)
    conflicts = np.flatnonzero(given_up).tolist()
    if not converged:
        raise Ml4tError(
            "The optimiser did not converge. Loosen the limits that nearly contradict each other."
        )
    if math.isfinite(problem.max_risk) and excess[AVERSION] > ROUNDING * dual.high[AVERSION]:
        conflicts.append(AVERSION)
    binding = np.flatnonzero((x != 0) & (x != dual.least)).tolist()
    return Solution(weight, _named(names, binding), _named(names, conflicts), float(x[AVERSION]))


def _named(names: tuple[str, ...], places: list[int]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(names[place] for place in places if names[place]))


def _dual(problem: Problem, aversion: float) -> Dual:
    exposures, limited = problem.exposures, math.isfinite(problem.max_risk)
    loadings, specific = problem.covariance
    first = FACTORS + len(loadings)
    rows = np.concatenate((np.zeros((FACTORS, len(problem.alpha))), loadings, exposures.rows))
    low, high, least, most = np.zeros((4, len(rows)))
    low[FACTORS:first] = high[FACTORS:first] = loadings @ problem.benchmark
    least[FACTORS:first], most[FACTORS:first] = -np.inf, np.inf

    variance = float((np.einsum("ki,ki->i", loadings, loadings) + specific).max())
    low[AVERSION] = high[AVERSION] = (problem.max_risk**2 if limited else variance) / 2
    least[AVERSION] = problem.aversion
    most[AVERSION] = max(problem.max_aversion, problem.aversion) if limited else problem.aversion

    # No limit that can hold is worth more, for a unit of weight, than every term of the objective together.
    terms = np.abs(problem.alpha) + problem.buy + problem.sell + problem.impact
    price = PRECEDENCE * (float(terms.max()) + problem.borrow + aversion * variance)
    low[GROSS : TURNOVER + 1] = -np.inf
    high[GROSS], most[GROSS] = problem.max_gross - MARGIN, price * PRECEDENCE**3
    high[TURNOVER], most[TURNOVER] = problem.max_turnover - MARGIN, price
    margin = np.minimum(MARGIN, (exposures.high - exposures.low) / 2)
    low[first:], high[first:] = exposures.low + margin, exposures.high - margin
    most[first:] = price * PRECEDENCE
    most[first] *= PRECEDENCE
    least[first:] = -most[first:]
    return Dual(
        problem.alpha,
        problem.held,
        problem.benchmark,
        problem.lower,
        problem.upper,
        problem.buy,
        problem.sell,
        problem.impact,
        specific,
        float(problem.borrow),
        len(loadings),
        rows,
        low,
        high,
        least,
        most,
    )
