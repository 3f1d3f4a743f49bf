"""Trading the selected strategy on the holdout, with its model refitted as it will be in daily use."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from ml4t_assets.backtest.measures import conflict_notes
from ml4t_assets.engine.artifact import Artifact, Skipped
from ml4t_assets.engine.asset import Asset
from ml4t_assets.engine.code_version import code_version
from ml4t_assets.engine.context import RunContext
from ml4t_assets.engine.trials import TrialRecord
from ml4t_assets.errors import InputError
from ml4t_assets.stages.data.prices import HoldoutPrices
from ml4t_assets.stages.forecast.fits import Replay, fits_behind
from ml4t_assets.stages.forecast.forecasts import Forecasts
from ml4t_assets.stages.forecast.prediction_sets import PredictionSet
from ml4t_assets.stages.strategy.backtests import BacktestRun
from ml4t_assets.stages.strategy.benchmark import benchmark_of
from ml4t_assets.stages.strategy.refits import Refits, refits_of
from ml4t_assets.stages.strategy.selection import NOTHING_SELECTED, Selection
from ml4t_assets.study.definition import Definition
from ml4t_resources.journal import Entry
from ml4t_resources.memory import hand_back_unused
from ml4t_resources.store import Contents

_SUMMARY = ("backtest_hash", "sharpe", "information_ratio", "total_return", "max_drawdown")


def declare(study: Definition) -> Iterator[Asset]:
    if study.preview or not study.spec.holdout:
        return
    yield Asset(
        "holdout_predictions",
        "holdout",
        "The selected checkpoint's forecasts on the holdout, refitted as `live.refit_every` says.",
        PredictionSet,
        _holdout_predictions,
        inputs={"selection": "selection", "prices": "holdout_prices"},
        also=[study.spec.live.refit_every, Replay.code(), code_version(__name__, Refits.__module__)],
        neural=study.has_networks,
    )
    yield Asset(
        "holdout_backtest",
        "holdout",
        "The selected strategy and the benchmark, traded on the holdout.",
        HoldoutTest,
        _holdout_test,
        inputs={"selection": "selection", "prices": "holdout_prices", "predictions": "holdout_predictions"},
        neural=study.has_networks,
    )


def _on_holdout(context: RunContext, prices: HoldoutPrices, validated: PredictionSet) -> PredictionSet:
    start = prices.plan.choices.frozen_from
    return refits_of(context, prices.data).predictions(validated, start, start + prices.plan.holdout_bars - 1)


def _holdout_predictions(
    context: RunContext, selection: Selection, prices: HoldoutPrices
) -> PredictionSet | Skipped:
    if (chosen := selection.chosen) is None:
        return Skipped(context, NOTHING_SELECTED)
    assert chosen.predictions
    predictions = _on_holdout(context, prices, chosen.predictions)
    keys, config = predictions.training.keys, predictions.training.config
    if not keys.find() and not len(keys.rows):
        return Skipped(context, f"'{config.name}' can score no row of the holdout.")
    if len(keys.folds) > 1 and not keys.find():  # Each later refit needs the room for a market of its own.
        keys.panel.snapshot.release()
        hand_back_unused()
    return predictions


def _holdout_test(
    context: RunContext, selection: Selection, prices: HoldoutPrices, predictions: PredictionSet | Skipped
) -> "HoldoutTest | Skipped":
    if isinstance(predictions, Skipped):
        return predictions
    chosen = selection.chosen
    assert chosen
    run = chosen.continued([predictions, *(_on_holdout(context, prices, each) for each in chosen.others)])
    policy = refits_of(context, prices.data).policy
    return HoldoutTest(context, run, chosen, policy.every, prices.data.trial_record)


@dataclass(eq=False)
class HoldoutTest(Artifact):
    """The selected strategy and the benchmark on the holdout. `backtest` is None if it was too short to trade.

    Attributes:
        selected: the strategy's validation backtest.
        refit_every: bars between refits, or None for a single one.
    """

    kind: ClassVar[str] = "holdout"

    run: BacktestRun
    selected: BacktestRun
    refit_every: int | None
    trial_record: TrialRecord

    @property
    def benchmark(self) -> BacktestRun:
        return benchmark_of(self.run)

    @property
    def traded(self) -> bool:
        return self.read().facts["backtest"] is not None

    @property
    def attempt(self) -> str:
        """What is tried on the holdout. The same strategy under another refit policy is another attempt."""
        [trial], model = self.trial_record.counted_as([self.selected.row]), self.selected.predictions
        is_trained = model and any(fits_behind(model.forecasts))
        return f"{trial}@{self.refit_every or 'never'}" if is_trained else trial

    @property
    def forecasts(self) -> Sequence[Forecasts]:
        """Those of the other labels that the rule blends, which no earlier asset has made."""
        return [each for predictions in self.run.others for each in predictions.forecasts]

    def identity(self) -> Any:
        return [self.run, self.benchmark]

    def columns(self) -> Mapping[str, Any]:
        return {"label": self.run.setup.keys.panel.label_name}

    def events(self) -> Sequence[Entry]:
        return [self.trial_record.holdout_attempt(self.attempt)]

    def build(self, folder: Path) -> Contents:
        assert self.run.predictions
        self.run.predictions.read()
        try:
            self.run.setup.backtester  # noqa: B018  Scheduling is what fails on a holdout without a decision.
        except InputError as error:
            return Contents({"backtest": None, "summary": {"skipped": str(error)}})
        row, benchmark = ({**each.make().facts, "split": "holdout"} for each in (self.run, self.benchmark))
        notes = [*conflict_notes(row), *self.run.jump_notes()]
        summary = {name: row[name] for name in _SUMMARY} | {"benchmark_sharpe": benchmark["sharpe"]}
        rows = {"backtests": [row], "benchmarks": [benchmark]}
        parts = [each.ref for each in (self.run, self.benchmark, *self.forecasts)]
        return Contents({"backtest": row, "summary": summary, "notes": notes, "rows": rows}, parts)
