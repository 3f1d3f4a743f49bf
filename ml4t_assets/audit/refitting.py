"""A small fit of each kind of model, to see whether its forecasts move with the rows that come after them."""

import tempfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np

from ml4t_assets.audit.futures import few_names
from ml4t_assets.audit.result import Fault
from ml4t_assets.engine.context import RunContext
from ml4t_assets.market.calendar import Sample
from ml4t_assets.models.user_probes import LookAheadError, check_cut, check_scrambled
from ml4t_assets.parallel import cores
from ml4t_assets.progress import Progress
from ml4t_assets.stages.data.features import Features
from ml4t_assets.stages.data.panels import Panel
from ml4t_assets.stages.data.snapshot import Snapshot
from ml4t_assets.stages.data.study_data import StudyData
from ml4t_assets.stages.forecast.fits import Fit
from ml4t_assets.study.configs import Trained
from ml4t_assets.study.definition import Definition
from ml4t_assets.study.preview import preview_of

NAMES = 20
# Enough for the models that split their training window again.
TRAIN_STEPS = 420
FORECAST_STEPS = 12
# How well a network has learned does not matter here, and a second thread only slows a fit this small.
_SMALLER = {"max_windows": 128, "threads": 1}


def one_of_each_kind(study: Definition) -> list[Trained]:
    """With a preview's few trees and epochs. A user's own model is its own kind under each of its names."""
    kinds: dict[object, Trained] = {}
    for config in preview_of(study).configs:
        if isinstance(config, Trained):
            kinds.setdefault(
                config.name if config.code else (config.model, config.coverage.window > 1), config
            )
    return list(kinds.values())


def changed_forecasts(
    data: StudyData, configs: Sequence[Trained], done: Callable[[str], None]
) -> tuple[list[Fault], list[Fault]]:
    """The models that look ahead, and those that could not be fitted."""
    leaks, unchecked = [], []
    with tempfile.TemporaryDirectory(prefix="ml4t-audit-") as scratch:
        context = RunContext.open(Path(scratch), Progress())
        panel = cache(partial(_panel, data, context, few_names(data.validation, NAMES)))
        for config in configs:
            try:
                _check(_small_fit(data, config, panel(config.sample)))
            except LookAheadError as error:
                leaks.append(Fault(config.name, "model", _sentence(str(error))))
            except Exception as error:
                reason = f"A trial fit on {NAMES} names failed: {type(error).__name__}: {error}"
                unchecked.append(Fault(config.name, "model", reason))
            done(config.name)
    return leaks, unchecked


def _panel(data: StudyData, context: RunContext, snapshot: Snapshot, sample: Sample) -> Panel:
    label = data.study.spec.labels[0]
    features = Features(context, snapshot, tuple(snapshot.dataset.feature_set.definitions()), sample)
    return Panel(context, features, label, data.plan.horizons[label])


def _small_fit(data: StudyData, config: Trained, panel: Panel) -> Fit:
    """On the end of the last fold's training window, and the first dates after it."""
    fold, step = data.plan.folds[-1], panel.grid.bars_per_step
    first_bar = max(fold.train_from, fold.first - TRAIN_STEPS * step - data.plan.buffer)
    small = replace(fold, train_from=first_bar, last=min(fold.last, fold.first + FORECAST_STEPS * step))
    caps = {name: cap for name, cap in _SMALLER.items() if hasattr(config.settings, name)}
    config = replace(config, settings=config.settings.model_copy(update=caps))
    # A feature that reads one symbol is gone if that symbol is.
    features = tuple(name for name in config.columns(data.plan.feature_names) if name in panel.features.names)
    embargo, seed = data.plan.fold_settings.embargo, data.study.spec.seed
    return Fit(panel.context, config, panel, small, config.checkpoints, features, embargo, seed, "cpu")


def _check(fit: Fit) -> None:
    data, runtime = fit.data(), fit.runtime(cores())
    forecast = partial(fit.model().fit(data.train, data.labels, runtime).predict, runtime=runtime)
    whole, steps = forecast(data.test), np.unique(data.test.step[data.test.at])
    for step in sorted({steps[0], steps[(len(steps) - 1) * 2 // 3]}):
        check_scrambled(forecast, data.test, whole, step)
        check_cut(forecast, data.test, whole, step)


def _sentence(clause: str) -> str:
    return clause[:1].upper() + clause[1:]
