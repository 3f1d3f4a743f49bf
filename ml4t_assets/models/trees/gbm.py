"""Gradient-boosted trees by LightGBM (Ke et al. 2017), on raw features with their gaps."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Self

import lightgbm
import numpy as np

from ml4t_assets.arrays import Floats
from ml4t_assets.errors import FitError
from ml4t_assets.models.classes import Classes, log_probabilities, training_classes
from ml4t_assets.models.contract import Classifier, Labels, Model, Rows, Runtime
from ml4t_assets.models.divergence import require_finite
from ml4t_assets.models.preprocessing.preparation import date_edges, select
from ml4t_assets.models.preprocessing.targets import GRADES, relevance_grades
from ml4t_assets.models.tabular_kinds import RANKING_OBJECTIVES
from ml4t_assets.models.trees.binning import binned, binning_parameters

END_OF_TREES = "end of trees\n"
# This many rows stay in the processor's cache while each block of trees reads them.
FORECAST_ROWS = 16_000


@dataclass
class Boosting(Model):
    """One fit serves every checkpoint. `notes_["importance"]` is each feature's share of the split gain."""

    trees: int
    checkpoint_every: int
    leaves: int
    max_depth: int | None
    learning_rate: float
    row_sample: float
    feature_sample: float
    l1: float
    l2: float
    min_leaf: int
    max_bin: int

    def parameters(self, runtime: Runtime) -> dict[str, Any]:
        """The settings under LightGBM's names, without the objective."""
        return {
            **binning_parameters(self.max_bin, runtime),
            "num_leaves": self.leaves,
            "max_depth": self.max_depth or -1,
            "learning_rate": self.learning_rate,
            "bagging_fraction": self.row_sample,
            "bagging_freq": int(self.row_sample < 1),
            "feature_fraction": self.feature_sample,
            "lambda_l1": self.l1,
            "lambda_l2": self.l2,
            "min_data_in_leaf": self.min_leaf,
            "seed": runtime.seed,
            "metric": "none",
            # Column-wise histograms are summed in one order whatever the number of threads.
            "deterministic": True,
            "force_col_wise": True,
        }

    def _boost(
        self,
        rows: Rows,
        target: np.ndarray,
        weight: Floats | None,
        objective: dict[str, Any],
        runtime: Runtime,
    ) -> Self:
        ranks = objective["objective"] in RANKING_OBJECTIVES
        checkpoints = runtime.checkpoints or (self.trees,)
        # A round that finds no split adds no tree, so a checkpoint may hold fewer rounds than its number.
        rounds_kept = []
        try:
            dataset = binned(rows, self.max_bin, runtime).set_label(target)
            # The bins are shared, and only `set_field` clears what an earlier fit has set.
            dataset.set_field("weight", weight)
            dataset.set_field("group", np.diff(date_edges(rows.step[rows.at])) if ranks else None)
            booster = lightgbm.Booster(self.parameters(runtime) | objective, dataset)
            for done in range(1, checkpoints[-1] + 1):
                booster.update()
                if done in checkpoints:
                    rounds_kept.append(booster.current_iteration())
                    runtime.progress(done / checkpoints[-1], f"tree {done}/{checkpoints[-1]}")
        except lightgbm.basic.LightGBMError as error:
            raise FitError(f"LightGBM could not fit {len(target)} training rows: {error}") from error
        gain = booster.feature_importance("gain")
        require_finite(self, gain)
        # What follows the trees records the number of threads, which is no part of the result.
        text = booster.model_to_string().partition(END_OF_TREES)[0] + END_OF_TREES
        self.state_ = {
            "trees": np.frombuffer(text.encode(), np.uint8),
            "checkpoints": np.array(checkpoints),
            "rounds_kept": np.array(rounds_kept),
        }
        self.notes_ = {"importance": (gain / (gain.sum() or 1)).tolist()}
        return self

    def _raw_scores(self, rows: Rows, runtime: Runtime) -> Floats:
        """Shape (outputs, checkpoints, len(rows.at)). Each block of trees is evaluated once."""
        booster = lightgbm.Booster(model_str=self.state_["trees"].tobytes().decode())
        kept = dict(
            zip(self.state_["checkpoints"].tolist(), self.state_["rounds_kept"].tolist(), strict=True)
        )
        stops = [kept[checkpoint] for checkpoint in runtime.checkpoints or (self.trees,)]
        blocks = [(block, *ends) for block, ends in enumerate(pairwise([0, *stops])) if ends[0] < ends[1]]
        scores = np.zeros((booster.num_model_per_iteration(), len(stops), len(rows.at)))
        for first in range(0, len(rows.at), FORECAST_ROWS):
            span = slice(first, first + FORECAST_ROWS)
            matrix = np.ascontiguousarray(select(rows.features, rows.at[span]))
            for block, start, stop in blocks:
                added = booster.predict(
                    matrix, start, stop - start, raw_score=True, num_threads=runtime.threads
                )
                scores[:, block, span] = np.asarray(added).T
        return scores.cumsum(axis=1, out=scores)


@dataclass
class Gbm(Boosting):
    """Regression, or ranking within each date. The Huber loss turns linear at half the sd of the label."""

    objective: str

    def fit(self, rows: Rows, labels: Labels, runtime: Runtime) -> Self:
        require_finite(self, labels.value)
        objective: dict[str, Any] = {"objective": self.objective}
        if self.objective == "huber" and np.ptp(labels.value) > 0:
            objective["alpha"] = 0.5 * float(labels.value.std(ddof=1))
        target: np.ndarray = labels.value
        if self.objective in RANKING_OBJECTIVES:
            target = relevance_grades(target, rows.step[rows.at])
            # The library's gains double with each grade, which would reward volatile names.
            objective["label_gain"] = list(range(GRADES))
        return self._boost(rows, target, labels.weight, objective, runtime)

    def predict(self, rows: Rows, runtime: Runtime) -> Floats:
        return self._raw_scores(rows, runtime)[0].astype(np.float32)


@dataclass
class GbmClassifier(Boosting, Classifier):
    """Classification by log loss. With terciles, each of the `trees` rounds grows one tree per class."""

    classes: Classes

    def fit(self, rows: Rows, labels: Labels, runtime: Runtime) -> Self:
        objective: dict[str, Any] = (
            {"objective": "binary"}
            if self.classes == "binary"
            else {"objective": "multiclass", "num_class": 3}
        )
        return self._boost(
            rows, training_classes(rows, labels, self.classes), labels.weight, objective, runtime
        )

    def probabilities(self, rows: Rows, runtime: Runtime) -> Floats:
        return np.moveaxis(np.exp(log_probabilities(self._raw_scores(rows, runtime))), 0, -1)
