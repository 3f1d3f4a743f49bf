"""A fold's features binned once for every LightGBM preset."""

from typing import Any

import lightgbm
import numpy as np

from ml4t_assets.arrays import Floats
from ml4t_assets.models.contract import Rows, Runtime
from ml4t_assets.models.preprocessing.preparation import select
from ml4t_assets.models.preprocessing.streaming import LARGEST_LOADED_BYTES


class _TrainingRows(lightgbm.Sequence):
    """Hands LightGBM a few rows at a time, so that a large fold is never copied whole."""

    def __init__(self, rows: Rows) -> None:
        self.features, self.at = rows.features, rows.at

    def __len__(self) -> int:
        return len(self.at)

    def __getitem__(self, span: Any) -> Floats:
        if isinstance(span, slice):
            return select(self.features, self.at[span])
        # The library samples single rows for the bins' edges, and takes those only as float64.
        return select(self.features, self.at[span : span + 1])[0].astype(np.float64)


class _Dataset(lightgbm.Dataset):
    def get_params(self) -> dict[str, Any]:
        """All parameters. Streaming would otherwise reset the process's thread count under other fits."""
        return dict(self.params or {})


def binning_parameters(max_bin: int, runtime: Runtime) -> dict[str, Any]:
    return {
        "max_bin": max_bin,
        "data_random_seed": runtime.seed if runtime.data_seed is None else runtime.data_seed,
        # The filter drops features by one preset's min_leaf, which would bind the presets after it.
        "feature_pre_filter": False,
        # Sparse histograms are summed in an order that depends on the number of threads.
        "is_enable_sparse": False,
        "enable_bundle": False,
        "num_threads": runtime.threads,
        "verbosity": -1,
    }


def binned(rows: Rows, max_bin: int, runtime: Runtime) -> lightgbm.Dataset:
    """The training rows as a constructed dataset. Each fit sets its own label, weights and groups on it."""
    parameters = binning_parameters(max_bin, runtime)

    def construct() -> lightgbm.Dataset:
        # Either way gives the same bins. A matrix is the faster, and costs a copy.
        small = isinstance(rows.features, np.ndarray) and rows.features.nbytes <= LARGEST_LOADED_BYTES
        features = select(rows.features, rows.at) if small else _TrainingRows(rows)
        return _Dataset(features, label=np.zeros(len(rows.at), np.float32), params=parameters).construct()

    return rows.shared(("binned", *parameters.values()), construct)
