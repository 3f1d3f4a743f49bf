"""Refitting the selected model on all history before the holdout, and trading it there."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar

from ml4t_assets.engine.artifact import Artifact, Skipped
from ml4t_assets.engine.history import TrialRecord
from ml4t_assets.errors import InputError
from ml4t_assets.folds import PROBE_BARS, Fold, refit_fold
from ml4t_assets.run.research import Checkpoints, Research
from ml4t_assets.stages.data.panels import Keys, Panel
from ml4t_assets.stages.forecast.derived import Blend, Lookup
from ml4t_assets.stages.forecast.fits import Replay
from ml4t_assets.stages.forecast.forecasts import Forecasts
from ml4t_assets.stages.forecast.prediction_sets import PredictionSet
from ml4t_assets.stages.strategy.backtests import BacktestRun, TradingSetup
from ml4t_assets.stages.strategy.benchmark import benchmark_of
from ml4t_assets.study.configs import Config, Coverage, Ensemble, Trained
from ml4t_resources.journal import Entry
from ml4t_resources.store import Contents

NOTHING_SELECTED = "No strategy was selected."
# No two decision dates of a weekly sample are, on average, further apart than this.
_BARS_PER_WEEKLY_STEP = 15


def carried_forward(
    research: Research, config: Config, checkpoints: Checkpoints, trained_on: Panel, later: Panel, fold: Fold
) -> Forecasts:
    """Forecasts for `fold` of a later panel, from a model that has seen only the bars before that fold."""
    context = research.context
    if isinstance(config, Trained):
        refit = refit_fold(fold.first, research.plan.buffer, research.plan.fold_settings.embargo)
        return Replay(
            context, config, later, fold, checkpoints, research.fit(config, trained_on, refit, checkpoints)
        )
    if isinstance(config, Ensemble):
        members = [
            carried_forward(research, each, each.checkpoints, trained_on, later, fold)
            for each in config.members
        ]
        return Blend(context, config, later, fold, checkpoints, members)
    return Lookup(context, config, later, fold, checkpoints)


def first_bar_needed(start: int, coverage: Coverage) -> int:
    """How far back a later panel's rows must go for a model that starts forecasting at bar `start`."""
    bars_per_step = 1 if coverage.sample == "daily" else _BARS_PER_WEEKLY_STEP
    return max(start - PROBE_BARS - coverage.window * bars_per_step, 0)


def holdout_predictions(research: Research) -> PredictionSet | Skipped:
    """The selected checkpoint alone, refitted. Only its training window differs from validation."""
    plan, chosen = research.plan, research.selection.chosen()
    if chosen is None:
        return Skipped(research.context, NOTHING_SELECTED)
    assert plan.holdout and chosen.predictions
    training, start = chosen.predictions.training, plan.choices.frozen_from
    config, trained_on = training.config, training.keys.panel
    snapshot = research.snapshot(plan.holdout, first_bar_needed(start, config.coverage))
    later = research.panel(snapshot, training.label, config.sample)
    fold = Fold(0, 0, start - 1, start - 1, start, start + plan.holdout_bars - 1)
    keys = Keys(research.context, later, [fold], config.coverage)
    if not keys.find() and not len(keys.rows):
        return Skipped(research.context, f"'{config.name}' can score no row of the holdout.")
    forecasts = carried_forward(research, config, (chosen.predictions.checkpoint,), trained_on, later, fold)
    return research.assemble(config, "holdout", keys, [forecasts]).sets[0]


def holdout_test(research: Research, predictions: PredictionSet | Skipped) -> "HoldoutTest | Skipped":
    if isinstance(predictions, Skipped):
        return predictions
    chosen = research.selection.chosen()
    assert chosen
    keys = predictions.training.keys
    run = replace(chosen, setup=research.setup(keys, chosen.predictions), predictions=predictions)
    everyone = research.setup(replace(keys, coverage=Coverage(keys.coverage.sample)))
    return HoldoutTest(research.context, run, everyone, chosen, research.trial_record)


@dataclass(eq=False)
class HoldoutTest(Artifact):
    """The selected strategy and the benchmark on the holdout. `backtest` is None if it was too short to trade.

    Attributes:
        everyone: the desk of all eligible names, for the benchmark.
        selected: the strategy's validation backtest.
    """

    kind: ClassVar[str] = "holdout"

    run: BacktestRun
    everyone: TradingSetup
    selected: BacktestRun
    trial_record: TrialRecord

    @property
    def benchmark(self) -> BacktestRun:
        return benchmark_of(self.run, self.everyone)

    @property
    def traded(self) -> bool:
        return self.read().facts["backtest"] is not None

    def identity(self) -> Any:
        return [self.run, self.benchmark]

    def columns(self) -> Mapping[str, Any]:
        return {"label": self.everyone.keys.panel.label_name}

    def events(self) -> Sequence[Entry]:
        return [self.trial_record.holdout_attempt(self.selected.row["trial"])]

    def build(self, folder: Path) -> Contents:
        assert self.run.predictions
        self.run.predictions.read()
        try:
            self.run.setup.backtester  # noqa: B018  Scheduling is what fails on a holdout without a decision.
        except InputError as error:
            return Contents({"backtest": None, "summary": {"skipped": str(error)}})
        row, benchmark = ({**each.make().facts, "split": "holdout"} for each in (self.run, self.benchmark))
        summary = {name: row[name] for name in ("backtest_hash", "sharpe", "total_return", "max_drawdown")}
        summary |= {"benchmark_sharpe": benchmark["sharpe"]}
        facts = {"backtest": row, "summary": summary, "rows": {"backtests": [row], "benchmarks": [benchmark]}}
        return Contents(facts, [self.run.ref, self.benchmark.ref])
