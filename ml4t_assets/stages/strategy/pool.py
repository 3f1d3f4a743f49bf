"""The prediction sets that a stage of backtests may trade."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ml4t_assets.backtest.settings import BacktestSettings, Execution, Strategy
from ml4t_assets.instruments.protocol import Instrument
from ml4t_assets.stages.data.panels import Keys
from ml4t_assets.stages.data.prices import Prices
from ml4t_assets.stages.forecast.derived import Lookup
from ml4t_assets.stages.forecast.populations import Population
from ml4t_assets.stages.forecast.prediction_sets import PredictionSet
from ml4t_assets.stages.strategy.backtests import BacktestRun
from ml4t_assets.stages.strategy.setup import TradingSetup, setup_of


@dataclass(eq=False)
class Pool:
    """The prediction sets of one label that may be traded, and the terms on which they are.

    Attributes:
        others: the pools of the other labels, in a stage that can blend them in.
    """

    prices: Prices
    populations: Sequence[Population]
    settings: BacktestSettings
    execution: Execution
    instrument: Instrument
    others: Sequence["Pool"] = ()

    def setup(self, keys: Keys, strategy: Strategy) -> TradingSetup:
        every = strategy.rebalance(
            self.settings.rebalance or keys.panel.horizon, self.prices.plan.bars_per_year
        )
        return setup_of(keys.context, self.prices.snapshot, keys, self.execution, every, self.instrument)

    @cached_property
    def sets(self) -> dict[str, PredictionSet]:
        """By hash, in the menu's order."""
        found: dict[str, PredictionSet] = {}
        for population in self.populations:
            for member in population.members:
                found.setdefault(member.hash, member)
        return found

    def terms(self, strategies: Sequence[Strategy]) -> Any:
        """Whatever can change these strategies' backtests of its sets."""
        keys = dict.fromkeys(predictions.training.keys for predictions in self.sets.values())
        setups = [(self.setup(each, strategy), strategy) for each in keys for strategy in strategies]
        terms = [[setup, strategy, setup.inputs_identity(strategy)] for setup, strategy in setups]
        return [
            [list(pool.sets) for pool in (self, *self.others)],
            terms,
            self.settings.costs(),
            BacktestRun.code(),
        ]

    def other_labels(self, predictions: PredictionSet) -> list[PredictionSet]:
        """The same model's sets on the other labels. Outside scores, which are alike on all, have none."""
        if isinstance(predictions.training.forecasts[0], Lookup):
            return []
        return [
            each for pool in self.others for each in pool.sets.values() if each.title == predictions.title
        ]

    def backtest(self, predictions: PredictionSet, strategy: Strategy, stage: str) -> BacktestRun:
        setup, costs = self.setup(predictions.training.keys, strategy), self.settings.costs()
        others = self.other_labels(predictions) if strategy.optimiser and strategy.optimiser.blend else []
        return BacktestRun(
            predictions.context, setup, predictions, setup.strategy(strategy), costs, stage, others
        )
