"""Seeded portfolio problems with every kind of limit, and their solution by cvxpy."""

import cvxpy as cp
import numpy as np

from ml4t_assets.optimiser.problem import LinearLimits, Problem
from ml4t_assets.risk.model import Covariance

# The unit of expected return in which the objective is of the order of 1.
UNIT = 1e-3


def seeded(seed, n=60, k=6):
    """Each kind of limit is present in about half of the seeds, at a level that can hold."""
    rng = np.random.default_rng(seed)
    long_short, *has = rng.random(10) < 0.5
    sd = 0.015 * np.exp(rng.normal(0, 0.5, n))
    loadings = rng.normal(0, 0.2, (k, n)) * sd
    loadings[:1] += 0.7 * sd
    benchmark = np.zeros(n) if long_short else rng.dirichlet(np.full(n, 5.0))
    cap = 4 / n
    # Every limit is set so that this book meets it.
    inside = rng.uniform(-cap, cap, n) / 2 if long_short else np.minimum(rng.dirichlet(np.full(n, 3.0)), cap)
    held = inside * np.exp(rng.normal(0, 0.2, n)) * (rng.random(n) < 0.8)
    lower, upper = np.full(n, -cap * long_short), np.full(n, cap)
    frozen = (rng.random(n) < 0.1) & has[0]
    lower[frozen] = upper[frozen] = inside[frozen] = held[frozen]
    rows = [np.ones(n)]
    if has[1]:
        rows += list(np.eye(5)[rng.integers(5, size=n)].T)
    if has[2]:
        rows.append(rng.normal(1, 0.3, n))
    level, room = np.array(rows) @ inside, 0.02 * (rng.random(len(rows)) < 0.5)
    problem = Problem(
        alpha=rng.normal(size=n) * sd * 10 ** rng.uniform(-3, -1.3),
        held=held,
        benchmark=benchmark,
        lower=lower,
        upper=upper,
        buy=rng.uniform(0, 1e-4, n) * has[3],
        sell=rng.uniform(0, 3e-4, n) * has[3],
        impact=rng.uniform(0, 1e-3, n) * has[4],
        borrow=2e-5,
        covariance=Covariance(loadings, sd**2),
        aversion=10 ** rng.uniform(0, 2),
        exposures=LinearLimits(
            ("net", *["exposure"] * (len(rows) - 1)), np.array(rows), level - room, level + room
        ),
        max_gross=1.1 * np.abs(inside).sum() if has[5] else np.inf,
        max_turnover=1.1 * np.abs(inside - held).sum() if has[6] else np.inf,
        max_aversion=1e5,
    )
    return problem._replace(max_risk=1.05 * problem.risk(inside)) if has[7] else problem


def objective(problem, weight):
    trade = weight - problem.held
    costs = problem.buy @ np.maximum(trade, 0) + problem.sell @ np.maximum(-trade, 0)
    costs += problem.impact @ np.abs(trade) ** 1.5 + problem.borrow * np.maximum(-weight, 0).sum()
    return (problem.alpha @ weight - problem.aversion / 2 * problem.risk(weight) ** 2 - costs) / UNIT


def by_cvxpy(problem):
    """The highest objective."""
    w = cp.Variable(len(problem.alpha))
    trade, limits = w - problem.held, problem.exposures
    root = np.vstack([problem.covariance.loadings, np.diag(np.sqrt(problem.covariance.specific))]) / np.sqrt(
        UNIT
    )
    deviations = root @ (w - problem.benchmark)
    costs = problem.buy @ cp.pos(trade) + problem.sell @ cp.neg(trade) + problem.borrow * cp.sum(cp.neg(w))
    if problem.impact.any():
        costs += problem.impact @ cp.power(cp.abs(trade), 1.5)
    rules = [
        w >= problem.lower,
        w <= problem.upper,
        limits.rows @ w >= limits.low,
        limits.rows @ w <= limits.high,
    ]
    sizes = [cp.norm1(w), cp.norm1(trade), cp.norm2(deviations)]
    levels = [problem.max_gross, problem.max_turnover, problem.max_risk / np.sqrt(UNIT)]
    rules += [size <= level for size, level in zip(sizes, levels, strict=True) if level < np.inf]
    goal = (problem.alpha @ w - costs) / UNIT - problem.aversion / 2 * cp.sum_squares(deviations)
    return cp.Problem(cp.Maximize(goal), rules).solve(
        cp.CLARABEL, tol_gap_abs=1e-9, tol_gap_rel=1e-9, tol_feas=1e-9
    )


def excess(problem, weight):
    """How far the weights lie outside each kind of limit."""
    exposure = problem.exposures.rows @ weight
    return {
        "bounds": np.maximum(problem.lower - weight, weight - problem.upper).max(),
        "exposures": np.maximum(problem.exposures.low - exposure, exposure - problem.exposures.high).max(),
        "max_gross": np.abs(weight).sum() - problem.max_gross,
        "max_turnover": np.abs(weight - problem.held).sum() - problem.max_turnover,
        "risk": problem.risk(weight) - problem.max_risk,
    }
