"""A fold's features as one array on the device, prepared once for all the networks given the same rows."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import psutil
import torch
from torch import Tensor

from ml4t_assets.arrays import Ints
from ml4t_assets.errors import FitError
from ml4t_assets.models.contract import Rows, State
from ml4t_assets.models.preprocessing.preparation import rank_within_date
from ml4t_assets.models.preprocessing.standardiser import Standardiser


@dataclass(frozen=True)
class SymbolOrder:
    """Rows sorted by symbol and then date, so that a window is one stretch of memory.

    Attributes:
        source: for each sorted row, its position in `Rows`.
        place: for each row of `Rows`, its position once sorted.
    """

    source: Ints
    place: Ints


def symbol_order(rows: Rows) -> SymbolOrder:
    def sort() -> SymbolOrder:
        source = np.argsort(rows.symbol, kind="stable")
        place = np.empty_like(source)
        place[source] = np.arange(len(source))
        return SymbolOrder(source, place)

    return rows.shared("networks.order", sort)


def moments(rows: Rows) -> State:
    """The state of the standardiser of the training rows."""
    return rows.shared("networks.moments", lambda: Standardiser().fit(rows.features, rows.at).state())


def standardised(rows: Rows, standardiser: Standardiser, device: str) -> Tensor:
    """All rows standardised, in symbol order: (n, features) float32."""

    def standardise() -> Tensor:
        _require_room(rows)
        place = symbol_order(rows).place
        values = np.empty(rows.features.shape, np.float32)
        for span, block in standardiser.blocks(rows.features, np.arange(len(place))):
            values[place[span]] = block
        return torch.from_numpy(values).to(device)

    moments = tuple(moment.tobytes() for moment in standardiser.state().values())
    return rows.shared(("networks.standardised", moments, device), standardise)


def ranked_reader(rows: Rows, device: str) -> Callable[[Tensor | slice], Tensor]:
    """Cuts (batch, features) ranks within the date, for positions in `rows.at`."""

    def rank() -> Tensor:
        _require_room(rows)
        return torch.from_numpy(rank_within_date(rows)).to(device)

    values = rows.shared(("networks.ranked", device), rank)
    at = as_index(rows.at, device)
    return lambda batch: pick(values, pick(at, batch))


def pick(values: Tensor, batch: Tensor | slice) -> Tensor:
    """`values[batch]`, which for positions is several times as slow."""
    return values[batch] if isinstance(batch, slice) else values.index_select(0, batch)


def as_index(positions: Ints, device: str) -> Tensor:
    return torch.tensor(positions, dtype=torch.int64, device=device)


def _require_room(rows: Rows) -> None:
    needed, free = rows.features.nbytes, psutil.virtual_memory().available
    if needed > free:
        count, features = rows.features.shape
        raise FitError(
            f"a network needs {needed / 1e9:.1f} GB for a copy of {count:,} rows × {features} features, "
            f"and {free / 1e9:.1f} GB is free. Lower max_symbols or shorten the training window."
        )
