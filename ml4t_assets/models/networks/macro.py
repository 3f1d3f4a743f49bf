"""Windows of market-wide features, one for each date, and the LSTM that sums one up as a state."""

import numpy as np
import torch
from torch import Tensor, nn

from ml4t_assets.arrays import Floats
from ml4t_assets.errors import InputError, suggest
from ml4t_assets.models.contract import Rows, State
from ml4t_assets.models.networks.inputs import as_index
from ml4t_assets.models.preprocessing.preparation import date_edges
from ml4t_assets.models.preprocessing.standardiser import Standardiser


def fit_macro(rows: Rows, names: tuple[str, ...]) -> State:
    """The moments of the named features over the training dates."""
    dates = np.unique(rows.step[rows.at]) - rows.step[0]
    return Standardiser().fit(_by_step(rows, names), dates).state()


class MacroWindows:
    """The named features on the `lookback` steps that end with each date. An unknown value is the median."""

    def __init__(self, rows: Rows, state: State, names: tuple[str, ...], lookback: int, device: str) -> None:
        before = np.full((lookback - 1, len(names)), np.nan, np.float32)
        series = Standardiser.from_state(state).transform(np.concatenate([before, _by_step(rows, names)]))
        self._windows = torch.from_numpy(series).to(device).unfold(0, lookback, 1).transpose(1, 2)
        self._date = rows.step[rows.at] - rows.step[0]
        self._date_on_device = as_index(self._date, device)

    def cut(self, span: slice) -> tuple[Tensor, Tensor]:
        """The (dates, lookback, names) windows of a span of `rows.at`, and which is each row's."""
        first, last = self._date[span][[0, -1]].tolist()
        return self._windows[first : last + 1], self._date_on_device[span] - first


class MacroState(nn.Module):
    """Each row's (batch, width) state, computed once for its date."""

    def __init__(self, series: int, width: int) -> None:
        super().__init__()
        self.lstm = nn.LSTM(series, width, batch_first=True)

    def forward(self, windows: Tensor, date: Tensor) -> Tensor:
        return self.lstm(windows)[0][:, -1].index_select(0, date)


def _by_step(rows: Rows, names: tuple[str, ...]) -> Floats:
    """(steps from the first to the last, names), NaN where no row knows the value."""
    for name in names:
        if name not in rows.feature_names:
            raise InputError(
                f"macro names '{name}', which is not a feature. {suggest(name, rows.feature_names)}"
            )
    values = rows.features[:, [rows.feature_names.index(name) for name in names]]
    starts = date_edges(rows.step)[:-1]
    highest = np.fmax.reduceat(values, starts)
    for name, differs in zip(names, (np.fmin.reduceat(values, starts) < highest).T, strict=True):
        if differs.any():
            raise InputError(
                f"macro names '{name}', which differs between symbols. Name market-wide features."
            )
    series = np.full((rows.step[-1] - rows.step[0] + 1, len(names)), np.nan, np.float32)
    series[rows.step[starts] - rows.step[0]] = highest
    return series
