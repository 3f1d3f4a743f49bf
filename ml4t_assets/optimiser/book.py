"""The book of one decision: the convex problem's optimum, near its risk target and within a number of names."""

import numpy as np

from ml4t_assets.arrays import Bools, Floats
from ml4t_assets.optimiser.fees import solve_with_fee
from ml4t_assets.optimiser.problem import Problem, Solution, solve

# Forecast risk may drift between these shares of its target before it is traded back.
LEAST_RISK, MOST_RISK = 0.8, 1.15
# Of the target. So small an active book has no shape worth scaling up.
NO_RISK = 0.1
# Names are dropped in rounds, so that those left can take over the dropped ones' exposures.
PRUNING_ROUNDS = 4
SCALING_ROUNDS = 3
# Among what binds a book that was scaled up.
SCALED_UP = "least risk"


def best_book(problem: Problem, max_names: int | None = None, fee: float = 0.0) -> Solution:
    """Solve the problem with its `max_risk` as a target.

    A book whose risk has fallen too far, because no forecast paid for a trade, is scaled up as it stands.
    That costs far less than trading towards forecasts that are not worth their costs.

    Args:
        problem: its aversion should leave room for more risk than the target.
        max_names: the most names to hold. This limit is not convex, so the book is a good one, not the best.
        fee: the least that a trade costs, as a share of NAV. That is not convex either.
    """
    target, empty = problem.max_risk, not problem.held.any()
    allowed = target if empty else min(max(problem.risk(problem.held), target), MOST_RISK * target)
    found = _within_names(problem._replace(max_risk=allowed), max_names, fee)
    if problem.risk(found.weight) >= LEAST_RISK * target or not problem.alpha.any():
        return found
    none = np.zeros(len(problem.alpha))
    costless = problem._replace(buy=none, sell=none, impact=none, borrow=0.0)
    if empty or problem.risk(found.weight) < NO_RISK * target:
        # Costs of the size of the forecasts leave the weakest out, and make a smaller book to keep up.
        cost = np.full(len(none), np.median(np.abs(problem.alpha)))
        found = _within_names(costless._replace(buy=cost, sell=cost), max_names)
    scalable = _only(costless, found.weight != 0) if max_names else costless
    # Limits cut each scaled book back, so it can take a few rounds to get there.
    for _ in range(SCALING_ROUNDS):
        if 0 < (risk := problem.risk(found.weight)) < LEAST_RISK * target:
            pull = problem.covariance.times(found.weight - problem.benchmark) * target / risk
            scaled = solve(scalable._replace(alpha=problem.aversion * pull))
            conflicts = tuple(dict.fromkeys(found.conflicts + scaled.conflicts))
            found = scaled._replace(binding=(*scaled.binding, SCALED_UP), conflicts=conflicts)
    short = problem.risk(found.weight) < LEAST_RISK * target
    return found._replace(conflicts=tuple(dict.fromkeys((*found.conflicts, *["risk"] * short))))


def _within_names(problem: Problem, max_names: int | None, fee: float = 0.0) -> Solution:
    found = relaxed = solve_with_fee(problem, fee)
    if max_names is None:
        return found
    forced = (problem.lower > 0) | (problem.upper < 0)
    most = max(max_names, int(forced.sum()))
    for left in range(PRUNING_ROUNDS - 1, -1, -1):
        count = np.count_nonzero(found.weight)
        if count > most:
            size = round(most * (count / most) ** (left / (left + 1)))
            found = solve_with_fee(_only(problem, _largest(found.weight, forced, size)), fee)
    if set(found.conflicts) - set(relaxed.conflicts) and problem.held.any():
        # Swapping names takes turnover and shifts exposures. Those already held may need less of both.
        kept = solve_with_fee(_only(problem, _largest(problem.held + 1e-9 * found.weight, forced, most)), fee)
        found = min(found, kept, key=lambda each: len(each.conflicts))
    conflicts = (*found.conflicts, *["max_names"] * (most > max_names))
    binding = (*found.binding, *["max_names"] * (found is not relaxed))
    return found._replace(binding=binding, conflicts=conflicts)


def _largest(weight: Floats, forced: Bools, count: int) -> Bools:
    kept = np.zeros(len(weight), bool)
    kept[np.argsort(np.where(forced, -np.inf, -np.abs(weight)), kind="stable")[:count]] = True
    return kept


def _only(problem: Problem, kept: Bools) -> Problem:
    return problem._replace(
        lower=np.where(kept, problem.lower, 0.0), upper=np.where(kept, problem.upper, 0.0)
    )
