"""The optimiser in whole backtests, on markets whose truth is known."""

from dataclasses import replace

import numpy as np
import pytest

from ml4t_assets.backtest.decisions import Decisions
from ml4t_assets.backtest.engine import Backtester
from ml4t_assets.backtest.performance import sharpe
from ml4t_assets.backtest.rules.protocol import LabelForecasts, RuleInputs
from ml4t_assets.backtest.settings import Costs, Execution
from ml4t_assets.backtest.strategy import Strategy
from ml4t_assets.errors import InputError
from ml4t_assets.market.benchmark import Benchmark
from ml4t_assets.optimiser.expected_returns import SignalRecord
from ml4t_assets.optimiser.settings import OptimiserSettings
from ml4t_assets.risk.estimation import fit_risk_model
from ml4t_assets.risk.returns import earned_returns
from tests.risk.factor_market import factor_market, market_of, sectors_of

START, COSTS = 100, Costs(cost_bps=10, borrow_bps=50)
BOTH_SIDES = pytest.mark.parametrize("long_short", [True, False])


class Setup:
    """Backtests of (dates, symbols) scores, one matrix for each label."""

    def __init__(self, market, *scores, benchmark=None):
        self.market, groups = market, sectors_of(market)
        self.bar, self.symbol = np.nonzero(market.tradable & (np.arange(len(market.dates)) >= START)[:, None])
        forecasts = [LabelForecasts(5, self.bar, self.symbol, each[self.bar, self.symbol]) for each in scores]
        risk = fit_risk_model(market, groups, benchmark=benchmark, start=START)
        self.inputs = RuleInputs(groups, benchmark, risk, forecasts)
        self.backtester = Backtester(
            market, Execution(), Decisions.schedule(market.dates, self.bar, self.symbol, 5)
        )

    def trade(self, strategy, costs=COSTS):
        return self.backtester.run(self.inputs.forecasts[0].score, strategy, costs, inputs=self.inputs)

    def run(self, long_short, costs=COSTS, **settings):
        return self.trade(optimised(long_short, **settings), costs)

    def decide(self, held, **settings):
        """A long-only book's last target, from these holdings."""
        scores, strategy = self.inputs.forecasts[0].score, optimised(False, **settings)
        rule, decision = self.backtester.last_decision(scores, strategy, COSTS, inputs=self.inputs)
        return rule(decision._replace(held=held, explain=True))

    def targets(self, backtest):
        """(decisions, symbols)."""
        weights = np.zeros(self.market.close.shape)
        weights[backtest.weights.bar, backtest.weights.symbol] = backtest.weights.weight
        return weights[self.backtester.decisions.bars]


def optimised(long_short, **settings):
    return Strategy(portfolio="optimiser", optimiser=OptimiserSettings(**settings), long_short=long_short)


@pytest.fixture(scope="module")
def truth():
    return factor_market(skill=0.04)


@pytest.fixture(scope="module")
def skilled(truth):
    return Setup(truth.market, truth.signal)


def active(truth, backtest, long_short, benchmark=None):
    benchmark = truth.returns.mean(axis=1) if benchmark is None else benchmark
    return backtest.returns - (not long_short) * benchmark[backtest.return_bars]


@BOTH_SIDES
@pytest.mark.parametrize("risk", [0.03, 0.08])
def test_realised_risk_meets_its_target(truth, skilled, long_short, risk):
    backtest = skilled.run(long_short, risk=risk)
    assert active(truth, backtest, long_short).std() * np.sqrt(252) == pytest.approx(risk, rel=0.2)
    assert not backtest.conflicts


@pytest.mark.parametrize("given", ["prices", "weights"])
def test_tracking_error_is_measured_against_the_benchmark(truth, given):
    weight = np.append(np.full(5, 0.15), np.full(55, 0.25 / 55))
    returns = truth.returns @ weight
    benchmark = Benchmark("index", returns, np.tile(weight, (700, 1)) if given == "weights" else None)
    backtest = Setup(truth.market, truth.signal, benchmark=benchmark).run(False, risk=0.03)
    assert active(truth, backtest, False, returns).std() * np.sqrt(252) == pytest.approx(0.03, rel=0.2)


@BOTH_SIDES
def test_it_beats_the_top_k_on_the_same_scores(truth, skilled, long_short):
    ours, ranked = skilled.run(long_short), skilled.trade(Strategy(top_k=6, long_short=long_short))
    assert sharpe(active(truth, ours, long_short), 252) > sharpe(active(truth, ranked, long_short), 252) + 0.3


@BOTH_SIDES
@pytest.mark.parametrize("cost_bps", [0, 10])
def test_without_a_signal_it_hardly_trades(truth, long_short, cost_bps):
    setup = Setup(truth.market, np.random.default_rng(1).normal(size=truth.signal.shape))
    ranked = setup.trade(Strategy(top_k=6, long_short=long_short))
    assert setup.run(long_short, Costs(cost_bps=cost_bps)).turnover < 0.05 * ranked.turnover


