"""Logistic regression on standardised features, by Newton's method over blocks of rows."""

from dataclasses import dataclass
from itertools import combinations, combinations_with_replacement
from typing import Literal, NamedTuple, Self

import numpy as np

from ml4t_assets.arrays import Floats
from ml4t_assets.errors import FitError
from ml4t_assets.models.classes import Classes, log_probabilities, training_classes
from ml4t_assets.models.contract import Classifier, Labels, Rows, Runtime
from ml4t_assets.models.linear.active_set import minimise_l1
from ml4t_assets.models.linear.gram import gram_of, linear_scores, shared_by_label

MAX_PASSES = 200
# A Newton step that promises less than this lands within about as much of the minimum.
SMALL_GAIN = 1e-11
# Adding one vector to every class's weights changes no probability, so the Hessian alone is singular.
DAMPING = 1e-10
SEPARATED_LOSS = 1e-6


class Expansion(NamedTuple):
    """The mean log loss at flat `weights`, with its first two derivatives."""

    weights: Floats
    loss: float
    gradient: Floats
    hessian: Floats


class LogLoss:
    """The log loss of one fold. Weights are (outputs, 1 + features), intercept first, flattened.

    Two classes have one output and three classes have three.

    Attributes:
        start: the expansion at the best fit that has only intercepts, where every preset begins.
    """

    def __init__(self, rows: Rows, labels: Labels, classes: Classes) -> None:
        # Holding `rows` itself would make a cycle through its shared objects, and delay freeing the fold.
        self.features, self.at = rows.features, rows.at
        self.target = training_classes(rows, labels, classes)
        self.gram = gram_of(rows, labels)
        self.row_weight = np.ones(len(rows.at)) if labels.weight is None else labels.weight
        log_counts = np.log(np.bincount(self.target, self.row_weight))
        intercepts = np.diff(log_counts) if classes == "binary" else log_counts - log_counts.mean()
        weights = np.column_stack([intercepts, np.zeros((len(intercepts), self.features.shape[1]))])
        self.outputs, self.width = weights.shape
        self.start = self.expand(weights.ravel())

    def expand(self, weights: Floats) -> Expansion:
        outputs, width, count = self.outputs, self.width, len(self.at)
        loss, gradient = 0.0, np.zeros((outputs, width))
        hessian = np.zeros((outputs, width, outputs, width))
        for span, block in self.gram.standardiser.blocks(self.features, self.at):
            design = np.vstack([np.ones(len(block)), block.T])
            logs = log_probabilities(weights.reshape(outputs, width) @ design)
            observed = np.arange(len(logs))[:, None] == self.target[span]
            counts = self.row_weight[span]
            loss -= (logs * counts)[observed].sum()
            chances = np.exp(logs[-outputs:])
            gradient += (chances - observed[-outputs:]) * counts @ design.T
            for one, other in combinations_with_replacement(range(outputs), 2):
                scaled = design * np.sqrt(counts * chances[one] * np.abs((one == other) - chances[other]))
                hessian[one, :, other] += scaled @ scaled.T
        for one, other in combinations(range(outputs), 2):
            hessian[one, :, other] = hessian[other, :, one] = -hessian[one, :, other]
        size = len(weights)
        return Expansion(weights, loss / count, gradient.ravel() / count, hessian.reshape(size, size) / count)

    def basis(self) -> Floats:
        """Orthonormal columns that span the intercepts and the directions in which features really vary."""
        axes = np.pad(self.gram.axes, ((1, 0), (1, 0)))
        axes[0, 0] = 1
        return np.kron(np.eye(self.outputs), axes)


@dataclass
class Logistic(Classifier):
    """Minimises c·Σ log loss + ‖w‖₁ or ½‖w‖², as scikit-learn does. Terciles use the multinomial loss.

    `notes_["importance"]` is the change in log odds of the highest class over the lowest, per sd.
    """

    classes: Classes
    penalty: Literal["none", "l1", "l2"]
    c: float

    def fit(self, rows: Rows, labels: Labels, runtime: Runtime) -> Self:
        key = ("log loss", self.classes)
        log_loss = shared_by_label(rows, labels, key, lambda: LogLoss(rows, labels, self.classes))
        weights = self._minimise(log_loss).reshape(log_loss.outputs, -1)
        if log_loss.outputs > 1:
            # A shift of every class's weights is only magnified rounding, except in slopes that L1 has set.
            free = slice(1 if self.penalty == "l1" else None)
            weights[:, free] -= weights[:, free].mean(axis=0)
        intercept, coefficients = weights[:, 0].copy(), weights[:, 1:].copy()
        self.state_ = {
            **log_loss.gram.standardiser.state(),
            "coefficients": coefficients,
            "intercept": intercept,
        }
        odds = coefficients[0] if self.classes == "binary" else coefficients[-1] - coefficients[0]
        self.notes_ = {"importance": odds.tolist()}
        return self

    def probabilities(self, rows: Rows, runtime: Runtime) -> Floats:
        logits = linear_scores(rows, self.state_).astype(np.float64)
        return np.exp(log_probabilities(logits)).T[None]

    def _minimise(self, log_loss: LogLoss) -> Floats:
        """Newton steps, each halved until the penalised loss falls."""
        point, basis = log_loss.start, log_loss.basis()
        is_slope = np.arange(len(point.weights)) % log_loss.width > 0
        strength = is_slope * (self.penalty != "none") / (self.c * len(log_loss.at))

        def cost(weights: Floats) -> float:
            return float(strength @ (np.abs(weights) if self.penalty == "l1" else weights**2 / 2))

        step = self._newton_step(point, strength, basis)
        for _ in range(MAX_PASSES):
            weights = point.weights + step
            extra_cost = cost(weights) - cost(point.weights)
            if -(point.gradient @ step + extra_cost) < SMALL_GAIN:
                return weights
            trial = log_loss.expand(weights)
            if self.penalty == "none" and trial.loss < SEPARATED_LOSS:
                break
            if trial.loss + extra_cost < point.loss:
                point, step = trial, self._newton_step(trial, strength, basis)
            else:
                step = step / 2
        raise FitError(
            "Logistic diverged: the features separate the classes. "
            "Look for a feature that contains the label, or use a stronger penalty."
        )

    def _newton_step(self, point: Expansion, strength: Floats, basis: Floats) -> Floats:
        if self.penalty == "l1":
            slope = point.hessian @ point.weights - point.gradient
            return minimise_l1(point.hessian, slope, strength) - point.weights
        hessian = basis.T @ (point.hessian + np.diag(strength + DAMPING)) @ basis
        return -basis @ np.linalg.solve(hessian, (point.gradient + strength * point.weights) @ basis)
