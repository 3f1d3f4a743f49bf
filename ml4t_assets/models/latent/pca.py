"""Principal components of the labels themselves: a factor model that reads no feature."""

import json
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.linalg import eigh

from ml4t_assets.arrays import Floats
from ml4t_assets.models.contract import Labels, Model, Rows, Runtime
from ml4t_assets.models.divergence import require_finite


@dataclass
class Pca(Model):
    """Forecasts B_i·λ for asset i, the same on every date. An asset not seen in training gets their mean.

    B holds the leading eigenvectors of the demeaned date × asset panel of labels, whose gaps hold the
    asset's mean. λ is the mean of f_t = B'r_t on the raw labels, since demeaned factors average 0.
    """

    factors: int

    def fit(self, rows: Rows, labels: Labels, runtime: Runtime) -> Self:
        require_finite(self, labels.value)
        symbol = rows.symbol[rows.at]
        # Columns go in order of name, so that the numbering of symbols cannot change the rounding.
        seen = sorted(np.flatnonzero(np.bincount(symbol)), key=rows.symbols.__getitem__)
        column_of = np.zeros(len(rows.symbols), np.int64)
        column_of[seen] = np.arange(len(seen))
        asset = column_of[symbol]
        dates, date = np.unique(rows.step[rows.at], return_inverse=True)
        means = np.bincount(asset, labels.value) / np.bincount(asset)
        panel = np.zeros((len(dates), len(seen)))
        panel[date, asset] = labels.value - means[asset]
        loadings, variances = _leading_axes(panel, self.factors)
        names = json.dumps([rows.symbols[position] for position in seen])
        self.state_ = {
            "symbols": np.frombuffer(names.encode(), np.uint8),
            "forecasts": loadings @ (means @ loadings),
        }
        self.notes_ = {"explained_variance": (variances / np.vdot(panel, panel)).tolist()}
        return self

    def predict(self, rows: Rows, runtime: Runtime) -> Floats:
        forecasts = self.state_["forecasts"]
        known = dict(zip(json.loads(self.state_["symbols"].tobytes()), forecasts, strict=True))
        newcomer = forecasts.mean()
        by_symbol = np.array([known.get(name, newcomer) for name in rows.symbols], np.float32)
        return by_symbol[rows.symbol[rows.at]][None]


def _leading_axes(panel: Floats, count: int) -> tuple[Floats, Floats]:
    """Up to `count` right singular vectors (columns, rank) and their squared values, largest first."""
    wide = panel.shape[0] < panel.shape[1]
    products = panel @ panel.T if wide else panel.T @ panel
    size = len(products)
    squares, vectors = eigh(products, subset_by_index=(max(0, size - count), size - 1))
    real = np.flatnonzero(squares > 1e-12 * squares[-1])[::-1]
    squares, vectors = squares[real], vectors[:, real]
    return (panel.T @ vectors / np.sqrt(squares) if wide else vectors), squares
