"""The base of networks that read a window of one symbol's rows, ending with the row they forecast."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ml4t_assets.arrays import Ints
from ml4t_assets.errors import FitError
from ml4t_assets.models.contract import Rows, State
from ml4t_assets.models.networks.base import Reader
from ml4t_assets.models.networks.inputs import as_index, pick, standardised, symbol_order
from ml4t_assets.models.networks.tabular import StandardisedNetwork
from ml4t_assets.models.preprocessing.standardiser import Standardiser


class Windows:
    """The windows that end at `rows.at`, cut on demand from one standardised array in symbol order."""

    def __init__(self, rows: Rows, state: State, lookback: int, device: str) -> None:
        self._starts = as_index(_window_starts(rows, lookback), device)
        self._offsets = torch.arange(lookback, device=device)
        self.values = standardised(rows, Standardiser.from_state(state), device)

    def index(self, batch: Tensor | slice) -> Tensor:
        """The rows of `values` in each window, oldest first: (batch, lookback)."""
        return pick(self._starts, batch).unsqueeze(1) + self._offsets

    def cut(self, batch: Tensor | slice) -> Tensor:
        """Shape (batch, lookback, features)."""
        return gather(self.values, self.index(batch))


def gather(values: Tensor, index: Tensor) -> Tensor:
    """`values[index]` as one flat copy of whole rows, which is much faster than general indexing."""
    return values.index_select(0, index.view(-1)).unflatten(0, index.shape)


@dataclass(kw_only=True, eq=False)
class SequenceNetwork(StandardisedNetwork):
    """Override `build` to return a module that maps (batch, lookback, features) to (batch,)."""

    lookback: int
    max_windows: int | None

    def reader(self, rows: Rows, state: State, device: str) -> Reader:
        return Windows(rows, state, self.lookback, device).cut

    def sample(self, rows: int) -> Tensor:
        if self.max_windows is None or rows <= self.max_windows:
            return super().sample(rows)
        # Not the fit's seed: every sequence model trains on the same windows.
        chosen = np.random.default_rng(0).choice(rows, self.max_windows, replace=False)
        return torch.from_numpy(np.sort(chosen))


def _window_starts(rows: Rows, lookback: int) -> Ints:
    order = symbol_order(rows)
    starts = order.place[rows.at] - (lookback - 1)
    first = order.source[np.maximum(starts, 0)]
    whole = (
        (starts >= 0)
        & (rows.symbol[first] == rows.symbol[rows.at])
        & (rows.step[rows.at] - rows.step[first] == lookback - 1)
    )
    if not whole.all():
        row = rows.at[whole.argmin()]
        raise FitError(
            f"{rows.symbols[rows.symbol[row]]} lacks some of the {lookback} rows that end at step "
            f"{rows.step[row]}, and a window may not cross a gap. Leave that row out, or lower lookback."
        )
    return starts
