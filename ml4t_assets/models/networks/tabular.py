"""The base of networks that read one standardised row."""

from dataclasses import dataclass

from ml4t_assets.models.contract import Rows, State
from ml4t_assets.models.networks.base import BatchedNetwork, Reader
from ml4t_assets.models.networks.inputs import as_index, moments, pick, standardised, symbol_order
from ml4t_assets.models.networks.loop import Schedule
from ml4t_assets.models.preprocessing.standardiser import Standardiser


@dataclass(kw_only=True, eq=False)
class StandardisedNetwork(BatchedNetwork):
    """Standardised features, and AdamW on a cosine schedule with the gradient's norm cut to 1."""

    weight_decay: float

    def schedule(self) -> Schedule:
        return Schedule(
            self.epochs, self.learning_rate, self.precision, self.weight_decay, cosine=True, max_norm=1.0
        )

    def prepare(self, rows: Rows) -> State:
        return moments(rows)


class TabularNetwork(StandardisedNetwork):
    """Override `build` to return a module that maps (batch, features) to (batch,)."""

    def reader(self, rows: Rows, state: State, device: str) -> Reader:
        values = standardised(rows, Standardiser.from_state(state), device)
        at = as_index(symbol_order(rows).place[rows.at], device)
        return lambda batch: pick(values, pick(at, batch))