@pytest.mark.parametrize(
    "dearer",
    [{"cost_bps": 40}, {"sell_bps": 70}, {"half_spread": 0.15}, {"impact": 1.0, "capital": 1e8}],
    ids=lambda costs: next(iter(costs)),
)
def test_each_cost_makes_it_trade_less(skilled, dearer):
    assert skilled.run(True, COSTS.model_copy(update=dearer)).turnover < 0.7 * skilled.run(True).turnover


@BOTH_SIDES
def test_a_least_fee_makes_trades_fewer_and_the_book_better_within_the_same_limits(
    truth, skilled, long_short
):
    costs = COSTS.model_copy(update={"min_fee": 2.0, "capital": 2e4})
    strategy = optimised(long_short, neutral=["sector"], max_weight=0.06)
    aware = skilled.trade(strategy, costs)
    blind = skilled.backtester.replay(skilled.trade(strategy), strategy, costs)
    assert len(aware.trades.bar) < 0.6 * len(blind.trades.bar)
    ours, other = (sharpe(active(truth, each, long_short), 252) for each in (aware, blind))
    assert ours > other + 0.2
    targets = skilled.targets(aware)
    assert not aware.conflicts
    assert np.abs(targets).max() <= 0.06
    np.testing.assert_allclose(
        targets.reshape(len(targets), -1, 4).sum(axis=1), 0.25 * (not long_short), atol=1e-8
    )


def test_no_trade_is_larger_than_the_volume_can_fill_by_the_next_decision(truth, skilled):
    market, held, nav = truth.market, np.full(60, 1 / 60), 1e9
    strategy, scores = optimised(False), skilled.inputs.forecasts[0].score
    traded = np.median((market.volume * market.raw_close)[675:696], axis=0)
    share = float(0.01 * nav / 5 / np.median(traded))
    costs = COSTS.model_copy(update={"max_volume_share": share})
    rule, decision = skilled.backtester.last_decision(scores, strategy, costs, inputs=skilled.inputs)
    assert decision.bar == 695
    target = rule(decision._replace(held=held, nav=nav, explain=True))
    used = np.abs(target.weight - held) / (share * traded * 5 / nav)
    assert used.max() == pytest.approx(1)
    assert set(target.reasons["traded as far as max_volume_share allows"]) == set(
        np.flatnonzero(used > 1 - 1e-9)
    )
    assert "max_volume_share" in target.binding
    # A weight above its limit is ordered down at once, and the ledger spreads that order over the bars.
    heavy = rule(decision._replace(held=np.append(0.41, np.full(59, 0.01)), nav=nav))
    assert heavy.weight[0] == pytest.approx(1 / 60 + 10 / 60)


@BOTH_SIDES
def test_limits_hold_on_every_decision(skilled, long_short):
    limits = {"max_weight": 0.06, "max_gross": 1.2, "max_names": 28, "neutral": ["sector"]}
    backtest = skilled.run(long_short, **limits, max_exposure={"momentum": 0.05})
    targets, level = skilled.targets(backtest), 0.25 * (not long_short)
    assert set(backtest.conflicts) <= {"risk"}
    assert np.abs(targets).max() == 0.06
    assert np.abs(targets).sum(axis=1).max() <= 1.2
    assert np.count_nonzero(targets, axis=1).max() == 28
    assert long_short or targets.min() == 0
    np.testing.assert_allclose(targets.reshape(len(targets), -1, 4).sum(axis=1), level, atol=1e-9)
    for bar, weight in zip(skilled.backtester.decisions.bars, targets, strict=True):
        momentum = skilled.inputs.risk.characteristic("momentum", bar, np.arange(60))
        assert abs(momentum @ (weight - level / 15)) <= 0.05


def test_a_book_neutral_to_beta_has_none_though_its_scores_favour_it(truth):
    setup = Setup(truth.market, truth.signal + 5 * truth.beta)
    neutral, ranked = setup.run(True, neutral="beta"), setup.trade(Strategy(top_k=6, long_short=True))
    assert setup.targets(ranked).mean(axis=0) @ truth.beta > 0.7
    assert abs(setup.targets(neutral).mean(axis=0) @ truth.beta) < 0.1
    for bar, weight in zip(setup.backtester.decisions.bars, setup.targets(neutral), strict=True):
        covariances = setup.inputs.risk.covariance(bar, np.arange(60)).times(np.full(60, 1 / 60))
        assert weight @ covariances / covariances.mean() == pytest.approx(0, abs=1e-9)


def test_turnover_is_limited_from_the_holdings_and_a_conflict_is_named(truth, skilled):
    for largest, traded, conflicts in ((1 / 60, 0.1, set()), (0.4, 0.6, {"max_turnover"})):
        held = np.append(largest, np.full(59, (1 - largest) / 59))
        target = skilled.decide(held, max_turnover=0.1, max_weight=0.1)
        assert np.abs(target.weight - held).sum() == pytest.approx(traded, abs=1e-7)
        assert set(target.conflicts) - {"risk"} == conflicts


