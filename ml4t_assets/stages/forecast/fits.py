"""Forecasts that come from training a model, and from running a stored one on later rows."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

import numpy as np
from safetensors.numpy import load_file, save_file

from ml4t_assets.arrays import Floats, Ints
from ml4t_assets.engine.code_version import code_version, release
from ml4t_assets.errors import FitError
from ml4t_assets.models.contract import Labels, Model, Rows, Runtime, State
from ml4t_assets.models.preprocessing.streaming import StreamedFeatures, streams
from ml4t_assets.models.preprocessing.targets import training_target
from ml4t_assets.panel.rows import training_rows
from ml4t_assets.parallel import cores
from ml4t_assets.stages.data.panels import Panel
from ml4t_assets.stages.forecast import remote, worker
from ml4t_assets.stages.forecast.forecasts import Forecasts
from ml4t_assets.stages.forecast.neutral_labels import neutral_code, neutral_identity, neutral_target
from ml4t_assets.stages.forecast.processes import needs_own_process, run_safely
from ml4t_assets.stages.forecast.worker import Fitted, FoldData
from ml4t_assets.study.configs import Trained
from ml4t_resources.digests import digest
from ml4t_resources.gpu import Gpu
from ml4t_resources.store import Contents, Ref

STATE = "state.safetensors"
# A stored model's forecasts may differ from the trained one's by this share of their size: float32 rounding.
_TOLERANCE = {"fp32": 1e-4, "bf16": 5e-2}


def model_code(config: Trained) -> str:
    """The version of everything that runs when this configuration is fitted."""
    version = code_version(__name__, worker.__name__, Forecasts.__module__, config.kind.module)
    extras = [
        config.code and config.code.version,
        config.learning.search and release("optuna"),
        config.neutral and neutral_code(),
    ]
    return digest([version, *extras]) if any(extras) else version


@dataclass(eq=False)
class Fit(Forecasts):
    """A model trained on one fold. The trainer runs many at once, and hands each result to `save`."""

    config: Trained
    features: tuple[str, ...]
    embargo: int
    seed: int
    device: str

    def identity(self) -> Any:
        fold, kind = self.fold, self.config.kind
        return {
            "code": model_code(self.config),
            "panel": self.panel,
            "features": [self.features, self.panel.features.identity_of(self.features)],
            "fold": [fold.train_from, fold.train_to, fold.settled_by, fold.first, fold.last, self.embargo],
            "settings": self.config.describe(),
            "checkpoints": self.checkpoints,
            "seed": self.seed if kind.seeded else None,
            "device": self.device,
            "exposures": self.exposures,
        }

    @property
    def exposures(self) -> Any:
        """Whatever decides the exposures that its target is made neutral to, if any."""
        return neutral_identity(self.panel, self.config.neutral) if self.config.neutral else None

    def uses(self) -> Sequence[Ref]:
        return [self.panel.ref, *self.panel.features.refs]

    @property
    def data_key(self) -> Hashable:
        """Equal for fits that are given the same `FoldData`."""
        config = self.config
        return (
            self.panel.hash,
            self.fold,
            self.features,
            config.coverage,
            config.target,
            config.neutral,
            config.kind.reads_past_labels,
        )

    @property
    def data_bytes(self) -> int:
        """The size of the features in its `FoldData`."""
        span = self.panel.grid.span(self.fold.train_from, self.fold.last)
        return 4 * len(self.features) * (span.stop - span.start)

    @property
    def can_stream(self) -> bool:
        """Whether its training features are worth leaving on disk, and its model can read them there."""
        learning = self.config.learning
        forecasts_them = learning.search or learning.row_weights.difficulty
        return not forecasts_them and streams(self.config.kind.module, self.data_bytes)

    def data(self, *, streamed: bool = False) -> FoldData:
        panel, owed = self.panel, self.rows
        at = training_rows(panel.grid, panel.label, self.fold, self.config.coverage.window)
        target = training_target(panel.label.value[at], panel.grid.step[at], self.config.target)
        if self.config.neutral and len(at):
            target = neutral_target(target, panel, at, self.config.neutral)
        labels = Labels(target, panel.clear_steps(at, self.embargo))
        train = self._streamed_rows(at) if streamed and len(at) else self.rows_of(panel, at)
        return FoldData(train, labels, self.rows_of(panel, owed), panel.label.value[owed])

    def _streamed_rows(self, at: Ints) -> Rows:
        rows = self.panel.rows(at, (), self.config.coverage.window, self.config.kind.reads_past_labels)
        start = int(at[0] - rows.at[0])
        features: Any = StreamedFeatures(
            self.panel.features.values, self.features, range(start, start + len(rows.step))
        )
        return replace(rows, features=features, feature_names=self.features)

    def rows_of(self, panel: Panel, at: Ints) -> Rows:
        rows = panel.rows(at, self.features, self.config.coverage.window, self.config.kind.reads_past_labels)
        grid = panel.grid
        return replace(rows, calendar=grid.dates[grid.step_bars[: rows.step.max(initial=-1) + 1]])

    def model(self) -> Model:
        """The model, not yet fitted."""
        return worker.model_of(self.config)

    def runtime(
        self, threads: int, progress: Callable[[float, str], None] = lambda share, text: None
    ) -> Runtime:
        checkpoints = tuple(checkpoint for checkpoint in self.checkpoints if checkpoint)
        return Runtime(self.seed, checkpoints, self.device, threads, progress)

    def build(self, folder: Path) -> Contents:
        with Gpu().hold(self.device):
            fitted = run_safely(
                self.config, partial(worker.fit, self.config, self.data(), self.runtime(cores()))
            )
        return self._write(fitted, folder)

    def save(self, fitted: Fitted) -> None:
        """Store the result of training it elsewhere."""
        self.write(partial(self._write, fitted))

    def _write(self, fitted: Fitted, folder: Path) -> Contents:
        save_file({name: np.array(array, order="C") for name, array in fitted.state.items()}, folder / STATE)
        return self.store(folder, fitted.forecasts, fitted.facts)


@dataclass(eq=False)
class Replay(Forecasts):
    """A stored model's forecasts on a later snapshot of the data.

    First the model must reproduce, from that later snapshot, what it forecast when it was trained. That fails
    if its state was not stored whole, or if a feature's past changed when later days were added.
    """

    fit: Fit

    def identity(self) -> Any:
        features = self.panel.features.identity_of(self.fit.features)
        return [self.fit, self.panel, features, self.fold.first, self.fold.last]

    @property
    def inputs(self) -> Sequence[Forecasts]:
        return [self.fit]

    def build(self, folder: Path) -> Contents:
        self._check_reproduces()
        values, facts = self._forecast(self.rows)
        return self.store(folder, values, {**self.fit.read().facts, "auc": None, "log_loss": None, **facts})

    @cached_property
    def model(self) -> Model:
        fit = self.fit
        if fit.config.model == "estimator":
            return worker.refitted(fit.config, fit.data(), fit.runtime(cores()))
        return worker.restored(fit.config, self._state())

    def _state(self) -> State:
        return load_file(self.fit.read().folder / STATE)

    def _forecast(self, rows: Ints) -> tuple[Floats, dict[str, Any]]:
        given, actual = self.fit.rows_of(self.panel, rows), self.panel.label.value[rows]
        config, runtime = self.fit.config, self.fit.runtime(cores())
        if self.context.cluster and self.fit.device != "cpu":  # This machine need not have a card.
            return remote.forecast(self.context.cluster, config, self._state(), given, actual, runtime)
        if needs_own_process(config):
            return run_safely(
                config, partial(worker.forecast_stored, config, (self._state(), given, actual), runtime)
            )
        with Gpu().hold(self.fit.device):
            return worker.forecast(self.model, given, actual, runtime)

    def _check_reproduces(self) -> None:
        then = self.fit.values()
        now, _ = self._forecast(self.panel.grid.rows_like(self.fit.panel.grid, self.fit.rows))
        tolerance = _TOLERANCE[getattr(self.fit.config.settings, "precision", "fp32")] * np.abs(then).max(
            initial=0
        )
        if now.shape != then.shape or np.abs(now - then).max(initial=0) > tolerance:
            raise FitError(
                f"The stored model '{self.config.name}' does not reproduce its own forecasts once later days are "
                "added. Either a feature looks ahead, or the model does not repeat. `ml4t audit` names which."
            )


def fits_behind(forecasts: Iterable[Forecasts]) -> Iterator[Fit]:
    """The fits among these forecasts and those that they are made from."""
    for each in forecasts:
        if isinstance(each, Fit):
            yield each
        yield from fits_behind(each.inputs)


@runtime_checkable
class MadeOfForecasts(Protocol):
    """An artifact whose fits a run trains together before it builds it."""

    @property
    def forecasts(self) -> Sequence[Forecasts]: ...


def fits_needed_by(artifact: object) -> list[Fit]:
    """The fits that must be stored before this artifact can be built."""
    return list(fits_behind(artifact.forecasts)) if isinstance(artifact, MadeOfForecasts) else []
