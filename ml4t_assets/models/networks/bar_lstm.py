"""An LSTM over a name's last raw bars. They are columns of its row, so a halt or a new member costs no forecast."""

import re
from dataclasses import dataclass

import numpy as np
from torch import Tensor, nn

from ml4t_assets.arrays import Ints
from ml4t_assets.errors import FitError
from ml4t_assets.models.contract import Rows, State
from ml4t_assets.models.networks.base import Reader
from ml4t_assets.models.networks.cross_section import CrossSectionNetwork
from ml4t_assets.models.networks.inputs import as_index
from ml4t_assets.models.networks.lstm_module import LSTMModule


def bar_layout(names: tuple[str, ...]) -> Ints:
    """The column of each field on each bar, oldest first: (bars, fields). A name is a field and then its lag.

    >>> bar_layout(("high_0", "low_0", "high_1", "low_1")).tolist()
    [[2, 3], [0, 1]]
    """
    found = {
        (int(match[2]), match[1]): column for column, name in enumerate(names) if (match := _lagged(name))
    }
    lags, fields = sorted({lag for lag, _ in found}, reverse=True), sorted({field for _, field in found})
    if not len(names) == len(found) == len(lags) * len(fields):
        raise FitError(
            "BarLSTM reads features that are a field and a lag, such as recent_high_3, with the same lags for "
            "each field. Give it `features: [recent_*]`."
        )
    return np.array([[found[lag, field] for field in fields] for lag in lags])


_lagged = re.compile(r"(.*?)([0-9]+)").fullmatch


@dataclass(kw_only=True, eq=False)
class BarLSTM(CrossSectionNetwork):
    width: int
    layers: int
    dropout: float

    def inputs(self, rows: Rows) -> int:
        return bar_layout(rows.feature_names).shape[1]

    def body(self, features: int) -> nn.Module:
        return LSTMModule(features, self.width, self.layers, self.dropout)

    def reader(self, rows: Rows, state: State, device: str) -> Reader:
        read, layout = super().reader(rows, state, device), as_index(bar_layout(rows.feature_names), device)

        def as_bars(span: slice) -> tuple[Tensor, Tensor]:
            values, wanted = read(span)
            return values[:, layout], wanted

        return as_bars