def test_a_halted_name_stays_as_held_and_every_name_has_one_reason(truth):
    suspended = np.zeros(truth.returns.shape, bool)
    suspended[690:, 0] = True
    setup, held = Setup(replace(truth.market, suspended=suspended), truth.signal), np.full(60, 1 / 60)
    target = setup.decide(held, max_weight=0.04)
    assert target.weight[0] == held[0]
    assert target.reasons["kept as held: it did not trade at this close"].tolist() == [0]
    assert np.array_equal(target.reasons["at max_weight"], np.flatnonzero(target.weight == 0.04))
    assert sorted(np.concatenate(list(target.reasons.values()))) == list(range(60))
    assert not target.conflicts
    assert setup.decide(np.append(0.41, np.full(59, 0.01)), max_weight=0.04).weight[0] == 0.04


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"max_weight": 0.01}, "max_weight 0.01 and the 60 names"),
        ({"max_weight": 0.05, "max_names": 10}, "max_weight 0.05 and max_names 10"),
        ({"max_gross": 0.5}, "max_gross 0.5"),
        ({"neutral": "country"}, "no exposure named 'country'"),
    ],
)
def test_limits_that_can_never_hold_are_refused(skilled, settings, named):
    with pytest.raises(InputError, match=named):
        skilled.run(False, **settings)


@BOTH_SIDES
def test_changing_the_future_changes_no_earlier_weight(truth, skilled, long_short):
    rng, returns, signal = np.random.default_rng(2), truth.returns.copy(), truth.signal.copy()
    returns[401:], signal[401:] = rng.normal(0, 0.05, (299, 60)), rng.normal(size=(299, 60))
    changed = Setup(market_of(returns, truth.market.volume), signal)
    before, after = (
        each.targets(each.run(long_short, neutral=["sector", "beta"])) for each in (skilled, changed)
    )
    known = skilled.backtester.decisions.bars <= 400
    assert np.array_equal(before[known], after[known])
    assert not np.array_equal(before[~known][0], after[~known][0])


def test_the_blend_finds_the_label_that_has_the_skill(truth):
    setup = Setup(truth.market, factor_market(seed=1).signal, truth.signal)
    blended, alone = (sharpe(setup.run(True, blend=blend).returns, 252) for blend in (True, False))
    assert blended > alone + 1


@pytest.mark.parametrize("persistence", [0.8, 0.97])
def test_expected_returns_decay_as_the_true_ones_do(persistence):
    truth, everyone = factor_market(1500, 100, skill=0.05, persistence=persistence), np.arange(100)
    risk, returns = fit_risk_model(truth.market, truth.groups), earned_returns(truth.market.close)
    record = SignalRecord(lambda bar: (everyone, truth.signal[bar][None]), 0, [1], returns, risk, 1, 252)
    found = record.forecast(1499, everyone, truth.signal[1499][None], risk.covariance(1499, everyone))
    assert found.horizon == pytest.approx(1 / (1 - persistence), rel=0.4)
    # The score fades for a bar before the fill, and from there on by its persistence and the horizon's discount.
    lasting = persistence / (1 - persistence * (1 - 1 / found.horizon))
    true = 0.05 * truth.own * truth.signal[1499] * lasting
    assert found.alpha @ true / (true @ true) == pytest.approx(1, abs=0.25)


@BOTH_SIDES
@pytest.mark.parametrize("cancelling", [False, True])
def test_scores_that_are_all_equal_or_cancel_take_no_risk(truth, long_short, cancelling):
    setup = Setup(truth.market, *([truth.signal, -truth.signal] if cancelling else [np.ones((700, 60))]))
    np.testing.assert_allclose(setup.targets(setup.run(long_short))[0], (not long_short) / 60, atol=1e-9)


def test_one_wild_score_does_not_become_the_book(truth, skilled):
    signal = truth.signal.copy()
    signal[:, 0] = 1e9
    wild = Setup(truth.market, signal)
    assert sharpe(wild.run(True).returns, 252) > 0.7 * sharpe(skilled.run(True).returns, 252)


@BOTH_SIDES
@pytest.mark.parametrize(("n", "days", "per_year"), [(3, 1, 252), (30, 7, 52), (30, 30, 12)])
def test_few_names_slow_bars_and_gaps_give_a_book_near_its_risk(long_short, n, days, per_year):
    truth = factor_market(400, n, skill=0.05)
    returns = np.where(np.random.default_rng(0).random((400, n)) < 0.01, np.nan, truth.returns)
    market = market_of(returns)
    market = market if days == 1 else replace(market, dates=market.dates[0] + days * np.arange(400))
    risk = 0.003 * np.sqrt(per_year)
    backtest = Setup(market, truth.signal).run(long_short, risk=risk)
    realised = backtest.returns - (not long_short) * np.nanmean(returns, axis=1)[backtest.return_bars]
    assert realised.std() * np.sqrt(per_year) == pytest.approx(risk, rel=0.25)
