"""Backtests of any number of prediction sets and strategies on one market and schedule."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import ClassVar

import numpy as np

from ml4t_assets.arrays import Floats
from ml4t_assets.backtest.account import Ledger
from ml4t_assets.backtest.allocators.cap import capped
from ml4t_assets.backtest.allocators.picks import Outcomes
from ml4t_assets.backtest.allocators.table import allocate
from ml4t_assets.backtest.decisions import Decisions
from ml4t_assets.backtest.ledger import Orders
from ml4t_assets.backtest.ledger_data import ledger_data, read_only
from ml4t_assets.backtest.order_log import OrderLog, as_filled
from ml4t_assets.backtest.portfolios import Targets, build_targets
from ml4t_assets.backtest.rates import CostRates, cost_rates
from ml4t_assets.backtest.result import Backtest, Weights
from ml4t_assets.backtest.rules.catalog import rule_for
from ml4t_assets.backtest.rules.protocol import Decision, Rule, RuleContext, RuleInputs
from ml4t_assets.backtest.rules.reasons import FixedRule
from ml4t_assets.backtest.settings import Costs, Execution
from ml4t_assets.backtest.strategy import Strategy
from ml4t_assets.errors import InputError
from ml4t_assets.market.bars import Market
from ml4t_assets.market.calendar import bars_per_year

__all__ = ["Backtester", "Outcomes"]

NO_INPUTS = RuleInputs()


class Backtester:
    """Holds what a sweep's backtests have in common. Its methods may be called from many threads.

    `scores` are aligned with the keys of `decisions`; NaN is unscored. `outcomes` are needed by the conformal
    allocator alone, and `inputs` by the optimiser, plugins and neutral scores. k is cut on a date with too few
    names; if every date is such, that is an error unless `always_cut` is set.

    Attributes:
        holding_bars: the usual number of bars between decisions. Give it if `decisions` are only part of a schedule.
    """

    instrument: ClassVar[str] = "shares"

    def __init__(
        self,
        market: Market,
        execution: Execution,
        decisions: Decisions,
        *,
        always_cut: bool = False,
        holding_bars: int | None = None,
    ) -> None:
        self.always_cut = always_cut
        self.market = market
        self.execution = execution
        self.decisions = decisions
        self.bars_per_year = bars_per_year(market.dates)
        self.holding_bars = holding_bars or int(
            np.append(decisions.bars, decisions.run_ends[-1])[1] - decisions.bars[0]
        )
        self._data = ledger_data(market, execution, decisions)
        self._rates_by_costs: dict[str, CostRates] = {}

    def run(
        self,
        scores: Floats,
        strategy: Strategy,
        costs: Costs,
        *,
        outcomes: Outcomes | None = None,
        inputs: RuleInputs = NO_INPUTS,
        record: bool = True,
    ) -> Backtest:
        """Trade the strategy. Without `record`, only its NAV, returns and totals are kept."""
        scores, conflicts = self._scores(scores, strategy, inputs), Counter[str]()
        # Ranking without the holdings counts the dates that are too thin for k, whatever the rule.
        targets = (
            self._targets(scores, strategy, outcomes) if not (strategy.optimiser or strategy.plugin) else None
        )
        if strategy.sees_holdings:
            ledger = Ledger(
                self._data, self._rates(costs), strategy.overlay, record * len(self.market.symbols)
            )
            rule, log = (
                self._rule(strategy, costs, inputs),
                OrderLog(self.decisions, len(self.market.symbols)),
            )
            for decision in self._follow(scores, ledger, log):
                target = rule(decision)
                log.add(decision.held, target.weight)
                conflicts.update(target.conflicts)
            orders = log.closed()
            backtest = ledger.finish(orders, self.bars_per_year)
        else:
            assert targets
            orders = self._orders(targets, strategy)
            backtest = self.trade(orders, strategy, costs, record=record)
        backtest = replace(backtest, cut_dates=targets.cut_dates if targets else 0, conflicts=dict(conflicts))
        return self._recorded(backtest, orders, strategy, costs) if record else backtest

    def replay(self, recorded: Backtest, strategy: Strategy, costs: Costs) -> Backtest:
        """A recorded backtest's orders at other costs."""
        assert recorded.orders
        backtest = self.trade(recorded.orders, strategy, costs)
        backtest = replace(backtest, cut_dates=recorded.cut_dates, conflicts=recorded.conflicts)
        return self._recorded(backtest, recorded.orders, strategy, costs)

    def trade(self, orders: Orders, strategy: Strategy, costs: Costs, *, record: bool = True) -> Backtest:
        """Fill orders that are already decided, such as a recorded backtest's, in one pass."""
        rows = record * 2 * (len(orders.weight) + len(self.market.symbols))
        return Ledger(self._data, self._rates(costs), strategy.overlay, rows).finish(
            orders, self.bars_per_year
        )

    def last_decision(
        self,
        scores: Floats,
        strategy: Strategy,
        costs: Costs,
        *,
        outcomes: Outcomes | None = None,
        inputs: RuleInputs = NO_INPUTS,
    ) -> tuple[Rule, Decision]:
        """The strategy's rule, and the last decision as the backtest's own account meets it.

        The rule can be called again with other holdings. Where it does not read them, the account holds nothing.
        """
        last = len(self.decisions.bars) - 1
        if not strategy.sees_holdings:
            weights = self.targets(scores, strategy, outcomes=outcomes, inputs=inputs)
            decision = self._decision(last, scores, np.zeros(len(self.market.symbols)), costs.capital)
            weight = np.bincount(
                weights.symbol, weights.weight * (weights.bar == decision.bar), len(decision.held)
            )
            return FixedRule(strategy, weight.astype(np.float64)), decision
        rule, ledger = (
            self._rule(strategy, costs, inputs),
            Ledger(self._data, self._rates(costs), strategy.overlay),
        )
        log = OrderLog(self.decisions, len(self.market.symbols))
        for number, decision in enumerate(self._follow(self._scores(scores, strategy, inputs), ledger, log)):
            if number == last:
                return rule, decision
            log.add(decision.held, rule(decision).weight)
        raise InputError(
            f"The strategy has lost all its capital by {self.market.dates[self.decisions.bars[last]]}."
        )

    def targets(
        self,
        scores: Floats,
        strategy: Strategy,
        *,
        outcomes: Outcomes | None = None,
        inputs: RuleInputs = NO_INPUTS,
    ) -> Weights:
        """Every decision's weights before overlays, for a strategy that does not see its holdings."""
        assert not strategy.sees_holdings
        scores = self._scores(scores, strategy, inputs)
        return self._weights(self._orders(self._targets(scores, strategy, outcomes), strategy))

    def _recorded(self, backtest: Backtest, orders: Orders, strategy: Strategy, costs: Costs) -> Backtest:
        paid = backtest.trading_cost or backtest.impact_cost
        gross = self.trade(orders, strategy, costs.flat(), record=False) if paid else backtest
        # Either run may have ended early, in ruin.
        gross_returns = np.append(gross.returns, np.zeros(len(backtest.returns)))[: len(backtest.returns)]
        return replace(backtest, orders=orders, weights=self._weights(orders), gross_returns=gross_returns)

    def _scores(self, scores: Floats, strategy: Strategy, inputs: RuleInputs) -> Floats:
        """The scores that the strategy ranks."""
        if strategy.instrument not in ("shares", self.instrument):
            raise ValueError(f"A ledger of {self.instrument} cannot trade {strategy.instrument}.")
        if scores.shape != self.decisions.symbol.shape:
            raise ValueError(f"Expected {len(self.decisions.symbol)} scores, one a key, not {scores.shape}.")
        if strategy.neutral:
            from ml4t_assets.risk.neutral import neutralise

            (rows, bars), scores = self.decisions.keys(), scores.astype(np.float64)
            seen = np.where(np.isfinite(scores[rows]), scores[rows], np.nan)
            scores[rows] = neutralise(
                seen, bars, self.decisions.symbol[rows], strategy.neutral, inputs.groups, inputs.risk
            )
        return read_only(scores if scores.dtype == np.float32 else scores.astype(np.float64, copy=False))

    def _targets(self, scores: Floats, strategy: Strategy, outcomes: Outcomes | None) -> Targets:
        targets, k = build_targets(self._tradable(scores), self.decisions, strategy), strategy.top_k or 0
        if strategy.long_short and 0 < targets.most_names < 2 * k and not self.always_cut:
            raise InputError(
                f"Long the top {k} and short the bottom {k} needs {2 * k} names, but no decision date has "
                f"more than {targets.most_names}. Lower top_k, or turn long_short off."
            )
        if strategy.sees_holdings:
            return targets
        if outcomes and strategy.neutral:
            outcomes = outcomes._replace(in_score_units=False)
        targets = allocate(targets, strategy, scores, self._data.close, self.decisions, outcomes)
        return targets._replace(weight=capped(targets.weight, strategy.max_weight, targets.edges))

    def _tradable(self, scores: Floats) -> Floats:
        """The scores, missing for any name that may not be picked."""
        return scores

    def _orders(self, targets: Targets, strategy: Strategy) -> Orders:
        symbols = self.decisions.symbol[targets.row]
        orders = Orders(targets.edges, symbols, targets.weight, np.zeros(len(symbols), bool))
        if strategy.tranches == 1:
            return orders
        from ml4t_assets.backtest.tranches import staggered

        return staggered(orders, self.decisions, strategy.tranches, len(self.market.symbols))

    def _rule(self, strategy: Strategy, costs: Costs, inputs: RuleInputs) -> Rule:
        context = RuleContext(
            self.market, self.execution, costs, self.bars_per_year, self.holding_bars, inputs
        )
        return rule_for(strategy, context)

    def _decision(self, number: int, scores: Floats, held: Floats, nav: float) -> Decision:
        bar, rows = (
            int(self.decisions.bars[number]),
            slice(self.decisions.starts[number], self.decisions.stops[number]),
        )
        return Decision(bar, self.decisions.symbol[rows], scores[rows], held, self._data.tradable[bar], nav)

    def _follow(self, scores: Floats, ledger: Ledger, log: OrderLog) -> Iterator[Decision]:
        """Stop the ledger at each decision's close, while it is solvent. The caller adds the answer to `log`."""
        bars, lag = self.decisions.bars, self.execution.lag
        unfilled = np.maximum(bars.searchsorted(bars - lag, side="right"), self.decisions.run_starts)
        for number, bar in enumerate(bars.tolist()):
            held, nav = ledger.holdings_at(bar, log.orders)
            if not (ledger.solvent and nav > 0):
                return
            for earlier in range(unfilled[number], number):
                held = as_filled(held, log.orders, earlier)
            yield self._decision(number, scores, held, nav)

    def _weights(self, orders: Orders) -> Weights:
        return Weights(np.repeat(self.decisions.bars, np.diff(orders.edges)), orders.symbol, orders.weight)

    def _rates(self, costs: Costs) -> CostRates:
        key = costs.model_dump_json()
        if key not in self._rates_by_costs:
            self._rates_by_costs[key] = cost_rates(self.market, costs, self.bars_per_year)
        return self._rates_by_costs[key]
