"""One stored backtest."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import polars as pl

from ml4t_assets.arrays import Floats
from ml4t_assets.backtest.engine import Outcomes
from ml4t_assets.backtest.measures import following, jump_notes, statistics, totals
from ml4t_assets.backtest.positions import positions_table
from ml4t_assets.backtest.result import Backtest
from ml4t_assets.backtest.rules.protocol import RuleInputs
from ml4t_assets.backtest.settings import Costs, Strategy
from ml4t_assets.backtest.tables import nav_table, trades_table, weights_table
from ml4t_assets.engine.artifact import Artifact, plain
from ml4t_assets.engine.code_version import code_version
from ml4t_assets.engine.context import RunContext, once_per_run
from ml4t_assets.stages.forecast.fits import fits_behind
from ml4t_assets.stages.forecast.prediction_sets import PredictionSet
from ml4t_assets.stages.strategy.setup import MARKS, TradingSetup
from ml4t_resources.digests import digest
from ml4t_resources.store import Contents


@dataclass(eq=False)
class BacktestRun(Artifact):
    """A strategy's NAV, weights and trades. Without `predictions` it is the benchmark.

    Attributes:
        others: the same model's forecasts of other labels, which the optimiser blends in.
        base: the backtest that this one repeats on other terms. It has the same orders: an optimiser that was
            told of higher costs would trade less, and never break even.
        benchmark_costs: what equal weights pay, if not its own costs.
    """

    kind: ClassVar[str] = "backtest"

    setup: TradingSetup
    predictions: PredictionSet | None
    strategy: Strategy
    costs: Costs
    stage: str
    others: Sequence[PredictionSet] = ()
    base: "BacktestRun | None" = None
    benchmark_costs: Costs | None = None

    @classmethod
    def code(cls) -> str:
        return code_version(cls.__module__, TradingSetup.__module__)

    def identity(self) -> Any:
        return [super().identity(), self.setup.inputs_identity(self.strategy)]

    def continued(self, later: Sequence[PredictionSet], *, record: bool = True) -> Self:
        """The same strategy on later sets, one for each of its `forecasts`. With `record` it learns from its own."""
        keys, records = later[0].training.keys, self.forecasts if record else ()
        setup = replace(
            self.setup, snapshot=keys.panel.snapshot, keys=keys, validated=self.setup.keys, records=records
        )
        return replace(self, setup=setup, predictions=later[0], others=later[1:])

    @property
    def forecasts(self) -> list[PredictionSet]:
        """All the sets that it trades, the traded label's first."""
        return [self.predictions, *self.others] if self.predictions else []

    @property
    def scores(self) -> Floats:
        """What the backtester is given, with `outcomes` and `inputs`."""
        own = (
            self.predictions.values() if self.predictions else np.zeros(len(self.setup.keys.rows), np.float32)
        )
        return self.setup.aligned(own)

    @property
    def outcomes(self) -> Outcomes | None:
        return (
            self.setup.outcomes_of(self.predictions)
            if self.strategy.allocator == "conformal_weighted"
            else None
        )

    @property
    def inputs(self) -> RuleInputs:
        return self.setup.inputs(self.strategy, self.forecasts)

    @property
    def row(self) -> Mapping[str, Any]:
        """Its row in the registry, with `conflicts` and the other `totals` besides."""
        return self.read().facts

    @property
    def risk_free(self) -> float:
        """The interest on cash for one bar."""
        return self.row["risk_free"]

    def nav(self) -> pl.DataFrame:
        """`timestamp` and `nav`, and on the bars that statistics count `net_return` and `gross_return`.

        `benchmark_return` is what its information ratio is measured against: cash, for a book with shorts.
        """
        return self._table("nav")

    def returns(self) -> pl.DataFrame:
        return self.nav().select("timestamp", "net_return").drop_nulls()

    def weights(self) -> pl.DataFrame:
        """`timestamp`, `symbol` and the target `weight`, by decision date."""
        return self._table("weights")

    def trades(self) -> pl.DataFrame:
        """`timestamp`, `symbol`, `price`, `value`, `cost` and `shares`, by the date of the fill."""
        return self._table("trades").drop("units")

    def positions(self) -> pl.DataFrame:
        """`timestamp`, `symbol` and `weight` at every close."""
        marks = pl.read_parquet(self.setup.marks.read().folder / MARKS, glob=False)
        return positions_table(self.nav(), self._table("trades"), marks)

    @property
    def result(self) -> Backtest:
        """Run again, with its orders and final book, and kept for the rest of the run."""
        return _result(self.context, self)

    def jump_notes(self) -> list[str]:
        """The unexplained jumps in the prices that it held through, with their shares of its profit."""
        market = self.setup.snapshot.dataset.market
        doubted = any(jump.kind == "unexplained" for jump in market.jumps)
        return jump_notes(self.result, market, self.costs.capital) if doubted else []

    def measured_against(self, costs: Costs | None = None) -> Floats | None:
        """The benchmark's return on each of the market's bars, perhaps at other costs, or None for cash."""
        paid = costs or self.benchmark_costs or self.costs
        return self.setup.benchmark_returns(paid) if self.strategy.long_only else None

    def prepare(self) -> None:
        """Load what it shares with others, which threads would otherwise each load."""
        self.setup.marks.make()
        self.setup.inputs(self.strategy, ())
        self.measured_against()
        if self.base and self.strategy.sees_holdings:
            _result(self.context, self.base)

    def build(self, folder: Path) -> Contents:
        setup, result, against = self.setup, self._trade(), self.measured_against()
        dataset = setup.snapshot.dataset
        dates, tickers = dataset.market.dates, dataset.market.tickers
        tables = {
            "nav": nav_table(result, dates, against),
            "weights": weights_table(result, dates, tickers),
            "trades": trades_table(result, dates, tickers),
        }
        for name, table in tables.items():
            table.write_parquet(folder / f"{name}.parquet", compression="lz4", statistics=False)
        spec = (
            plain(self.strategy) | plain(setup.execution) | {"rebalance": setup.rebalance} | plain(self.costs)
        )
        index = None if self.predictions else dataset.benchmark
        row = {
            "backtest_hash": self.hash,
            "prediction_hash": self.predictions and self.predictions.hash,
            "marks_hash": setup.marks.make().ref.hash,
            "stage": self.stage,
            "spec": json.dumps(spec | plain(setup.instrument.terms())),
            "strategy": index.name if index else setup.instrument.describe(self.strategy),
            **statistics(result, against, setup.backtester.bars_per_year),
            **totals(result),
        }
        return Contents(row | {"trial": self._trial(row), "choice": self._choice(row)}, [setup.marks.ref])

    def _trade(self) -> Backtest:
        setup, strategy = self.setup, self.strategy
        if self.base and self.strategy.sees_holdings:
            return setup.backtester.replay(self.base.result, strategy, self.costs)
        if self.predictions is None and (index := setup.snapshot.dataset.benchmark):
            return following(index.realised, setup.equal_weights(self.costs))
        return setup.backtester.run(
            self.scores, strategy, self.costs, outcomes=self.outcomes, inputs=self.inputs
        )

    def _table(self, name: str) -> pl.DataFrame:
        return pl.read_parquet(self.read().folder / f"{name}.parquet", glob=False)

    def _trial(self, row: Mapping[str, Any]) -> str:
        """What was tried, and what came of it. Unlike the hash, it outlasts an upgrade that moves no number."""
        scores = self.predictions
        model = scores and [scores.training.label, scores.training.config.describe(), scores.checkpoint]
        return digest(plain([model, row["spec"], row["n_days"], f"{row['sharpe']:.9g}"]))

    def _choice(self, row: Mapping[str, Any]) -> str:
        """All that the user chose, the names and the dates among it. It outlasts a correction of the prices."""
        snapshot, grid = self.setup.snapshot, self.setup.keys.panel.grid
        models, roles = [], ["groups", "benchmark"]
        for each in self.forecasts:
            training = each.training
            configs = [training.config, *(fit.config for fit in fits_behind(training.forecasts[:1]))]
            inputs = [training.causes[cause] for cause in ("universe", "features", "folds", "seed")]
            models.append([training.label, configs, each.checkpoint, inputs])
            roles += [f"scores:{name}" for name in training.config.coverage.scores]
        market = [sorted(set(snapshot.dataset.market.tickers)), grid.dates[[0, -1]]]
        tables, (_, plugin) = (
            [snapshot.hashes.get(role) for role in roles],
            self.setup.inputs_identity(self.strategy),
        )
        return digest(plain([models, row["spec"], plugin, market, tables]))


@once_per_run
def _result(context: RunContext, run: BacktestRun) -> Backtest:
    return run._trade()


def strategy_of(row: Mapping[str, Any]) -> Strategy:
    """The strategy of a backtest's row in the registry."""
    spec = json.loads(row["spec"])
    return Strategy(**{name: spec[name] for name in Strategy.model_fields if name in spec})
