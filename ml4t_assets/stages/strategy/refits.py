"""A validated model's forecasts after validation. The holdout and daily use both get them here."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import date
from functools import cached_property

from ml4t_assets.arrays import Dates
from ml4t_assets.engine.context import RunContext, once_per_run
from ml4t_assets.folds import PROBE_BARS, Fold, RefitPolicy
from ml4t_assets.market.bar_dates import bar_dates
from ml4t_assets.stages.data.panels import Keys, Panel, keys_of
from ml4t_assets.stages.data.snapshot import Snapshot, cut
from ml4t_assets.stages.data.study_data import StudyData
from ml4t_assets.stages.forecast.derived import Blend
from ml4t_assets.stages.forecast.fits import Fit, Replay
from ml4t_assets.stages.forecast.forecasts import Forecasts
from ml4t_assets.stages.forecast.prediction_sets import PredictionSet, TrainingRun

# No two decision dates of a weekly sample are, on average, further apart than this.
_BARS_PER_WEEKLY_STEP = 15


class Refits:
    """Each model is fitted on the data as they stood before its first bar, so no later day can change it.

    Every method takes `validated`, the model's prediction set in validation. None of them reads its forecasts.
    """

    def __init__(self, context: RunContext, data: StudyData) -> None:
        self.context, self.data, plan = context, data, data.plan
        every, start = data.study.spec.live.refit_every, plan.choices.frozen_from
        self.policy = RefitPolicy.of(every, plan.fold_settings, start, plan.buffer)
        self._snapshots = {(start - 1, 0): data.validation}
        if plan.holdout:
            self._snapshots[start + plan.holdout_bars - 1, 0] = data.snapshot(plan.holdout)

    @cached_property
    def dates(self) -> Dates:
        """The calendar of all the study's prices."""
        return bar_dates(cut(self.data.sources["prices"].table(), date.max, self.data.plan.choices.symbols))

    def snapshot(self, bar: int, since: int = 0) -> Snapshot:
        """The data at a bar's close, with panel rows from bar `since` on."""
        if (bar, since) not in self._snapshots:
            self._snapshots[bar, since] = (
                self.snapshot(bar).with_rows_from(since)
                if since
                else replace(self.data.validation, until=self.dates[bar].item(), known_hashes=None)
            )
        return self._snapshots[bar, since]

    def panel(self, validated: PredictionSet, first: int, last: int) -> Panel:
        """The data at the close of `last`, with the rows that the model needs for the bars from `first` on."""
        coverage = validated.training.config.coverage
        bars_per_step = 1 if coverage.sample == "daily" else _BARS_PER_WEEKLY_STEP
        since = max(first - PROBE_BARS - coverage.window * bars_per_step, 0)
        return validated.training.keys.panel.on(self.snapshot(last, since))

    def keys(self, validated: PredictionSet, first: int, last: int) -> Keys:
        """The rows that the model scores on these bars, with a fold for each refit."""
        panel = self.panel(validated, min(first, self.policy.in_force(first)), last)
        folds = tuple(self.policy.folds(first, last))
        return keys_of(self.context, panel, folds, validated.training.config.coverage)

    def forecasts(self, validated: PredictionSet, panel: Panel, folds: Sequence[Fold]) -> list[Forecasts]:
        """The model's checkpoint on each fold of a later panel. Nothing is fitted until they are made."""
        model, checkpoints = validated.forecasts[0], (validated.checkpoint,)
        return [self._moved(validated, model, checkpoints, panel, fold) for fold in folds]

    def predictions(self, validated: PredictionSet, first: int, last: int) -> PredictionSet:
        """The model's forecasts on these bars, from the data at the close of the last."""
        keys = self.keys(validated, first, last)
        forecasts = self.forecasts(validated, keys.panel, keys.folds)
        return TrainingRun(validated.training.config, "holdout", keys, forecasts).sets[0]

    def training_panel(self, validated: PredictionSet, refit: int) -> Panel:
        """What the model that is in force from bar `refit` learns from."""
        if refit == self.policy.start:
            return validated.training.keys.panel
        return self.panel(validated, self.policy.training(refit).train_from, refit - 1)

    def release(self) -> None:
        """Let go of every snapshot's matrices."""
        for snapshot in self._snapshots.values():
            snapshot.release()

    def _moved(
        self,
        validated: PredictionSet,
        model: Forecasts,
        checkpoints: tuple[int | None, ...],
        panel: Panel,
        fold: Fold,
    ) -> Forecasts:
        if isinstance(model, Fit):
            refit = self.policy.in_force(fold.first)
            window = replace(self.policy.training(refit), number=fold.number)
            fit = replace(
                model, panel=self.training_panel(validated, refit), fold=window, checkpoints=checkpoints
            )
            return Replay(self.context, model.config, panel, fold, checkpoints, fit)
        moved = replace(model, panel=panel, fold=fold, checkpoints=checkpoints)
        if isinstance(moved, Blend):
            moved.members = [
                self._moved(validated, each, each.checkpoints, panel, fold) for each in moved.members
            ]
        return moved


refits_of = once_per_run(Refits)
