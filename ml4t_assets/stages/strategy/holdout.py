"""Refitting the selected model on all history before the holdout, and trading it there."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar

from ml4t_assets.engine.artifact import Artifact, Skipped
from ml4t_assets.engine.asset import Asset
from ml4t_assets.engine.context import RunContext
from ml4t_assets.engine.trials import TrialRecord
from ml4t_assets.errors import InputError
from ml4t_assets.folds import PROBE_BARS, Fold, refit_fold
from ml4t_assets.stages.data.panels import Panel, keys_of
from ml4t_assets.stages.data.prices import HoldoutPrices
from ml4t_assets.stages.forecast.derived import Blend
from ml4t_assets.stages.forecast.fits import Fit, Replay
from ml4t_assets.stages.forecast.forecasts import Forecasts
from ml4t_assets.stages.forecast.prediction_sets import PredictionSet, TrainingRun
from ml4t_assets.stages.strategy.backtests import BacktestRun
from ml4t_assets.stages.strategy.benchmark import benchmark_of
from ml4t_assets.stages.strategy.selection import NOTHING_SELECTED, Selection
from ml4t_assets.study.configs import Coverage
from ml4t_assets.study.definition import Definition
from ml4t_resources.journal import Entry
from ml4t_resources.store import Contents

# No two decision dates of a weekly sample are, on average, further apart than this.
_BARS_PER_WEEKLY_STEP = 15


def declare(study: Definition) -> Iterator[Asset]:
    if study.preview or not study.spec.holdout:
        return
    yield Asset(
        "holdout_predictions",
        "holdout",
        "The selected checkpoint, refitted on all earlier history and run on the holdout.",
        PredictionSet,
        _holdout_predictions,
        inputs={"selection": "selection", "prices": "holdout_prices"},
        also=[Replay.code(), HoldoutTest.code()],
        neural=study.has_networks,
    )
    yield Asset(
        "holdout_backtest",
        "holdout",
        "The selected strategy and the benchmark, traded on the holdout.",
        HoldoutTest,
        _holdout_test,
        inputs={"selection": "selection", "prices": "holdout_prices", "predictions": "holdout_predictions"},
    )


def carried_forward(
    validated: Forecasts,
    checkpoints: tuple[int | None, ...],
    trained_on: Panel,
    later: Panel,
    fold: Fold,
    buffer: int,
) -> Forecasts:
    """The model behind `validated` on `fold` of a later panel, refitted on only the bars before that fold."""
    if isinstance(validated, Fit):
        window = refit_fold(fold.first, buffer, validated.embargo)
        refit = replace(validated, panel=trained_on, fold=window, checkpoints=checkpoints)
        return Replay(validated.context, validated.config, later, fold, checkpoints, refit)
    moved = replace(validated, panel=later, fold=fold, checkpoints=checkpoints)
    if isinstance(moved, Blend):
        moved.members = [
            carried_forward(each, each.checkpoints, trained_on, later, fold, buffer) for each in moved.members
        ]
    return moved


def first_bar_needed(start: int, coverage: Coverage) -> int:
    """How far back a later panel's rows must go for a model that starts forecasting at bar `start`."""
    bars_per_step = 1 if coverage.sample == "daily" else _BARS_PER_WEEKLY_STEP
    return max(start - PROBE_BARS - coverage.window * bars_per_step, 0)


def _holdout_predictions(
    context: RunContext, selection: Selection, prices: HoldoutPrices
) -> PredictionSet | Skipped:
    """The selected checkpoint alone, refitted. Only its training window differs from validation."""
    plan, chosen = prices.plan, selection.chosen
    if chosen is None:
        return Skipped(context, NOTHING_SELECTED)
    assert chosen.predictions
    training, start = chosen.predictions.training, plan.choices.frozen_from
    config, trained_on = training.config, training.keys.panel
    later = trained_on.on(prices.data.snapshot(prices.cut, first_bar_needed(start, config.coverage)))
    fold = Fold(0, 0, start - 1, start - 1, start, start + plan.holdout_bars - 1)
    keys = keys_of(context, later, (fold,), config.coverage)
    if not keys.find() and not len(keys.rows):
        return Skipped(context, f"'{config.name}' can score no row of the holdout.")
    checkpoints = (chosen.predictions.checkpoint,)
    forecasts = carried_forward(training.forecasts[0], checkpoints, trained_on, later, fold, plan.buffer)
    return TrainingRun(config, "holdout", keys, [forecasts]).sets[0]


def _holdout_test(
    context: RunContext, selection: Selection, prices: HoldoutPrices, predictions: PredictionSet | Skipped
) -> "HoldoutTest | Skipped":
    if isinstance(predictions, Skipped):
        return predictions
    chosen = selection.chosen
    assert chosen
    return HoldoutTest(context, chosen.continued([predictions]), chosen, prices.data.trial_record)


@dataclass(eq=False)
class HoldoutTest(Artifact):
    """The selected strategy and the benchmark on the holdout. `backtest` is None if it was too short to trade.

    Attributes:
        selected: the strategy's validation backtest.
    """

    kind: ClassVar[str] = "holdout"

    run: BacktestRun
    selected: BacktestRun
    trial_record: TrialRecord

    @property
    def benchmark(self) -> BacktestRun:
        return benchmark_of(self.run)

    @property
    def traded(self) -> bool:
        return self.read().facts["backtest"] is not None

    def identity(self) -> Any:
        return [self.run, self.benchmark]

    def columns(self) -> Mapping[str, Any]:
        return {"label": self.run.setup.keys.panel.label_name}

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
