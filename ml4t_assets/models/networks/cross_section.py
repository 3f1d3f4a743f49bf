"""The base of networks that learn from whole dates, and forecast each name against the others of its date."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from ml4t_assets.models.contract import Rows, State
from ml4t_assets.models.networks.base import Network, Reader, Training
from ml4t_assets.models.networks.inputs import as_index, moments, standardised, symbol_order
from ml4t_assets.models.networks.loop import Schedule, until_checkpoints
from ml4t_assets.models.preprocessing.preparation import date_edges
from ml4t_assets.models.preprocessing.standardiser import Standardiser

# In training sds. A batch is a date or two, so one wild value would steer a whole step.
LARGEST_INPUT = 4.0
FIRST_GAIN = 0.1
VARIANCE_FLOOR = 1e-10


class WithinDate(nn.Module):
    """The z-score of a body's output within the date, times one learned gain.

    The squared error is then least where the correlation with the label is highest, so training maximises the IC.
    """

    def __init__(self, body: nn.Module) -> None:
        super().__init__()
        self.body, self.gain = body, nn.Parameter(torch.tensor([FIRST_GAIN]))

    def forward(self, inputs: tuple[Tensor, Tensor]) -> Tensor:
        """Takes all the rows of one date, and the positions among them of those that are wanted."""
        values, wanted = inputs
        scores = self.body(values).float()
        z_scores = nn.functional.layer_norm(scores, scores.shape, eps=VARIANCE_FLOOR)
        return self.gain * z_scores.index_select(0, wanted)


@dataclass(kw_only=True, eq=False)
class CrossSectionNetwork(Network):
    """Override `body`. It sees every name of a date, whether or not that name will turn out to have a label."""

    batch_dates: int
    weight_decay: float

    @abstractmethod
    def body(self, features: int) -> nn.Module:
        """An untrained module that maps one date's (names, features) to (names,)."""

    def build(self, features: int) -> nn.Module:
        return WithinDate(self.body(features))

    def prepare(self, rows: Rows) -> State:
        return moments(rows)

    def reader(self, rows: Rows, state: State, device: str) -> Reader:
        values = standardised(rows, Standardiser.from_state(state), device)
        place, at = as_index(symbol_order(rows).place, device), as_index(rows.at, device)
        edges = date_edges(rows.step)

        def read(span: slice) -> tuple[Tensor, Tensor]:
            date = int(edges.searchsorted(rows.at[span.start], "right"))
            start, stop = edges[date - 1 : date + 1].tolist()
            return values.index_select(0, place[start:stop]).clamp_(-LARGEST_INPUT, LARGEST_INPUT), at[
                span
            ] - start

        return read

    def forecast_spans(self, rows: Rows, device: str) -> list[slice]:
        return [slice(*ends) for ends in pairwise(date_edges(rows.step[rows.at]).tolist())]

    def learn(self, training: Training, checkpoints: tuple[int, ...]) -> Iterator[nn.Module]:
        device = training.runtime.device
        module, dates = self.build(training.features).to(device), self.forecast_spans(training.rows, device)
        weight = np.ones(len(training.target)) if training.weight is None else training.weight
        share = torch.tensor(weight * len(dates) / (len(weight) * self.batch_dates)).to(training.target)
        self.notes_ = {"training_rows": len(weight), "batches_per_epoch": -(-len(dates) // self.batch_dates)}

        def batches() -> Iterator[list[slice]]:
            for batch in torch.randperm(len(dates)).split(self.batch_dates):
                yield [dates[date] for date in batch.tolist()]

        def loss(span: slice) -> Tensor:
            return ((module(training.read(span)) - training.target[span]).square() * share[span]).sum()

        schedule = Schedule(self.epochs, self.learning_rate, self.precision, self.weight_decay, cosine=True)
        name = type(self).__name__
        return until_checkpoints(
            module, schedule, batches, loss, name, checkpoints, training.runtime.progress
        )
