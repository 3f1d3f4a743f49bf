"""An optimised long-short backtest with daily decisions, against cvxportfolio with a factor covariance.

Both sides are handed the risk model. Our time includes learning the expected returns and finding the aversion
that meets the risk target. The peer is handed those too, and only solves each decision's problem and keeps the account.
"""

from collections.abc import Iterator
from functools import partial
from unittest.mock import patch

import cvxportfolio as cvx
import numpy as np
import pandas as pd

from benchmarks.case import Case, Size
from ml4t_assets.arrays import Floats
from ml4t_assets.backtest.decisions import Decisions
from ml4t_assets.backtest.engine import Backtester
from ml4t_assets.backtest.rules.protocol import LabelForecasts, RuleInputs
from ml4t_assets.backtest.settings import Costs, Execution
from ml4t_assets.backtest.strategy import Strategy
from ml4t_assets.market.bars import Market
from ml4t_assets.optimiser import book, fees
from ml4t_assets.optimiser.problem import Problem, Solution, solve
from ml4t_assets.optimiser.settings import OptimiserSettings
from ml4t_assets.risk.estimation import fit_risk_model

# Decisions and names.
SIZES = {"tiny": (5, 40), "small": (1250, 500), "large": (1250, 1000)}
HISTORY, FACTORS, SKILL, PERSISTENCE = 252, 15, 0.02, 0.9
COSTS, LIMITS = Costs(cost_bps=10), OptimiserSettings(max_weight=0.02, max_gross=2)
# The peer's solvers stop on absolute tolerances, which suit an objective of the order of 1.
UNIT = 1e-3
# At the accuracy that makes the answers agree, OSQP takes three times as long.
SOLVER = "CLARABEL"


def cases(size: Size) -> Iterator[Case]:
    n_decisions, n = SIZES[size]
    market, scores = seeded(HISTORY + n_decisions + 1, n)
    bar, symbol = np.nonzero(np.ones((n_decisions, n)))
    forecasts = LabelForecasts(1, bar + HISTORY, symbol, scores[HISTORY:-1].ravel())
    inputs = RuleInputs(risk=fit_risk_model(market, start=HISTORY), forecasts=[forecasts])

    def ours() -> Floats:
        backtester = Backtester(
            market, Execution(lag=0), Decisions.schedule(market.dates, forecasts.bar, symbol, 1)
        )
        strategy = Strategy(portfolio="optimiser", optimiser=LIMITS, long_short=True)
        return backtester.run(forecasts.score, strategy, COSTS, inputs=inputs, record=False).nav

    by_holdings: dict[int, Problem] = {}

    def recorded(problem: Problem) -> Solution:
        found = solve(problem)
        by_holdings[id(problem.held)] = problem._replace(aversion=found.aversion)
        return found

    with patch.object(book, "solve", recorded), patch.object(fees, "solve", recorded):
        ours()
    handed = _peer_inputs(market, list(by_holdings.values()))
    yield Case(
        work="An optimised backtest",
        shape=f"{n} names × {n_decisions:,} daily decisions",
        goal=50,
        ours=ours,
        peers={"cvxportfolio": partial(_cvxportfolio, handed)},
        agree=_agree,
    )


def seeded(n_bars: int, n: int) -> tuple[Market, Floats]:
    """Returns with a factor structure, and persistent scores that forecast a little of what is specific."""
    rng = np.random.default_rng(0)
    loadings, own = rng.normal(0, 0.003, (FACTORS, n)), rng.uniform(0.01, 0.02, n)
    loadings[0] += 0.01
    scores = rng.normal(size=(n_bars, n))
    for bar in range(1, n_bars):
        scores[bar] = PERSISTENCE * scores[bar - 1] + np.sqrt(1 - PERSISTENCE**2) * scores[bar]
    specific = rng.normal(size=(n_bars, n)) + SKILL * np.roll(scores, 1, axis=0)
    close = 100 * np.cumprod(1 + rng.normal(size=(n_bars, FACTORS)) @ loadings + own * specific, axis=0)
    dates = np.busday_offset("2010-01-04", np.arange(n_bars))
    return Market(dates, tuple(f"S{number:04}" for number in range(n)), close, close), scores


def _peer_inputs(market: Market, problems: list[Problem]) -> dict[str, pd.DataFrame]:
    """Each decision's last problem, with its aversion folded into the covariance."""
    days, names = pd.DatetimeIndex(market.dates[HISTORY:], tz="UTC"), list(market.symbols)
    decided, k = days[:-1], max(len(each.covariance.loadings) for each in problems)
    loadings = np.zeros((len(problems), k, len(names)))
    for own, each in zip(loadings, problems, strict=True):
        own[: len(each.covariance.loadings)] = each.covariance.loadings * np.sqrt(each.aversion / 2 / UNIT)
    close = market.close[HISTORY:]
    returns = np.vstack((close[1:] / close[:-1] - 1, np.zeros(len(names))))
    return {
        "returns": pd.DataFrame(returns, days, names).assign(cash=0.0),
        "alpha": pd.DataFrame([each.alpha / UNIT for each in problems], decided, names),
        "cost": pd.DataFrame([each.buy / UNIT for each in problems], decided, names),
        "specific": pd.DataFrame(
            [each.covariance.specific * each.aversion / 2 / UNIT for each in problems], decided, names
        ),
        "loadings": pd.DataFrame(
            np.concatenate(loadings), pd.MultiIndex.from_product([decided, range(k)]), names
        ),
    }


def _cvxportfolio(inputs: dict[str, pd.DataFrame]) -> Floats:
    objective = (
        cvx.ReturnsForecast(inputs["alpha"])
        - cvx.FactorModelCovariance(inputs["loadings"], inputs["specific"])
        - cvx.TransactionCost(a=inputs["cost"], b=None)
    )
    limits = [cvx.MaxWeights(LIMITS.max_weight), cvx.MinWeights(-LIMITS.max_weight)]
    limits += [cvx.LeverageLimit(LIMITS.max_gross), cvx.DollarNeutral()]
    policy = cvx.SinglePeriodOptimization(objective, limits, False, solver=SOLVER)
    data = cvx.UserProvidedMarketData(inputs["returns"], cash_key="cash", min_history=pd.Timedelta(0))
    simulator = cvx.MarketSimulator(
        market_data=data, costs=[cvx.TransactionCost(a=COSTS.cost_bps / 1e4, b=None)]
    )
    return simulator.backtest(policy, initial_value=COSTS.capital).v.to_numpy() / COSTS.capital


def _agree(ours: Floats, theirs: Floats) -> str:
    """The peer values the account before each close's trades, and we after them: only the last is the same."""
    np.testing.assert_allclose(ours[-1], theirs[-1], rtol=1e-4)
    np.testing.assert_allclose(ours, theirs, rtol=2e-3)
    return f"last NAV within {abs(ours[-1] / theirs[-1] - 1):.1e}"
