"""One stored backtest, and the setup that every prediction set with the same keys is traded on."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import polars as pl

from ml4t_assets.arrays import Floats
from ml4t_assets.backtest.decisions import Decisions
from ml4t_assets.backtest.engine import Backtester, Outcomes
from ml4t_assets.backtest.performance import performance
from ml4t_assets.backtest.settings import Costs, Execution, Strategy
from ml4t_assets.backtest.tables import nav_table, trades_table, weights_table
from ml4t_assets.engine.artifact import Artifact, plain
from ml4t_assets.engine.context import RunContext, once_per_run
from ml4t_assets.instruments.protocol import Instrument
from ml4t_assets.market.calendar import Period
from ml4t_assets.market.scores import usual_gap
from ml4t_assets.market.symbols import symbol_positions
from ml4t_assets.stages.data.panels import Keys, keys_of
from ml4t_assets.stages.data.snapshot import Snapshot
from ml4t_assets.stages.forecast.prediction_sets import PredictionSet
from ml4t_assets.study.configs import Coverage
from ml4t_resources.digests import digest
from ml4t_resources.store import Contents

_COUNTS = ("stale_exits", "untraded", "cut_dates", "overlay_exits", "unknown_impact")
_COSTS = ("trading_cost", "impact_cost", "borrow_cost", "financing_cost")


@dataclass(eq=False)
class TradingSetup:
    """A market, an instrument and a schedule. `rebalance` is in bars, or a calendar period.

    Attributes:
        snapshot: the data that the keys are on.
        record: earlier out-of-sample forecasts, never traded here, whose errors an allocator may learn from.
    """

    snapshot: Snapshot
    keys: Keys
    execution: Execution
    rebalance: int | Period
    instrument: Instrument
    record: PredictionSet | None = None

    def identity(self) -> Any:
        return [self.keys, self.execution, self.rebalance, self.record, self.instrument]

    def for_everyone(self) -> "TradingSetup":
        """The same on every eligible name, whatever a model covers, and with no record."""
        keys = self.keys
        everyone = keys_of(keys.context, keys.panel, tuple(keys.folds), Coverage(keys.coverage.sample))
        return setup_of(
            keys.context, self.snapshot, everyone, self.execution, self.rebalance, self.instrument
        )

    def strategy(self, strategy: Strategy) -> Strategy:
        """The strategy, on the instrument that is traded here."""
        return strategy.model_copy(update={"instrument": self.instrument.name})

    @cached_property
    def cadence(self) -> tuple[int | Period, int]:
        """The scored dates between decisions, or the period, and the usual bars between scored dates."""
        keys = self.record.training.keys if self.record else self.keys
        grid = keys.panel.grid
        gap = usual_gap(grid.bars(keys.rows)) if keys.coverage.scores else grid.bars_per_step
        if isinstance(self.rebalance, str):
            return self.rebalance, gap
        # Monthly scores are 19 to 23 bars apart, and a rebalance every 21 must not skip every other one.
        return max(round(self.rebalance / gap), 1) if gap > grid.bars_per_step else grid.steps_in(
            self.rebalance
        ), gap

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
        if self.record:
            earlier = self.record.training.keys
            renumbered = symbol_positions(pl.Series(earlier.panel.grid.symbols), grid.symbols)
            symbol = renumbered[earlier.panel.grid.symbol[earlier.rows]].astype(np.int32)
            decisions = replace(decisions, symbol=np.append(decisions.symbol, symbol))
        return self.backtester_for(decisions)

    def backtester_for(self, decisions: Decisions) -> Backtester:
        """The instrument's ledger, on any schedule."""
        return self.instrument.backtester(self.snapshot.dataset, self.execution, decisions)

    @property
    def holding_bars(self) -> int:
        """Roughly how long a position is held."""
        (every, gap), year = self.cadence, self.backtester.bars_per_year
        per_year = {"week_end": 52, "month_end": 12}
        between = every * gap if isinstance(every, int) else max(-(-year // per_year[every]), gap)
        return self.instrument.holding_bars(between, year)

    def outcomes_of(self, predictions: PredictionSet | None) -> Outcomes:
        return self._outcomes._replace(
            in_score_units=bool(predictions and predictions.training.in_label_units)
        )

    @cached_property
    def _outcomes(self) -> Outcomes:
        every = [self.keys, *([self.record.training.keys] if self.record else [])]
        settled = [keys.panel.label.end[keys.rows] for keys in every]
        return Outcomes(np.concatenate([keys.actual for keys in every]), np.concatenate(settled))

    def aligned(self, scores: Floats) -> Floats:
        """Scores on its keys, followed by those of its record."""
        return np.append(scores, self.record.values()) if self.record else scores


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


@dataclass(eq=False)
class BacktestRun(Artifact):
    """A strategy's NAV, weights and trades. Without `predictions`, every eligible name scores alike."""

    kind: ClassVar[str] = "backtest"

    setup: TradingSetup
    predictions: PredictionSet | None
    strategy: Strategy
    costs: Costs
    stage: str

    @property
    def row(self) -> Mapping[str, Any]:
        """Its row in the registry."""
        return self.read().facts

    def nav(self) -> pl.DataFrame:
        """`timestamp`, `nav`, and `net_return` on the bars that statistics count."""
        return pl.read_parquet(self.read().folder / "nav.parquet", glob=False)

    def returns(self) -> pl.DataFrame:
        return self.nav().select("timestamp", "net_return").drop_nulls()

    def build(self, folder: Path) -> Contents:
        setup, grid = self.setup, self.setup.keys.panel.grid
        scores = self.predictions.values() if self.predictions else np.zeros(len(setup.keys.rows), np.float32)
        result = setup.backtester.run(
            setup.aligned(scores), self.strategy, self.costs, outcomes=setup.outcomes_of(self.predictions)
        )
        tables = {
            "nav": nav_table(result, grid.dates),
            "weights": weights_table(result, grid.dates, grid.symbols),
            "trades": trades_table(result, grid.dates, grid.symbols),
        }
        for name, table in tables.items():
            table.write_parquet(folder / f"{name}.parquet", compression="lz4", statistics=False)
        spec = (
            plain(self.strategy) | plain(setup.execution) | {"rebalance": setup.rebalance} | plain(self.costs)
        )
        row = {
            "backtest_hash": self.hash,
            "prediction_hash": self.predictions and self.predictions.hash,
            "stage": self.stage,
            "spec": json.dumps(spec | plain(setup.instrument.terms())),
            "strategy": setup.instrument.describe(self.strategy),
            **performance(result.returns, setup.backtester.bars_per_year)._asdict(),
            **{name: getattr(result, name) for name in ("solvent", "turnover", *_COSTS, *_COUNTS)},
            "n_days": len(result.returns),
        }
        return Contents(row | {"trial": self._trial(row)})

    def _trial(self, row: Mapping[str, Any]) -> str:
        """What was tried, and what came of it. Unlike the hash, it outlasts an upgrade that moves no number."""
        scores = self.predictions
        model = scores and [scores.training.label, scores.training.config.describe(), scores.checkpoint]
        return digest(plain([model, row["spec"], row["n_days"], f"{row['sharpe']:.9g}"]))


def strategy_of(row: Mapping[str, Any]) -> Strategy:
    """The strategy of a backtest's row in the registry."""
    spec = json.loads(row["spec"])
    return Strategy(**{name: spec[name] for name in Strategy.model_fields if name in spec})
