from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from lightgbm import LGBMRanker
from scipy.stats import rankdata
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from ml4t_assets.errors import FitError
from ml4t_assets.models.contract import Labels, Rows, Runtime
from ml4t_assets.models.networks.kinds import TabularSettings
from ml4t_assets.models.user_estimator import UserEstimator
from ml4t_assets.models.user_networks import UserNetwork
from ml4t_assets.models.user_probes import LookAheadError

FEATURES = np.random.default_rng(0).normal(size=(200, 3)).astype(np.float32)
ROWS = Rows(
    FEATURES, tuple("abc"), np.arange(200) // 10, np.arange(200) % 10, tuple("ABCDEFGHIJ"), np.arange(200)
)
LABELS = Labels(FEATURES[:, 0].astype(np.float64), ROWS.step + 2)


def forecasts(model, seed=1):
    return model.fit(ROWS, LABELS, Runtime(seed)).predict(ROWS, Runtime(seed))


class Dice:
    def fit(self, features, target):
        print("fitting")
        self.weights = np.random.normal(size=3)  # noqa: NPY002

    def predict(self, features):
        return features @ self.weights


@pytest.mark.parametrize("factory", [Dice, lambda: make_pipeline(ExtraTreesRegressor(3, max_depth=2))])
def test_the_studys_seed_decides_an_estimators_draws(factory, capsys):
    first, again, other = (forecasts(UserEstimator(factory, True), seed) for seed in (1, 1, 2))
    assert np.array_equal(first, again) and not np.array_equal(first, other)
    assert not capsys.readouterr().out


class Centring(Ridge):
    def predict(self, features):
        return super().predict(features - features.mean(axis=0))


class Restless(Ridge):
    def predict(self, features):
        return np.random.default_rng().normal(size=len(features))


class CentringModule(torch.nn.Linear):
    def forward(self, rows):
        return super().forward(rows - rows.mean(0))


def network(factory):
    return UserNetwork(**dict(TabularSettings(epochs=1)), factory=factory)


@pytest.mark.parametrize("model", [UserEstimator(Centring, True), network(lambda n: CentringModule(n, 1))])
def test_a_model_that_reads_later_rows_is_refused(model):
    with pytest.raises(LookAheadError):
        forecasts(model)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (UserEstimator(Restless, True), "differently each time"),
        (UserEstimator(lambda: Ridge, True), "an object with `fit` and `predict`"),
        (network(lambda n: None), "a torch module"),
        (network(lambda n: torch.nn.Linear(n, 2)), r"shape \(batch,\)"),
    ],
)
def test_a_faulty_model_is_explained(model, message):
    with pytest.raises(FitError, match=message):
        forecasts(model)


def test_rankers_are_given_the_dates_and_grades():
    xgboost, grades = (
        pytest.importorskip("xgboost"),
        rankdata(LABELS.value.reshape(20, 10), axis=1).ravel() - 1,
    )
    for factory, dates in (
        (partial(xgboost.XGBRanker, n_estimators=5, random_state=1), {"qid": ROWS.step}),
        (partial(LGBMRanker, n_estimators=5, random_state=1, verbose=-1), {"group": [10] * 20}),
    ):
        expected = factory().fit(FEATURES, grades // 2, **dates).predict(FEATURES)
        for build in (factory, lambda factory=factory: make_pipeline(FunctionTransformer(), factory())):
            [actual] = forecasts(UserEstimator(build, False))
            line = np.polyfit(expected, LABELS.value, 1)
            np.testing.assert_allclose(actual, np.polyval(line, expected), atol=1e-5)
        weighted = UserEstimator(factory, False).fit(ROWS, LABELS.weighted(1.0 + ROWS.step**3), Runtime(1))
        assert not np.allclose(weighted.predict(ROWS, Runtime(1)), actual)


class Dated:
    def fit(self, features, target, dates, sample_weight=None):
        self.given = dates, sample_weight

    def predict(self, features, dates):
        return dates.astype(float) - 18262


def test_an_estimator_that_asks_is_given_dates_and_weights():
    rows = replace(ROWS, calendar=np.datetime64("2020-01-01") + 7 * np.arange(20))
    model = UserEstimator(Dated, True).fit(rows, LABELS.weighted(ROWS.step + 1), Runtime())
    dates, weight = model.estimator_.given
    assert (str(dates[0]), str(dates[-1]), weight[-1]) == (
        "2020-01-01",
        "2020-05-13",
        pytest.approx(20 / 10.5),
    )
    np.testing.assert_array_equal(model.predict(rows, Runtime())[0], 7 * ROWS.step)
    with pytest.raises(FitError, match="takes no `sample_weight`"):
        UserEstimator(Dice, True).fit(ROWS, LABELS.weighted(ROWS.step + 1), Runtime())
