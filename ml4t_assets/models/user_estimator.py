"""A user's scikit-learn-style estimator as a model."""

import random
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from typing import Any, Self

import numpy as np

from ml4t_assets.arrays import Floats
from ml4t_assets.errors import FitError
from ml4t_assets.models.contract import Labels, Model, Rows, Runtime
from ml4t_assets.models.preprocessing.preparation import select
from ml4t_assets.models.preprocessing.standardiser import Standardiser
from ml4t_assets.models.user_probes import refuse_look_ahead


class UserEstimator(Model):
    """Storing an arbitrary object would take pickle, so it has no stored state and is refitted instead.

    Any `random_state` left unset, in a pipeline's steps too, becomes the study's seed.
    """

    def __init__(self, factory: Callable[[], Any], standardise: bool) -> None:
        self.factory = factory
        self.standardise = standardise

    def fit(self, rows: Rows, labels: Labels, runtime: Runtime) -> Self:
        self.standardiser_ = Standardiser().fit(rows.features, rows.at) if self.standardise else None
        with _contained(runtime.seed):
            self.estimator_ = _seeded(self.factory(), runtime.seed)
            self.estimator_.fit(self._matrix(rows), labels.value.copy())
        self.state_ = {}
        return self

    def predict(self, rows: Rows, runtime: Runtime) -> Floats:
        def forecast(rows: Rows) -> Floats:
            with _contained(runtime.seed):
                return np.asarray(self.estimator_.predict(self._matrix(rows)), dtype=np.float32).reshape(
                    1, -1
                )

        refuse_look_ahead(forecast, rows)
        return forecast(rows)

    def _matrix(self, rows: Rows) -> Floats:
        """A copy, since the rows are shared with other models and the estimator may write to it."""
        features = select(rows.features, rows.at)
        return self.standardiser_.transform(features) if self.standardiser_ else features.copy()


def _seeded(estimator: Any, seed: int) -> Any:
    if isinstance(estimator, type) or not (hasattr(estimator, "fit") and hasattr(estimator, "predict")):
        raise FitError(f"its function must return an object with `fit` and `predict`, not {estimator!r}.")
    settings = estimator.get_params() if hasattr(estimator, "get_params") else {}
    if unseeded := [
        name for name, value in settings.items() if name.endswith("random_state") and value is None
    ]:
        estimator.set_params(**dict.fromkeys(unseeded, seed))
    return estimator


@contextmanager
def _contained(seed: int) -> Iterator[None]:
    """Seed the generators that a process shares, and keep what the user's code prints out of the results."""
    numpy_state, python_state = np.random.get_state(), random.getstate()  # noqa: NPY002
    np.random.seed(seed)  # noqa: NPY002
    random.seed(seed)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        np.random.set_state(numpy_state)  # noqa: NPY002
        random.setstate(python_state)
