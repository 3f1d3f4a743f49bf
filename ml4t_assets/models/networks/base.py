"""What all networks share: label scaling, stored checkpoints and batched forecasts."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from ml4t_assets.arrays import Floats
from ml4t_assets.errors import FitError
from ml4t_assets.models.contract import Labels, Model, Rows, Runtime, State
from ml4t_assets.models.networks.determinism import reproducible
from ml4t_assets.models.networks.inputs import pick
from ml4t_assets.models.networks.loop import Schedule, count_batches, until_checkpoints

# Cuts a module's input for some positions in `Rows.at`, given as a tensor or a slice.
Reader = Callable[[Any], Any]

FORECAST_ROWS = 2048
# A card wants far more work in each call than fits in a processor's cache.
CARD_FACTOR = 32


@dataclass(frozen=True)
class Training:
    """One fit's data. `target` is the label of each of `rows.at` over `label_sd`, on the device."""

    rows: Rows
    read: Reader
    target: Tensor
    label_sd: float
    runtime: Runtime
    features: int
    weight: Floats | None


@dataclass(kw_only=True, eq=False)
class Network(Model):
    """A torch module trained on label/sd. `state_` holds each checkpoint's weights as "EPOCH/NAME"."""

    epochs: int
    checkpoint_every: int
    learning_rate: float
    precision: str
    threads: int

    @abstractmethod
    def build(self, features: int) -> nn.Module:
        """An untrained module that maps a batch of inputs to (batch,) forecasts."""

    @abstractmethod
    def reader(self, rows: Rows, state: State, device: str) -> Reader:
        """The source of the module's inputs. `state` holds what `prepare` learned, and "label_sd"."""

    @abstractmethod
    def learn(self, training: Training, checkpoints: tuple[int, ...]) -> Iterator[nn.Module]:
        """Yield the module as it is at each checkpoint."""

    def prepare(self, rows: Rows) -> State:
        """What the inputs need to learn from the training rows."""
        return {}

    def inputs(self, rows: Rows) -> int:
        """The `features` that the module is built for."""
        return rows.features.shape[1]

    def forecast_spans(self, rows: Rows, device: str) -> list[slice]:
        """The parts of `rows.at` that are forecast in one call each."""
        return spans(len(rows.at), self.part_size(self.inputs(rows), device, FORECAST_ROWS))

    def rows_at_once(self, features: int) -> int | None:
        """How many rows keep the module's work in a processor's cache, or None not to split a batch.

        Splitting leaves the gradient as it was only if rows do not interact: never under batch norm.
        """
        return None

    def fit(self, rows: Rows, labels: Labels, runtime: Runtime) -> Self:
        sd = _label_sd(labels.value)
        checkpoints = self._checkpoints(runtime)
        state = {"label_sd": np.array([sd]), **self.prepare(rows)}
        with reproducible(runtime.seed, runtime.device, self.threads):
            target = torch.tensor(labels.value / sd, dtype=torch.float32, device=runtime.device)
            read = self.reader(rows, state, runtime.device)
            training = Training(rows, read, target, sd, runtime, self.inputs(rows), labels.weight)
            for epoch, module in zip(checkpoints, self.learn(training, checkpoints), strict=True):
                for name, weight in module.state_dict().items():
                    state[f"{epoch}/{name}"] = weight.cpu().numpy().copy()
        self.state_ = state
        return self

    def predict(self, rows: Rows, runtime: Runtime) -> Floats:
        checkpoints = self._checkpoints(runtime)
        features = self.inputs(rows)
        with reproducible(runtime.seed, runtime.device, self.threads):
            modules = [self.restore(epoch, features).to(runtime.device) for epoch in checkpoints]
            read = self.reader(rows, self.state_, runtime.device)
            with torch.inference_mode():
                scaled = torch.empty(len(modules), len(rows.at), device=runtime.device)
                for span in self.forecast_spans(rows, runtime.device):
                    inputs = read(span)
                    for position, module in enumerate(modules):
                        scaled[position, span] = module(inputs)
                forecasts = scaled.mul_(self.state_["label_sd"].item()).cpu().numpy()
        for epoch, forecast in zip(checkpoints, forecasts, strict=True):
            if not np.isfinite(forecast).all():
                raise FitError(
                    f"{type(self).__name__} gives forecasts that are not finite at epoch {epoch}. "
                    "Lower learning_rate, or look for extreme feature values."
                )
        return forecasts

    def restore(self, epoch: int, features: int) -> nn.Module:
        """The module of one stored checkpoint, ready to forecast."""
        prefix = f"{epoch}/"
        weights = {
            name.removeprefix(prefix): torch.tensor(value)
            for name, value in self.state_.items()
            if name.startswith(prefix)
        }
        if not weights:
            raise FitError(
                f"{type(self).__name__} has no checkpoint at epoch {epoch}: the fit did not keep it."
            )
        module = self.build(features)
        module.load_state_dict(weights)
        return module.eval()

    def _checkpoints(self, runtime: Runtime) -> tuple[int, ...]:
        checkpoints = runtime.checkpoints or (self.epochs,)
        if not 1 <= min(checkpoints) <= max(checkpoints) <= self.epochs:
            raise FitError(
                f"checkpoints must lie between 1 and epochs ({self.epochs}), not at {checkpoints}."
            )
        return checkpoints

    def part_size(self, features: int, device: str, otherwise: int) -> int:
        """The rows in each call of the module on this device."""
        return (self.rows_at_once(features) or otherwise) * (1 if device == "cpu" else CARD_FACTOR)


