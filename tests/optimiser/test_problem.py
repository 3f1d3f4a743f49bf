"""The solver against cvxpy, and on limits that contradict each other."""

import numpy as np
import pytest

from ml4t_assets.optimiser.book import LEAST_RISK, MOST_RISK, best_book
from ml4t_assets.optimiser.problem import LinearLimits, solve
from tests.optimiser.problems import by_cvxpy, excess, objective, seeded


@pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
def test_the_objective_is_a_general_solvers_with_every_kind_of_limit():
    binding = set()
    for seed in range(60):
        problem = seeded(seed, n=40)
        found = solve(problem)
        assert objective(problem, found.weight) == pytest.approx(by_cvxpy(problem), abs=1e-7), seed
        binding.update(found.binding)
    assert binding == {"net", "exposure", "max_gross", "max_turnover", "risk"}


@pytest.mark.parametrize(("n", "k", "seeds"), [(3, 0, 100), (60, 6, 500), (500, 30, 50)])
def test_every_limit_holds(n, k, seeds):
    for seed in range(seeds):
        problem = seeded(seed, n, k)
        found = solve(problem)
        over = excess(problem, found.weight)
        assert not found.conflicts, seed
        assert max(over["bounds"], over["max_gross"], over["max_turnover"]) <= 0, seed
        assert max(over["exposures"], over["risk"]) < 1e-9, seed


def plain(seed=0, long_short=True):
    """No limit but the sum of the weights, and each name's bounds."""
    problem = seeded(seed)
    n, level = len(problem.alpha), np.array([0.0 if long_short else 1.0])
    return problem._replace(
        lower=np.full(n, -0.1 * long_short),
        upper=np.full(n, 0.1),
        held=np.zeros(n) if long_short else np.full(n, 1 / n),
        benchmark=np.zeros(n) if long_short else np.full(n, 1 / n),
        exposures=LinearLimits(("net",), np.ones((1, n)), level, level),
        max_gross=np.inf,
        max_turnover=np.inf,
        max_risk=np.inf,
    )


def test_a_trade_that_is_not_worth_its_cost_leaves_the_holding_bit_for_bit():
    problem = plain(long_short=False)
    dear = np.full(len(problem.alpha), 0.01)
    assert np.array_equal(solve(problem._replace(buy=dear, sell=dear)).weight, problem.held)


def test_turnover_gives_way_to_a_cap_by_as_little_as_it_can():
    problem = plain(long_short=False)
    held = np.append(0.41, np.full(59, 0.01))
    found = solve(problem._replace(held=held, max_turnover=0.1))
    assert found.conflicts == ("max_turnover",)
    assert found.weight.max() <= 0.1
    assert found.weight.sum() == pytest.approx(1, abs=1e-9)
    assert np.abs(found.weight - held).sum() == pytest.approx(2 * 0.31, abs=1e-6)


def test_caps_that_cannot_fill_the_book_hold_and_the_shortfall_is_named():
    problem = plain(long_short=False)
    found = solve(problem._replace(upper=np.full(60, 0.01)))
    assert found.conflicts == ("net",)
    np.testing.assert_allclose(found.weight, 0.01, atol=1e-6)


def test_contradictions_are_always_named_and_the_other_limits_hold():
    rng, named = np.random.default_rng(0), set()
    for seed in range(300):
        problem = seeded(seed)
        limits = problem.exposures
        shift = rng.normal(0, 0.3, len(limits.low)) * (np.arange(len(limits.low)) > 0)
        problem = problem._replace(
            exposures=limits._replace(low=limits.low + shift, high=limits.high + shift),
            max_turnover=problem.max_turnover * rng.random(),
            max_risk=problem.max_risk * rng.random(),
        )
        found = solve(problem)
        over = excess(problem, found.weight)
        over["exposure"] = over.pop("exposures")
        assert {name for name, amount in over.items() if amount > 1e-7} <= set(found.conflicts), seed
        assert all(over[name] > 0 for name in found.conflicts), seed
        named.update(found.conflicts)
    assert named == {"exposure", "max_turnover", "risk"}


@pytest.mark.parametrize("long_short", [True, False])
def test_a_book_below_its_risk_is_scaled_up_in_its_own_shape(long_short):
    problem = plain(long_short=long_short)
    tilt = np.random.default_rng(1).normal(0, 0.002, 60)
    tilt -= tilt.mean()
    dear, held = np.full(60, 0.01), problem.benchmark + tilt
    found = best_book(problem._replace(held=held, buy=dear, sell=dear, max_risk=2 * problem.risk(held)))
    np.testing.assert_allclose(found.weight, problem.benchmark + 2 * tilt, atol=1e-8)


@pytest.mark.parametrize("share", [LEAST_RISK + 0.01, MOST_RISK - 0.01])
def test_risk_near_its_target_is_left_alone(share):
    problem, held = plain(), np.tile([0.02, -0.02], 30)
    dear = np.full(60, 0.01)
    found = best_book(problem._replace(held=held, buy=dear, sell=dear, max_risk=problem.risk(held) / share))
    np.testing.assert_allclose(found.weight, held, atol=1e-9)


def test_risk_that_the_limits_put_out_of_reach_is_named():
    found = best_book(plain()._replace(max_risk=0.05, max_gross=0.5))
    assert "risk" in found.conflicts
    assert np.abs(found.weight).sum() <= 0.5


def test_the_number_of_names_holds_with_the_other_limits():
    for seed in range(60):
        problem = seeded(seed)._replace(max_turnover=np.inf, max_risk=0.003)
        found = best_book(problem, max_names=30)
        assert np.count_nonzero(found.weight) <= 30, seed
        assert set(found.conflicts) <= {"risk"}, seed
        assert excess(problem, found.weight)["exposures"] < 1e-9, seed
