"""Least squares with an intercept on standardised features. Penalties mean what they do in scikit-learn."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ml4t_assets.arrays import Floats
from ml4t_assets.models.contract import Labels, Model, Rows, Runtime
from ml4t_assets.models.divergence import require_finite
from ml4t_assets.models.linear.gram import Gram, gram_of, linear_scores


class LinearModel(Model):
    """`notes_["importance"]` holds the coefficients: the change in forecast per sd of each feature."""

    @abstractmethod
    def solve(self, gram: Gram) -> Floats:
        """The coefficients of the standardised features."""

    def describe(self, gram: Gram) -> dict[str, Any]:
        """Further entries for `notes_`."""
        return {}

    def fit(self, rows: Rows, labels: Labels, runtime: Runtime) -> Self:
        gram = gram_of(rows, labels)
        require_finite(self, [gram.label_mean, *gram.cross])
        coefficients = self.solve(gram)
        require_finite(self, coefficients)
        self.state_ = {
            **gram.standardiser.state(),
            "coefficients": coefficients[None],
            "intercept": np.array([gram.label_mean]),
        }
        self.notes_ = {"importance": coefficients.tolist(), **self.describe(gram)}
        return self

    def predict(self, rows: Rows, runtime: Runtime) -> Floats:
        return linear_scores(rows, self.state_)


class Ols(LinearModel):
    """Ordinary least squares. Where features are collinear, the solution of smallest norm."""

    def solve(self, gram: Gram) -> Floats:
        return gram.ridge(0.0)


@dataclass
class Ridge(LinearModel):
    """Minimises ‖y − Xw‖² + α‖w‖² (Hoerl and Kennard 1970)."""

    alpha: float

    def solve(self, gram: Gram) -> Floats:
        return gram.ridge(self.alpha)


@dataclass
class ElasticNet(LinearModel):
    """The elastic net (Zou and Hastie 2005), which is the lasso at `l1_ratio` 1.

    Its penalty is `alpha_fraction` of the smallest one that keeps no feature on these training rows.
    """

    alpha_fraction: float
    l1_ratio: float

    def solve(self, gram: Gram) -> Floats:
        return gram.elastic_net(self.alpha_fraction, self.l1_ratio)

    def describe(self, gram: Gram) -> dict[str, Any]:
        return {"alpha": self.alpha_fraction * gram.largest_alpha(self.l1_ratio)}


@dataclass
class Pcr(LinearModel):
    """Least squares on the leading principal components, or on all of them if there are fewer."""

    components: int

    def solve(self, gram: Gram) -> Floats:
        return gram.principal_regression(self.components)
