"""One model on one fold. This is all that a worker runs: it touches no workspace."""

import re
import time
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from ml4t_assets.arrays import Floats
from ml4t_assets.blas import one_blas_thread
from ml4t_assets.errors import FitError
from ml4t_assets.evaluation.errors import auc, log_loss
from ml4t_assets.models.averaged import Averaged, AveragedClassifier
from ml4t_assets.models.classes import classes_of
from ml4t_assets.models.contract import Classifier, Labels, Model, Rows, Runtime, State
from ml4t_assets.study.configs import Trained


@dataclass(frozen=True)
class FoldData:
    """A fold, prepared once for all the models that read it alike. No model is handed `actual`."""

    train: Rows
    labels: Labels
    test: Rows
    actual: Floats


@dataclass(frozen=True)
class Fitted:
    """A fit's forecasts, (checkpoints, rows), with its state and its facts."""

    forecasts: Floats
    state: State
    facts: Mapping[str, Any]


def model_of(config: Trained) -> Model:
    """The model, not yet fitted."""
    model = _single_model(config, {})
    if not config.learning.describe():
        return model
    averaged = AveragedClassifier if isinstance(model, Classifier) else Averaged
    last = config.settings.checkpoints()[-1:]
    return averaged(partial(_single_model, config), config.learning, last, config.describe())


def _single_model(config: Trained, changes: Mapping[str, Any]) -> Model:
    """With some of its settings changed, or of its plugin's arguments."""
    settings, arguments = dict(config.settings), dict(config.arguments)
    for name, value in changes.items():
        (settings if name in settings else arguments)[name] = value
    own = {"factory": partial(config.code.plugin.function, **arguments)} if config.code else {}
    try:
        return config.kind.build(settings, **own)
    except OSError as error:
        if not re.search("libg?omp", str(error)):
            raise
        raise FitError(
            "LightGBM needs the OpenMP library, which is not installed. Run `brew install libomp` on macOS, or "
            "`apt install libgomp1` on Debian and Ubuntu."
        ) from error


def fit(config: Trained, data: FoldData, runtime: Runtime) -> Fitted:
    """Train a configuration on a fold, and forecast the fold's test rows."""
    with _threads_for(config):
        return fit_and_forecast(model_of(config), data, runtime)


def restored(config: Trained, state: State) -> Model:
    """The model with its stored state."""
    model = model_of(config)
    model.state_ = state
    return model


def refitted(config: Trained, data: FoldData, runtime: Runtime) -> Model:
    """The model trained again, for one whose state cannot be stored."""
    with _threads_for(config):
        return _trained(model_of(config), data, runtime)


def forecast_stored(
    config: Trained, data: tuple[State, Rows, Floats], runtime: Runtime
) -> tuple[Floats, dict[str, Any]]:
    """A stored state's forecasts for some rows, which are given with their outcomes."""
    state, rows, actual = data
    return forecast(restored(config, state), rows, actual, runtime)


def _threads_for(config: Trained) -> AbstractContextManager[Any]:
    """A user's estimator gets one thread, since its sums may otherwise depend on the machine's cores."""
    return threadpool_limits(1) if config.model == "estimator" else nullcontext()


@one_blas_thread()
def _trained(model: Model, data: FoldData, runtime: Runtime) -> Model:
    return model.fit(data.train, data.labels, runtime)


def fit_and_forecast(model: Model, data: FoldData, runtime: Runtime) -> Fitted:
    started = time.perf_counter()
    _trained(model, data, runtime)
    forecasts, facts = forecast(model, data.test, data.actual, runtime)
    facts |= {"notes": model.notes_, "train_mean": data.labels.value.mean(), "train_rows": len(data.train.at)}
    return Fitted(forecasts, model.state_, facts | {"seconds": time.perf_counter() - started})


@one_blas_thread()
def forecast(model: Model, rows: Rows, actual: Floats, runtime: Runtime) -> tuple[Floats, dict[str, Any]]:
    """A finite forecast for every row owed at every checkpoint, and for a classifier its AUC and log loss."""
    shape = (max(len(runtime.checkpoints), 1), len(rows.at))
    if not len(rows.at):
        return np.empty(shape, dtype=np.float32), {}
    forecasts = model.predict(rows, runtime)
    if forecasts.shape != shape:
        raise FitError(
            f"it owes {shape[1]:,} forecasts at each of {shape[0]} checkpoints, and gave {forecasts.shape}."
        )
    if faulty := np.count_nonzero(~np.isfinite(forecasts)):
        raise FitError(
            f"{faulty:,} of its forecasts are not finite. Look for extreme features, or a diverged fit."
        )
    known = np.isfinite(actual)
    if not isinstance(model, Classifier) or not known.any():
        return forecasts, {}
    classes = classes_of(actual[known], rows.step[rows.at][known], model.classes)
    chances = model.probabilities(rows, runtime)[:, known]
    measures = {"auc": auc, "log_loss": log_loss}
    return forecasts, {
        name: [measure(classes, each) for each in chances] for name, measure in measures.items()
    }
