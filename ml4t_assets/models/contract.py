"""What every model receives and must provide."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self, TypeVar

import numpy as np

from ml4t_assets.arrays import Dates, Floats, Ints

Prepared = TypeVar("Prepared")
# Fitted state is data. It is stored with safetensors, so text goes in as a uint8 array.
State = Mapping[str, np.ndarray]


@dataclass(frozen=True)
class Rows:
    """Consecutive dates of a panel, sorted by date and then symbol, and the rows to work on among them.

    Rows outside `at` are context: the earlier rows that windows reach back to, and the rest of each
    date's cross-section. Nothing here is unknown at the close of the row's own date.

    Attributes:
        features: (n, features) float32 in either memory order, read-only, NaN where missing, never infinite.
        step: (n,) the row's position on the decision calendar; consecutive decision dates differ by 1.
        symbol: (n,) positions in `symbols`. Another panel may number them differently: store names.
        at: ascending positions of the rows to train on, or to forecast. For a model with a lookback, the
            symbol of each has a row on every one of the `lookback` steps that end with it.
        past_labels: (n, 2), only for models that read earlier labels, else None. Column 0 is the label of
            the symbol's previous step as known at this row's close (its return so far, if not settled);
            column 1 is the same for the step before that. NaN where unknown.
        calendar: the date of each step, up to the last of these rows.
    """

    features: Floats
    feature_names: tuple[str, ...]
    step: Ints
    symbol: Ints
    symbols: tuple[str, ...]
    at: Ints
    past_labels: Floats | None = None
    calendar: Dates | None = None
    _prepared: dict[Hashable, Any] = field(default_factory=dict, init=False, repr=False, compare=False)

    def shared(self, key: Hashable, prepare: Callable[[], Prepared]) -> Prepared:
        """Prepare something once for all the models that are given these rows, one after another.

        `key` must cover every setting that `prepare` reads, so that no result depends on which came first.
        """
        if key not in self._prepared:
            self._prepared[key] = prepare()
        return self._prepared[key]  # type: ignore[no-any-return, unused-ignore]


@dataclass(frozen=True)
class Labels:
    """The targets of `Rows.at`, all finite and settled.

    Attributes:
        value: (len(at),) float64 returns.
        clear_step: (len(at),) the first step whose forecast may learn from this row, embargo included.
            A split inside the training window, at step s, trains on the rows with `clear_step <= s`.
        weight: (len(at),) how much each row counts, with a mean of 1. None if all count alike.
    """

    value: Floats
    clear_step: Ints
    weight: Floats | None = None

    def weighted(self, factor: Floats) -> "Labels":
        """The same labels, with their weights multiplied by these positive factors."""
        weight = factor if self.weight is None else self.weight * factor
        return replace(self, weight=weight / weight.mean())


@dataclass(frozen=True)
class Runtime:
    """How to run a fit. Only the seeds and `device` may change its result.

    Attributes:
        checkpoints: ascending tree or epoch counts to keep; empty for a model without any. Training
            follows its full schedule but may stop after the last of them.
        threads: cores on offer. A model whose result depends on the count uses a fixed setting instead.
        progress: called with the share of the fit that is done and a short text such as "epoch 3/50".
        data_seed: if given, it seeds what is prepared from the rows, so that fits with other seeds share that.
    """

    seed: int = 42
    checkpoints: tuple[int, ...] = ()
    device: str = "cpu"
    threads: int = 1
    progress: Callable[[float, str], None] = lambda share, text: None
    data_seed: int | None = None


class Model(ABC):
    """The constructor stores settings, `fit` learns `state_` and `notes_`, and `predict` reads `state_`.

    Because `predict` reads nothing else that was learned, a new instance that is handed a stored
    `state_` forecasts exactly as the trained one does.

    Attributes:
        state_: everything learned, for every checkpoint kept.
        notes_: small JSON facts about the fit for the report, such as a chosen penalty.
    """

    state_: State
    notes_: Mapping[str, Any] = {}

    @abstractmethod
    def fit(self, rows: Rows, labels: Labels, runtime: Runtime) -> Self:
        """Learn from `rows.at`. Raises `FitError` if training diverges or cannot be done."""

    @abstractmethod
    def predict(self, rows: Rows, runtime: Runtime) -> Floats:
        """Forecasts of shape (max(1, len(runtime.checkpoints)), len(rows.at)), float32, in label units.

        The checkpoints are any of those kept by `fit`. A forecast reads no later row.
        """


class Classifier(Model):
    """A model trained on classes of the label. It forecasts P(up), or P(top) − P(bottom)."""

    classes: Literal["binary", "tercile"]

    @abstractmethod
    def probabilities(self, rows: Rows, runtime: Runtime) -> Floats:
        """Shape (checkpoints, len(rows.at), classes), from the lowest class to the highest."""

    def predict(self, rows: Rows, runtime: Runtime) -> Floats:
        chances = self.probabilities(rows, runtime)
        score = chances[..., 1] if chances.shape[-1] == 2 else chances[..., -1] - chances[..., 0]
        return score.astype(np.float32)
