"""Least squares from one pass over the training rows, shared by every linear preset of a fold."""

from collections.abc import Callable, Hashable
from typing import TypeVar

import numpy as np

from ml4t_assets.arrays import Floats
from ml4t_assets.models.contract import Labels, Rows, State
from ml4t_assets.models.linear.active_set import minimise_l1
from ml4t_assets.models.preprocessing.standardiser import Standardiser

Prepared = TypeVar("Prepared")


def shared_by_label(rows: Rows, labels: Labels, key: Hashable, prepare: Callable[[], Prepared]) -> Prepared:
    """`Rows.shared` for something that also depends on the labels."""
    # Keeping the labels alive stops another object from taking their id.
    return rows.shared((key, id(labels)), lambda: (labels, prepare()))[1]


class Gram:
    """The float64 second moments of standardised features X (n rows) and a centred label y.

    Each solver returns the coefficients of X. The columns have mean 0, so the intercept is `label_mean`.
    With row weights, every mean and product is weighted.

    Attributes:
        covariance, cross: X'X/n and X'y/n.
        axes, variances: the principal axes (features, rank) and their variances, largest first, less those
            that hold nothing but rounding.
    """

    def __init__(self, rows: Rows, labels: Labels) -> None:
        self.standardiser = Standardiser().fit(rows.features, rows.at)
        self.count = len(rows.at)
        self.label_mean = float(np.average(labels.value, weights=labels.weight))
        width = rows.features.shape[1]
        products, cross = np.zeros((width, width)), np.zeros(width)
        if labels.weight is not None:
            self.standardiser.centre(rows.features, rows.at, labels.weight)

        def moments(span: slice, block: Floats) -> tuple[Floats, Floats]:
            weighted = block if labels.weight is None else block * labels.weight[span, None]
            return weighted.T @ block, (labels.value[span] - self.label_mean) @ weighted

        for own_products, own_cross in self.standardiser.map_blocks(moments, rows.features, rows.at):
            products += own_products
            cross += own_cross
        self.covariance, self.cross = products / self.count, cross / self.count
        self.axes, self.variances = self._principal_axes()

    def _principal_axes(self) -> tuple[Floats, Floats]:
        variances, axes = np.linalg.eigh(self.covariance)
        axes[self.standardiser.scale_ == 0] = 0
        # A float32 feature is off by up to eps × its size, which is large beside a small sd. An exact
        # dependence therefore shows as an axis with about that much variance, which must not be fitted.
        offset = self.standardiser.mean_ * self.standardiser.scale_
        rounding = float(np.finfo(np.float32).eps) ** 2 * (1 + offset**2) @ axes**2
        real = np.flatnonzero(variances > rounding + 1e-12 * variances[-1])[::-1]
        return axes[:, real], variances[real]

    def ridge(self, alpha: float) -> Floats:
        """Minimises ‖y − Xw‖² + α‖w‖². With α = 0, the least-squares solution of smallest norm."""
        return self.axes @ (self.cross @ self.axes / (self.variances + alpha / self.count))

    def principal_regression(self, components: int) -> Floats:
        """Least squares on the leading principal components of X."""
        axes = self.axes[:, :components]
        return axes @ (self.cross @ axes / self.variances[:components])

    def largest_alpha(self, l1_ratio: float) -> float:
        """The smallest elastic-net penalty that keeps no feature: max|X'y|/(n·l1_ratio)."""
        return float(np.abs(self.cross).max()) / l1_ratio

    def elastic_net(self, alpha_fraction: float, l1_ratio: float) -> Floats:
        """Minimises ‖y − Xw‖²/2n + α·l1_ratio·‖w‖₁ + ½α(1 − l1_ratio)‖w‖², α = fraction × `largest_alpha`."""
        alpha = alpha_fraction * self.largest_alpha(l1_ratio)
        curvature = self.covariance + alpha * (1 - l1_ratio) * np.eye(len(self.cross))
        return minimise_l1(curvature, self.cross, alpha * l1_ratio)


def gram_of(rows: Rows, labels: Labels) -> Gram:
    """The moments of these rows and labels, computed for the first preset that asks."""
    return shared_by_label(rows, labels, "gram", lambda: Gram(rows, labels))


def linear_scores(rows: Rows, state: State) -> Floats:
    """intercept + coefficients · standardised features, of shape (outputs, len(rows.at)), float32."""
    standardiser = Standardiser.from_state(state)
    moments = tuple(values.tobytes() for values in standardiser.state().values())
    matrix = rows.shared(("standardised", moments), lambda: standardiser.transform(rows.features, rows.at))
    # BLAS rounds a row according to its position, which would break ties. einsum treats all rows alike.
    sums = [np.einsum("ij,j->i", matrix, weights) for weights in state["coefficients"].astype(np.float32)]
    return np.stack(sums) + state["intercept"].astype(np.float32)[:, None]
