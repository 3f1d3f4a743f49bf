"""When a model-based feature is refitted, and which bars each fit serves.

A series' first fit comes once it has `burn_in` values and has varied; another follows every `refit` bars of
the market calendar, up to the holdout. A fit reads every value before its bar and serves that bar onwards.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ml4t_assets.arrays import Floats, Ints
from ml4t_assets.features.formula import Formula, over_history
from ml4t_assets.features.inputs import FROZEN_FROM
from ml4t_assets.parallel import map_threads


@dataclass(frozen=True)
class Model:
    """A model of one series.

    Attributes:
        run: takes the values that exist, `edges` and the options, and gives (values, outputs). Fit i reads
            `values[:edges[i]]` and fills the rows `edges[i]:edges[i + 1]`.
    """

    run: Callable[..., Floats]
    n_outputs: int
    options: tuple[object, ...] = ()


def refitted(model: Model, series: Formula, burn_in: int, refit: int) -> Formula:
    """The model on each column of `series`, as (dates, outputs, columns)."""
    return _refitted(model, series, burn_in, refit, FROZEN_FROM)


@over_history
def _refitted(model: Model, series: Floats, burn_in: int, refit: int, frozen_from: int) -> Floats:
    result = np.full((len(series), model.n_outputs, series.shape[-1]), np.nan)

    def fill(column: int) -> None:
        rows = series[..., column].reshape(len(series), -1)
        bars = np.flatnonzero(np.isfinite(rows).all(axis=1))
        values = np.ascontiguousarray(series[bars, ..., column])
        edges = _edges(bars, rows[bars, 0], burn_in, refit, frozen_from)
        if len(edges) > 1:
            with np.errstate(all="ignore"):
                result[bars[edges[0] :], :, column] = model.run(values, edges, *model.options)[edges[0] :]

    map_threads(fill, range(series.shape[-1]))
    return result


def _edges(bars: Ints, values: Floats, burn_in: int, refit: int, frozen_from: int) -> Ints:
    changes = np.flatnonzero(values != values[:1])
    if len(bars) <= burn_in or not len(changes):
        return np.array([len(bars)])
    seen = np.searchsorted(bars, np.arange(bars[burn_in - 1] + 1, min(frozen_from, bars[-1]) + 1, refit))
    return np.append(np.unique(seen[seen > changes[0]]), len(bars))
