"""The conditional autoencoder (Gu, Kelly and Xiu 2021): r = β(z) · f, with a network for the exposures β."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ml4t_assets.arrays import Ints
from ml4t_assets.models.contract import Rows, State
from ml4t_assets.models.networks.base import BatchedNetwork, Reader, Training
from ml4t_assets.models.networks.inputs import as_index, pick, ranked_reader
from ml4t_assets.models.preprocessing.preparation import date_edges

# Directions this much weaker than the strongest, in Z'Z, are float32 rounding between collinear features.
RANK_TOLERANCE = 1e-10


def managed_portfolios(read: Reader, returns: Tensor, edges: Ints, ridge: float) -> Tensor:
    """Each date's least-squares coefficients of its returns on [z, 1]: (dates, features + 1).

    With about as many names as features, plain least squares gives a few dates coefficients hundreds of times
    the usual size, and the network then explains nothing. `ridge` tames those, and hardly moves a large
    cross-section's. Without it, the shortest of the solutions is taken.
    """
    products = []
    for start, stop in pairwise(edges.tolist()):
        ranks = read(slice(start, stop))
        columns = torch.cat([ranks, ranks.new_ones(stop - start, 1), returns[start:stop, None]], 1).double()
        products.append(columns[:, :-1].T @ columns)
    moments = torch.stack(products).cpu()
    normal = moments[..., :-1] + ridge * torch.eye(moments.shape[1])
    if ridge > RANK_TOLERANCE * normal.diagonal(0, 1, 2).sum(1).max():
        solved = torch.cholesky_solve(moments[..., -1:], torch.linalg.cholesky(normal))
    else:
        solved = torch.linalg.pinv(normal, rtol=RANK_TOLERANCE, hermitian=True) @ moments[..., -1:]
    return solved.squeeze(2).to(returns)


class CAEModule(nn.Module):
    """Forecasts β(z) · λ, where λ is the mean factor over the training dates."""

    mean_portfolio: Tensor

    def __init__(self, features: int, width: int, factors: int) -> None:
        super().__init__()
        self.hidden = nn.Linear(features, width, bias=False)
        self.exposures = nn.Sequential(
            nn.BatchNorm1d(width), nn.ReLU(inplace=True), nn.Linear(width, factors)
        )
        self.factors = nn.Linear(features + 1, factors)
        self.register_buffer("mean_portfolio", torch.zeros(features + 1))

    def explain(self, ranks: Tensor, factors: Tensor) -> Tensor:
        return (self.exposures(self.hidden(ranks)) * factors).sum(1)

    def forward(self, ranks: Tensor) -> Tensor:
        return self.explain(ranks, self.factors(self.mean_portfolio))


@dataclass(kw_only=True, eq=False)
class ConditionalAutoencoder(BatchedNetwork):
    """f is an affine map of the date's managed portfolios. Loss = MSE(r, β · f) + l1 · Σ|hidden weights|."""

    factors: int
    width: int
    l1: float
    ridge: float

    def build(self, features: int) -> nn.Module:
        return CAEModule(features, self.width, self.factors)

    def reader(self, rows: Rows, state: State, device: str) -> Reader:
        return ranked_reader(rows, device)

    def loss(self, module: Any, inputs: Any, target: Tensor) -> Tensor:
        ranks, portfolios, date = inputs
        # Picked by column, whose gradient torch sums faster.
        explained = module.explain(ranks, module.factors(portfolios).T.index_select(1, date).T)
        return nn.functional.mse_loss(explained.float(), target) + self.l1 * module.hidden.weight.abs().sum()

    def learn(self, training: Training, checkpoints: tuple[int, ...]) -> Iterator[nn.Module]:
        edges = date_edges(training.rows.step[training.rows.at])
        portfolios = managed_portfolios(training.read, training.target, edges, self.ridge)
        date = as_index(np.repeat(np.arange(len(portfolios)), np.diff(edges)), training.runtime.device)
        dated = replace(training, read=lambda batch: (training.read(batch), portfolios, pick(date, batch)))
        for module in super().learn(dated, checkpoints):
            module.mean_portfolio = portfolios.mean(0)
            yield module
