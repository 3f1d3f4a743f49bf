"""A fold's features binned once for every LightGBM preset."""

from typing import Any

import lightgbm
import numpy as np

from ml4t_assets.arrays import Floats, Ints
from ml4t_assets.models.contract import Rows, Runtime
from ml4t_assets.models.preprocessing.preparation import select
from ml4t_assets.parallel import map_in_turns


class _TrainingRows(lightgbm.Sequence):
    """Hands LightGBM a few rows at a time, so that the fold is never copied whole."""

    def __init__(self, rows: Rows) -> None:
        self.features, self.at = rows.features, rows.at

    def __len__(self) -> int:
        return len(self.at)

    def __getitem__(self, span: Any) -> Floats:
        return select(self.features, self.at[span])


class _Dataset(lightgbm.Dataset):
    def get_params(self) -> dict[str, Any]:
        """All parameters. Streaming would otherwise reset the process's thread count under other fits."""
        return dict(self.params or {})

    def _Dataset__sample(self, seqs: list[_TrainingRows], total_nrow: int) -> tuple[list[Floats], list[Ints]]:
        """The library's `__sample` for the bin edges, with each column sorted: its own sort is half its time.

        That is a seventh of a study of one model, which is why LightGBM's version is pinned.
        The edges depend only on each column's values. Their rows would matter to bundling, which is off.
        """
        at = seqs[0].at[self._create_sample_indices(total_nrow=total_nrow)]

        def sample(column: Floats) -> Floats:
            ordered = np.sort(select(column, at))
            # The library counts zeros by their absence.
            return ordered[~(np.abs(ordered) <= lightgbm.basic.ZERO_THRESHOLD)].astype(float)

        columns = list(map_in_turns(sample, seqs[0].features.T, 4))
        positions = np.arange(len(at), dtype=np.int32)
        return columns, [positions[: len(column)] for column in columns]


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
        label = np.zeros(len(rows.at), np.float32)
        return _Dataset(_TrainingRows(rows), label=label, params=parameters).construct()

    return rows.shared(("binned", *parameters.values()), construct)