@dataclass(kw_only=True, eq=False)
class BatchedNetwork(Network):
    """A network trained on shuffled batches of rows."""

    batch_size: int
    min_batches: int

    def schedule(self) -> Schedule:
        return Schedule(self.epochs, self.learning_rate, self.precision)

    def loss(self, module: Any, inputs: Any, target: Tensor) -> Tensor:
        """The mean loss of a batch."""
        forecast = module(inputs)
        if forecast.shape != target.shape:
            raise FitError(
                f"the module of {type(self).__name__} must return shape (batch,), here "
                f"{tuple(target.shape)}, but returned {tuple(forecast.shape)}."
            )
        return nn.functional.mse_loss(forecast.float(), target)

    def sample(self, rows: int) -> Tensor:
        """The positions in `Rows.at` to train on."""
        return torch.arange(rows)

    def learn(self, training: Training, checkpoints: tuple[int, ...]) -> Iterator[nn.Module]:
        device = training.runtime.device
        module = self.build(training.features).to(device)
        sample = self.sample(len(training.target))
        weight = None if training.weight is None else torch.from_numpy(training.weight)[sample]
        count = count_batches(len(sample), self.batch_size, self.min_batches)
        part_size = self.part_size(training.features, device, self.batch_size)
        self.notes_ = {"training_rows": len(sample), "batches_per_epoch": count}

        def batches() -> Iterator[list[tuple[Tensor, float]]]:
            drawn = (sample if weight is None else sample[drawn_by_weight(weight)]).to(device)
            for batch in pick(drawn, torch.randperm(len(sample), device=device)).tensor_split(count):
                parts = batch.tensor_split(-(-len(batch) // part_size))
                yield [(part, len(part) / len(batch)) for part in parts]

        def loss(weighted: tuple[Tensor, float]) -> Tensor:
            part, share = weighted
            return share * self.loss(module, training.read(part), training.target.index_select(0, part))

        name, progress = type(self).__name__, training.runtime.progress
        return until_checkpoints(module, self.schedule(), batches, loss, name, checkpoints, progress)


def drawn_by_weight(weight: Tensor) -> Tensor:
    """As many positions as there are weights, each drawn within one of its weight's share of the times."""
    ends = weight.cumsum(0)
    points = (torch.arange(len(ends), dtype=ends.dtype) + torch.rand((), dtype=ends.dtype)) / len(ends)
    return torch.searchsorted(ends / ends[-1], points)


def spans(rows: int, size: int) -> list[slice]:
    """Consecutive slices of at most `size` rows."""
    return [slice(start, min(start + size, rows)) for start in range(0, rows, size)]


def _label_sd(labels: Floats) -> float:
    if len(labels) < 2 or labels.min() == labels.max():
        raise FitError(
            f"a network needs training labels that vary, and the {len(labels)} given do not. "
            "Lengthen the training window."
        )
    return float(labels.std(ddof=1))
