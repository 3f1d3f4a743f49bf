"""A least fee for each trade, which makes the problem one that is not convex."""

import numpy as np

from ml4t_assets.optimiser.problem import Problem, Solution, solve

FEE_ROUNDS = 4


def solve_with_fee(problem: Problem, fee: float) -> Solution:
    """A good book when no trade costs less than `fee`, a share of NAV (Lobo, Fazel and Boyd 2007).

    Each round charges the fee as a rate on the last round's trades, so the small ones shrink and vanish.
    Those that are left are then sized at their true rates. No limit gives way to save a fee.
    """
    found = sparse = solve(problem)
    if not fee:
        return found
    for _ in range(FEE_ROUNDS):
        rate = fee / (np.abs(sparse.weight - problem.held) + fee)
        dearer = problem._replace(buy=np.maximum(problem.buy, rate), sell=np.maximum(problem.sell, rate))
        # Cutting risk must still outbid the dearer trades.
        strongest = problem.max_aversion * float(np.max(dearer.buy / np.maximum(problem.buy, fee)))
        sparse = solve(_same_names_traded(dearer._replace(max_aversion=strongest), sparse))
    sparse = solve(_same_names_traded(problem, sparse))
    return found if set(sparse.conflicts) - set(found.conflicts) else sparse


def _same_names_traded(problem: Problem, found: Solution) -> Problem:
    kept = found.weight == problem.held
    return problem._replace(
        lower=np.where(kept, problem.held, problem.lower), upper=np.where(kept, problem.held, problem.upper)
    )
