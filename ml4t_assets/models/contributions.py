"""What each feature adds to a forecast."""

from dataclasses import replace

import numpy as np

from ml4t_assets.arrays import Floats
from ml4t_assets.models.averaged import Averaged
from ml4t_assets.models.contract import Classifier, Model, Rows, Runtime
from ml4t_assets.models.preprocessing.standardiser import Standardiser

LINEAR = "each coefficient times the feature's distance from its training mean"
TREES = "the trees' Shapley values"
REPLACED = "the fall in the forecast when that feature alone is set to its median among the names"


def contributions(model: Model, rows: Rows, runtime: Runtime) -> tuple[Floats, str]:
    """Each feature's part in the forecasts, (len(rows.at), features), and the method in words.

    A model with checkpoints is the mean of those in `runtime`. A linear model's and a tree's parts add up to the
    forecast less a constant (Lundberg, Erion and Lee 2018). Other models' leave out what features do together.
    """
    if isinstance(model, Averaged):
        each = [contributions(member, rows, runtime) for member in model.members]
        return np.mean([parts for parts, _ in each], axis=0), each[0][1]
    state = model.state_
    if "coefficients" in state and not isinstance(model, Classifier):
        standardised = Standardiser.from_state(state).transform(rows.features, rows.at)
        return standardised * state["coefficients"][0], LINEAR
    if "rounds_kept" in state and not isinstance(model, Classifier):
        import lightgbm

        booster = lightgbm.Booster(model_str=state["trees"].tobytes().decode())
        rounds = dict(zip(state["checkpoints"].tolist(), state["rounds_kept"].tolist(), strict=True))
        matrix = np.ascontiguousarray(rows.features[rows.at])
        parts = [booster.predict(matrix, 0, rounds[each], pred_contrib=True) for each in runtime.checkpoints]
        return np.mean(parts, axis=0)[:, :-1], TREES
    return _by_replacement(model, rows, runtime), REPLACED


def _by_replacement(model: Model, rows: Rows, runtime: Runtime) -> Floats:
    whole = model.predict(rows, runtime).mean(axis=0, dtype=np.float64)
    parts = np.zeros((len(rows.at), len(rows.feature_names)))
    for place, column in enumerate(rows.features[rows.at].T):
        if len(known := column[np.isfinite(column)]):
            features = rows.features.copy()
            features[:, place] = np.median(known)
            parts[:, place] = whole - model.predict(replace(rows, features=features), runtime).mean(axis=0)
    return parts
