"""A user's scikit-learn-style estimator as a model."""

import inspect
import random
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from typing import Any, Self

import numpy as np

from ml4t_assets.arrays import Floats
from ml4t_assets.errors import FitError
from ml4t_assets.models.contract import Labels, Model, Rows, Runtime
from ml4t_assets.models.preprocessing.preparation import date_edges, select
from ml4t_assets.models.preprocessing.standardiser import Standardiser
from ml4t_assets.models.preprocessing.targets import in_units_of, relevance_grades
from ml4t_assets.models.user_probes import refuse_look_ahead


class UserEstimator(Model):
    """Storing an arbitrary object would take pickle, so it has no stored state and is refitted instead.

    Any `random_state` left unset, in a pipeline's steps too, becomes the study's seed. An estimator whose `fit`
    takes `qid` or `group` is a ranker: it learns grades within each date, and its scores are put in label units.
    """

    def __init__(self, factory: Callable[[], Any], standardise: bool) -> None:
        self.factory = factory
        self.standardise = standardise

    def fit(self, rows: Rows, labels: Labels, runtime: Runtime) -> Self:
        self.standardiser_ = Standardiser().fit(rows.features, rows.at) if self.standardise else None
        with _contained(runtime.seed):
            self.estimator_ = _seeded(self.factory(), runtime.seed)
            last, prefix = _last_step(self.estimator_)
            extras = _fit_arguments(last, rows, labels)
            ranks = "qid" in extras or "group" in extras
            target = relevance_grades(labels.value, rows.step[rows.at]) if ranks else labels.value.copy()
            self.estimator_.fit(self._matrix(rows), target, **{prefix + key: extras[key] for key in extras})
            self.to_label_units_ = in_units_of(labels.value, self._scores(rows)) if ranks else None
        self.state_ = {}
        return self

    def predict(self, rows: Rows, runtime: Runtime) -> Floats:
        def forecast(rows: Rows) -> Floats:
            with _contained(runtime.seed):
                scores = self._scores(rows)
            return (self.to_label_units_(scores) if self.to_label_units_ else scores).astype(np.float32)[None]

        refuse_look_ahead(forecast, rows)
        return forecast(rows)

    def _scores(self, rows: Rows) -> Floats:
        extras = _dates_for(_last_step(self.estimator_)[0].predict, rows)
        return np.asarray(self.estimator_.predict(self._matrix(rows), **extras), dtype=np.float32).ravel()

    def _matrix(self, rows: Rows) -> Floats:
        """A copy, since the rows are shared with other models and the estimator may write to it."""
        features = select(rows.features, rows.at)
        return self.standardiser_.transform(features) if self.standardiser_ else features.copy()


def _last_step(estimator: Any) -> tuple[Any, str]:
    """The estimator that ends a pipeline, and the prefix by which the pipeline's `fit` passes it an argument."""
    if not hasattr(estimator, "named_steps"):
        return estimator, ""
    name, step = estimator.steps[-1]
    last, prefix = _last_step(step)
    return last, f"{name}__{prefix}"


def _fit_arguments(estimator: Any, rows: Rows, labels: Labels) -> dict[str, Any]:
    """The dates and weights, under the names that its `fit` has for them."""
    names, sizes = _arguments_of(estimator.fit), np.diff(date_edges(rows.step[rows.at]))
    extras, date = _dates_for(estimator.fit, rows), np.repeat(np.arange(len(sizes)), sizes)
    if "qid" in names:
        extras["qid"] = date
    elif "group" in names:
        extras["group"] = sizes
    if labels.weight is not None:
        if "sample_weight" not in names:
            raise FitError(f"{type(estimator).__name__}.fit takes no `sample_weight`. Drop `row_weights`.")
        # XGBoost's rankers, which take `qid`, weigh whole dates.
        by_date = "qid" in names
        extras["sample_weight"] = (
            np.bincount(date, labels.weight) / sizes if by_date else labels.weight.copy()
        )
    return extras


def _dates_for(method: Callable[..., Any], rows: Rows) -> dict[str, Any]:
    if "dates" not in _arguments_of(method):
        return {}
    assert rows.calendar is not None
    return {"dates": rows.calendar[rows.step[rows.at]]}


def _arguments_of(method: Callable[..., Any]) -> set[str]:
    try:
        return set(inspect.signature(method).parameters)
    except ValueError:  # A compiled method may have no signature.
        return set()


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
