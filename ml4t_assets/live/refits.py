"""The selected model, refitted every so many bars on the labels that have settled."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from safetensors.numpy import load_file, save_file

from ml4t_assets.arrays import Dates, Floats
from ml4t_assets.engine.artifact import Artifact
from ml4t_assets.engine.code_version import code_version
from ml4t_assets.folds import Fold
from ml4t_assets.stages.data.panels import Panel
from ml4t_assets.stages.data.snapshot import Snapshot
from ml4t_assets.stages.data.study_data import StudyData
from ml4t_assets.stages.forecast.derived import Blend
from ml4t_assets.stages.forecast.fits import Replay, fits_behind
from ml4t_assets.stages.forecast.forecasts import Forecasts
from ml4t_assets.stages.forecast.prediction_sets import PredictionSet
from ml4t_assets.stages.forecast.trainer import train
from ml4t_assets.stages.strategy.holdout import carried_forward, first_bar_needed
from ml4t_resources.gpu import Gpu
from ml4t_resources.store import Contents

SCORES = "scores.safetensors"


class Refits:
    """The first model is the holdout's. Each later one serves from its own bar until the next one's.

    Args:
        selected: the selected strategy's validation forecasts.
        dates: the market's calendar.

    Attributes:
        fitted: the hashes of the fits that it has had to run.
    """

    def __init__(self, data: StudyData, selected: PredictionSet, dates: Dates, gpu: Gpu | None) -> None:
        self.data, self.selected, self.dates, self.gpu = data, selected, dates, gpu
        self.config, self.start = selected.training.config, data.plan.choices.frozen_from
        every = data.study.spec.live.refit_every
        self.every = None if every == "never" else every
        self.fitted: set[str] = set()
        cuts = filter(None, (data.plan.validation, data.plan.holdout))
        self._hashes = {cut.until: cut.hashes for cut in cuts}
        self._snapshots = {(data.validation.until, 0): data.validation}

    def in_force(self, bar: int) -> int:
        """The first bar of the model that scores this bar. It was fitted on the bars before that."""
        return self.start if not self.every or bar < self.start else bar - (bar - self.start) % self.every

    def identity(self, bar: int) -> Any:
        """Whatever decides the scores up to this bar."""
        panel, plan = self.panel(bar), self.data.plan
        code = code_version(__name__, carried_forward.__module__, Replay.__module__, Blend.__module__)
        cadence = self.every if self.in_force(bar) > self.start else None
        return [
            panel,
            panel.coverage_identity(self.config.coverage),
            self.selected,
            plan.buffer,
            cadence,
            code,
        ]

    def panel(self, until: int, first: int | None = None) -> Panel:
        """The data up to one bar, with the rows that forecasts from bar `first` on need, or else all rows."""
        since = (
            0 if first is None else first_bar_needed(min(first, self.in_force(first)), self.config.coverage)
        )
        return self.selected.training.keys.panel.on(self._snapshot(until, since))

    def forecasts(self, first: int, last: int, until: int) -> Forecasts:
        """The forecasts for some bars of one model, from the data up to `until`. It is fitted if need be."""
        refit = self.in_force(first)
        fold = Fold(0, 0, refit - 1, refit - 1, refit, last)
        checkpoints, trained_on = (self.selected.checkpoint,), self.panel(refit - 1)
        forecasts = carried_forward(
            self.selected.forecasts[0],
            checkpoints,
            trained_on,
            self.panel(until, first),
            fold,
            self.data.plan.buffer,
        )
        self.fitted |= {fit.hash for fit in fits_behind([forecasts]) if not fit.find()}
        title = f"Refitting {self.config.name} on the data to {self.dates[refit - 1]}"
        for error in train(self.data.context, title, [forecasts], self.gpu).values():
            raise error
        return _on_fold(forecasts, replace(fold, first=first))

    def release(self) -> None:
        """Let go of every view's matrices."""
        for snapshot in self._snapshots.values():
            snapshot.release()

    def _snapshot(self, bar: int, since: int) -> Snapshot:
        until = self.dates[bar].item()
        if (until, since) not in self._snapshots:
            known = self._hashes.get(until)
            snapshot = replace(self.data.validation, until=until, since=since, known_hashes=known)
            self._snapshots[until, since], self._hashes[until] = snapshot, dict(snapshot.hashes)
        return self._snapshots[until, since]


@dataclass(eq=False)
class TrackRecord(Artifact):
    """What the earlier models scored, from the holdout's start up to the refit at bar `stop`, in key order.

    Only a strategy with a memory needs it: an overlay's entry prices, or the conformal allocator's errors.
    """

    kind: ClassVar[str] = "track_record"

    refits: Refits
    stop: int

    def identity(self) -> Any:
        return [self.refits.identity(self.stop - 1), self.refits.dates[self.stop].item()]

    def values(self) -> Floats:
        if self.stop == self.refits.start:
            return np.empty(0, np.float32)
        return load_file(self.make().folder / SCORES)["scores"]

    def build(self, folder: Path) -> Contents:
        refits, every = self.refits, self.refits.every
        assert every
        records = (replace(self, stop=stop) for stop in range(self.stop - every, refits.start, -every))
        known = next((record for record in records if record.find()), replace(self, stop=refits.start))
        scores = [known.values()]
        for first in range(known.stop, self.stop, every):
            # Only the bar after them settles whether their last bar ended a week.
            scores.append(refits.forecasts(first, first + every - 1, until=first + every).values()[0])
            refits.release()
        save_file({"scores": np.concatenate(scores)}, folder / SCORES)
        return Contents({})


def _on_fold(forecasts: Forecasts, fold: Fold) -> Forecasts:
    """The same models, run on other bars."""
    if isinstance(forecasts, Blend):
        return replace(forecasts, fold=fold, members=[_on_fold(member, fold) for member in forecasts.members])
    return replace(forecasts, fold=fold)
