"""A model's scores up to one bar. Those of earlier weeks are stored, so that a new day scores only the latest."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ml4t_assets.engine.code_version import code_version
from ml4t_assets.stages.forecast.derived import Blend
from ml4t_assets.stages.forecast.fits import Replay, fits_behind
from ml4t_assets.stages.forecast.forecasts import Forecasts
from ml4t_assets.stages.forecast.prediction_sets import PredictionSet, TrainingRun
from ml4t_assets.stages.forecast.trainer import train
from ml4t_assets.stages.strategy.refits import Refits
from ml4t_resources.gpu import Gpu
from ml4t_resources.store import Contents, Ref

# Scores are stored every so many bars, and a new record extends one of so many before it.
STORED_EVERY, LOOKED_BACK = 21, 3


class LiveScores:
    """Scores under a study's refit policy, with the models fitted as they are needed.

    Attributes:
        fitted: the hashes of the fits that it has had to run.
    """

    def __init__(self, refits: Refits, gpu: Gpu | None) -> None:
        self.refits, self.gpu = refits, gpu
        self.fitted: set[str] = set()

    def identity(self, validated: PredictionSet, bar: int) -> Any:
        """Whatever decides a model's scores up to a bar."""
        policy = self.refits.policy
        code = code_version(__name__, Refits.__module__, Replay.__module__, Blend.__module__)
        return [validated, self.refits.snapshot(bar).hashes, policy, code]

    def predictions(self, validated: PredictionSet, first: int, last: int) -> PredictionSet:
        """The scores of these bars, from the data at the close of the last. The set itself is not stored."""
        refits, start = self.refits, self.refits.policy.start
        keys, stop = refits.keys(validated, first, last), last - (last - start) % STORED_EVERY
        if first == start < stop:
            span = replace(keys.folds[0], last=stop - 1)
            config, checkpoints = validated.training.config, (validated.checkpoint,)
            earlier = EarlierScores(
                refits.context, config, keys.panel, span, checkpoints, self, validated, last
            )
            forecasts = [earlier, *self.trained(validated, stop, last, last)]
        else:
            forecasts = self.trained(validated, first, last, last)
        return TrainingRun(validated.training.config, "live", keys, forecasts).sets[0]

    def trained(self, validated: PredictionSet, first: int, last: int, today: int) -> list[Forecasts]:
        """The forecasts of some bars from the data at the close of `today`, once their models are stored."""
        refits = self.refits
        panel = refits.keys(validated, first, today).panel
        forecasts = refits.forecasts(validated, panel, refits.policy.folds(first, last))
        for each in forecasts:
            self.fit(
                [each], f"Refitting {each.config.name} for the bars from {refits.dates[each.fold.first]}"
            )
            for fit in fits_behind([each]):
                if fit.panel.snapshot.until < panel.snapshot.until:
                    fit.panel.snapshot.release()
        return forecasts

    def fit(self, forecasts: Sequence[Forecasts], title: str) -> None:
        """Store the models behind these forecasts."""
        self.fitted |= {fit.hash for fit in fits_behind(forecasts) if not fit.find()}
        for error in train(self.refits.context, title, forecasts, self.gpu).values():
            raise error


@dataclass(eq=False)
class EarlierScores(Forecasts):
    """Every score from the holdout's start to the end of `fold`, whichever refit gave it.

    Attributes:
        today: the bar at whose close the scores that no earlier record holds are worked out.
    """

    scores: LiveScores
    validated: PredictionSet
    today: int

    def identity(self) -> Any:
        # Only the bar after them settles whether their last bar ended a week.
        return self.scores.identity(self.validated, self.fold.last + 1)

    def build(self, folder: Path) -> Contents:
        ends = range(self.fold.last - STORED_EVERY, self.fold.first, -STORED_EVERY)[:LOOKED_BACK]
        shorter = (replace(self, fold=replace(self.fold, last=last)) for last in ends)
        known = next((each for each in shorter if each.find()), None)
        first = known.fold.last + 1 if known else self.fold.first
        rest = self.scores.trained(self.validated, first, self.fold.last, self.today)
        parts = [known, *rest] if known else rest
        return self.store(folder, np.concatenate([each.values() for each in parts], axis=1), {})


def reusable(sets: Iterable[PredictionSet]) -> list[Ref]:
    """What later scores can reuse of these: the forecasts, their models and the labels of those."""
    forecasts = [each for predictions in sets for each in predictions.forecasts]
    refs = [each.ref for each in forecasts]
    for fit in fits_behind(forecasts):
        refs += [fit.ref, fit.panel.ref]
    return list(dict.fromkeys(refs))
