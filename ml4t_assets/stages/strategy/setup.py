"""The market, instrument and schedule that every prediction set with the same keys is traded on."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from threading import Lock
from typing import Any, ClassVar

import numpy as np
import polars as pl

from ml4t_assets.arrays import Floats, Ints
from ml4t_assets.backtest.decisions import Decisions, holding_bars
from ml4t_assets.backtest.engine import Backtester, Outcomes
from ml4t_assets.backtest.measures import on_bars
from ml4t_assets.backtest.positions import marks_table
from ml4t_assets.backtest.result import Backtest
from ml4t_assets.backtest.rules.protocol import LabelForecasts, RuleInputs
from ml4t_assets.backtest.settings import Costs, Execution, Strategy
from ml4t_assets.engine.artifact import Artifact
from ml4t_assets.engine.context import RunContext, once_per_run
from ml4t_assets.instruments.protocol import Instrument
from ml4t_assets.market.calendar import Period
from ml4t_assets.market.scores import usual_gap
from ml4t_assets.market.symbols import symbol_positions
from ml4t_assets.stages.data.panels import Keys, keys_of
from ml4t_assets.stages.data.snapshot import Snapshot
from ml4t_assets.stages.forecast.prediction_sets import PredictionSet
from ml4t_assets.stages.strategy.risk_model import FittedRisk, risk_of
from ml4t_assets.study.configs import Coverage
from ml4t_assets.study.plugin_files import UserCode
from ml4t_resources.store import Contents

MARKS = "marks.parquet"


@dataclass(eq=False)
class Marks(Artifact):
    """The prices at which positions are valued, stored once for all the backtests on a snapshot."""

    kind: ClassVar[str] = "marks"
    is_data: ClassVar[bool] = True

    snapshot: Snapshot
    first_bar: int

    def identity(self) -> Any:
        return [self.snapshot.identity()["prices"], self.first_bar]

    def build(self, folder: Path) -> Contents:
        marks_table(self.snapshot.dataset.market, self.first_bar).write_parquet(
            folder / MARKS, compression="lz4"
        )
        return Contents({})


@dataclass(eq=False)
class TradingSetup:
    """A market, an instrument and a schedule. `rebalance` is in bars, or a calendar period.

    Attributes:
        snapshot: the data that the keys are on.
        validated: the keys of validation, if these are later ones.
        records: earlier out-of-sample forecasts of each label, never traded here, that a rule or an allocator may
            learn from. The traded label is first.
    """

    snapshot: Snapshot
    keys: Keys
    execution: Execution
    rebalance: int | Period
    instrument: Instrument
    validated: Keys | None = None
    records: Sequence[PredictionSet] = ()
    _equal_weights: dict[str, Backtest] = field(default_factory=dict, init=False, repr=False)
    _lock: Lock = field(default_factory=Lock, init=False, repr=False)

    def identity(self) -> Any:
        tables = [self.snapshot.hashes.get(role) for role in ("groups", "benchmark")]
        return [
            self.keys,
            self.execution,
            self.rebalance,
            self.validated,
            self.records,
            self.instrument,
            tables,
        ]

    def for_everyone(self) -> "TradingSetup":
        """The same on every eligible name, whatever a model covers, and with no record."""
        keys = self.keys
        everyone = keys_of(keys.context, keys.panel, tuple(keys.folds), Coverage(keys.coverage.sample))
        return setup_of(
            keys.context, self.snapshot, everyone, self.execution, self.rebalance, self.instrument
        )

    def strategy(self, strategy: Strategy) -> Strategy:
        """The strategy, on the instrument that is traded here."""
        return strategy.model_copy(
            update={"instrument": self.instrument.name, "sells_the_best": self.instrument.is_sold}
        )

    @cached_property
    def cadence(self) -> tuple[int | Period, int]:
        """The scored dates between decisions, or the period, and the usual bars between scored dates."""
        keys = self.validated or self.keys
        grid = keys.panel.grid
        gap = usual_gap(grid.bars(keys.rows)) if keys.coverage.scores else grid.bars_per_step
        if isinstance(self.rebalance, str):
            return self.rebalance, gap
        # Monthly scores are 19 to 23 bars apart, and a rebalance every 21 must not skip every other one.
        every = (
            max(round(self.rebalance / gap), 1) if gap > grid.bars_per_step else grid.steps_in(self.rebalance)
        )
        return every, gap

    @cached_property
    def backtester(self) -> Backtester:
        grid, rows, folds = self.keys.panel.grid, self.keys.rows, self.keys.folds
        decisions = Decisions.schedule(
            grid.dates,
            grid.bars(rows),
            grid.symbol[rows],
            self.cadence[0],
            step_bars=self.cadence[1],
            breaks=[fold.first for before, fold in pairwise(folds) if fold.first > before.last + 1],
        )
        return self.backtester_for(decisions)

    def backtester_for(self, decisions: Decisions) -> Backtester:
        """The instrument's ledger, on all or any part of its schedule. Its scores are to be `aligned`."""
        if self.records:
            symbol = self._symbols(self.records[0].training.keys)
            decisions = replace(decisions, symbol=np.append(decisions.symbol, symbol))
        backtester = self.instrument.backtester(self.snapshot.dataset, self.execution, decisions)
        backtester.holding_bars = holding_bars(*self.cadence, backtester.bars_per_year)
        return backtester

    @property
    def holding_bars(self) -> int:
        """Roughly how long a position is held."""
        return self.instrument.holding_bars(self.backtester.holding_bars, self.backtester.bars_per_year)

    def equal_weights(self, costs: Costs) -> Backtest:
        """Every key in equal weights, unrecorded. It is run once for all that are measured against it."""
        with self._lock:
            if (key := costs.model_dump_json()) not in self._equal_weights:
                scores, equal = np.zeros(len(self.keys.rows), np.float32), Strategy(portfolio="equal_weight")
                self._equal_weights[key] = self.backtester.run(
                    scores, equal, costs.for_benchmark(), record=False
                )
        return self._equal_weights[key]

    def benchmark_returns(self, costs: Costs) -> Floats:
        """The benchmark's return on each of the market's bars, NaN where it has none."""
        dataset = self.snapshot.dataset
        if dataset.benchmark:
            return dataset.benchmark.realised
        return on_bars(self.for_everyone().equal_weights(costs), len(dataset.market.dates))

    @cached_property
    def marks(self) -> Marks:
        return Marks(self.keys.context, self.snapshot, self.keys.folds[0].first)

    def inputs_identity(self, strategy: Strategy) -> Any:
        """What `inputs` gives the strategy that the setup's own identity does not cover."""
        plugin = self._plugin(strategy)
        return [self._risk if strategy.needs_risk_model else None, plugin and plugin.version]

    def inputs(self, strategy: Strategy, forecasts: Sequence[PredictionSet]) -> RuleInputs:
        """What the strategy's rule needs. `forecasts` are of the same labels as `records`."""
        dataset, plugin = self.snapshot.dataset, self._plugin(strategy)
        labels = enumerate(forecasts if strategy.optimiser else ())
        return RuleInputs(
            groups=dataset.groups,
            benchmark=dataset.benchmark,
            risk=self._risk.model if strategy.needs_risk_model else None,
            forecasts=[self._forecasts([*self.records[place : place + 1], each]) for place, each in labels],
            plugin=plugin.plugin.function if plugin else None,
        )

    def outcomes_of(self, predictions: PredictionSet | None) -> Outcomes:
        return self._outcomes._replace(
            in_score_units=bool(predictions and predictions.training.in_label_units)
        )

    def aligned(self, scores: Floats) -> Floats:
        """Scores on its keys, followed by those of its record."""
        return np.append(scores, self.records[0].values()) if self.records else scores

    @cached_property
    def _risk(self) -> FittedRisk:
        return risk_of(self.keys.context, self.snapshot, (self.validated or self.keys).folds[0].first)

    @cached_property
    def _outcomes(self) -> Outcomes:
        every = [self.keys, *(record.training.keys for record in self.records[:1])]
        settled = [keys.panel.label.end[keys.rows] for keys in every]
        return Outcomes(np.concatenate([keys.actual for keys in every]), np.concatenate(settled))

    def _plugin(self, strategy: Strategy) -> UserCode | None:
        return self.snapshot.study.portfolios[strategy.plugin.name] if strategy.plugin else None

    def _forecasts(self, sets: Sequence[PredictionSet]) -> LabelForecasts:
        every = [each.training.keys for each in sets]
        return LabelForecasts(
            horizon=every[-1].panel.horizon,
            bar=np.concatenate([keys.panel.grid.bars(keys.rows) for keys in every]),
            symbol=np.concatenate([self._symbols(keys) for keys in every]),
            score=np.concatenate([each.values() for each in sets]),
        )

    def _symbols(self, keys: Keys) -> Ints:
        """The keys' symbols as positions in its own market, which may have names that theirs lacks."""
        grid = keys.panel.grid
        renumbered = symbol_positions(pl.Series(grid.symbols), self.keys.panel.grid.symbols)
        return renumbered[grid.symbol[keys.rows]].astype(np.int32)


@once_per_run
def setup_of(
    context: RunContext,
    snapshot: Snapshot,
    keys: Keys,
    execution: Execution,
    rebalance: int | Period,
    instrument: Instrument,
) -> TradingSetup:
    """One for all the backtests that can share a ledger."""
    return TradingSetup(snapshot, keys, execution, rebalance, instrument)
