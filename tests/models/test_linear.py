"""The linear, tuned and logistic models against scikit-learn."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import linear_model
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from threadpoolctl import threadpool_limits

from ml4t_assets.errors import FitError
from ml4t_assets.models.classes import classes_of
from ml4t_assets.models.contract import Labels, Runtime
from ml4t_assets.models.inner_blocks import inner_splits
from ml4t_assets.models.linear.active_set import minimise_l1
from tests.models.panels import Panel, make_panel, mean_ic, no_truth
from tests.models.presets import PRESETS, family, fit_and_predict

PANEL = make_panel(dates=120, features=8, missing=0.05)
PANEL.features[..., 2] += 2 * PANEL.features[..., 0] + 50
TRAINING, LATER = PANEL.training(90), PANEL.rows(90, 120)


def standardised(train, test):
    train, test = train.astype(float), test.astype(float)
    train, test = (np.where(np.isnan(part), np.nanmedian(train, axis=0), part) for part in (train, test))
    return [(part - train.mean(axis=0)) / train.std(axis=0, ddof=1) for part in (train, test)]


X, X_LATER = standardised(TRAINING[0].features, LATER.features[LATER.at])
Y = TRAINING[1].value


def reference(settings, x, y):
    if "alpha_fraction" in settings:
        ratio = settings["l1_ratio"]
        alpha = settings["alpha_fraction"] * np.abs(x.T @ (y - y.mean())).max() / (len(y) * ratio)
        return linear_model.ElasticNet(alpha, l1_ratio=ratio, tol=1e-13, max_iter=100_000).fit(x, y)
    if "components" in settings:
        components = min(settings["components"], x.shape[1])
        return make_pipeline(PCA(components), linear_model.LinearRegression()).fit(x, y)
    return (
        linear_model.Ridge(settings["alpha"]) if "alpha" in settings else linear_model.LinearRegression()
    ).fit(x, y)


@pytest.mark.parametrize("preset", family("linear"))
def test_the_grid_agrees_with_scikit_learn(preset):
    model, forecasts = fit_and_predict(preset, TRAINING, LATER)
    expected = reference(PRESETS[preset], X, Y)
    np.testing.assert_allclose(model.notes_["importance"], expected.coef_, atol=1e-9)
    np.testing.assert_array_equal(np.array(model.notes_["importance"]) == 0, expected.coef_ == 0)
    np.testing.assert_allclose(forecasts[0], expected.predict(X_LATER), atol=2e-8)


def test_baselines_forecast_zero_and_the_training_mean():
    assert not fit_and_predict("zero", TRAINING, LATER)[1].any()
    assert (fit_and_predict("train_mean", TRAINING, LATER)[1] == np.float32(Y.mean())).all()


@pytest.mark.parametrize("offset", [0, 1000])
def test_ols_on_rounded_dependent_columns_is_the_minimum_norm_solution(offset):
    panel = make_panel(features=3)
    base = panel.features.astype(float) * 0.37 + offset
    exact = np.dstack([base, base[..., 0] - 0.3 * base[..., 1], 1.7 * base[..., 2]])
    rows, labels = Panel(exact, panel.label).training(80)
    x, _ = standardised(exact.reshape(-1, 5), exact[0])
    expected = np.linalg.pinv(x, rcond=1e-8) @ labels.value
    model, _ = fit_and_predict("ols", (rows, labels), rows)
    np.testing.assert_allclose(model.notes_["importance"], expected, atol=1e-6)


def test_a_lasso_that_keeps_nothing_is_exactly_constant():
    for preset in ("lasso_f850", "enet_f850"):
        model, forecasts = fit_and_predict(preset, TRAINING, LATER, alpha_fraction=1)
        assert not any(model.notes_["importance"])
        assert np.ptp(forecasts) == 0


def test_equal_rows_get_equal_forecasts():
    same_within_date = Panel(np.repeat(PANEL.features[:, :1], 7, axis=1), PANEL.label[:, :7])
    _, forecasts = fit_and_predict("ols", TRAINING, same_within_date.rows(91, 120))
    assert not np.ptp(forecasts.reshape(-1, 7), axis=1).any()


@given(seed=st.integers(0, 10_000), rank=st.integers(1, 12), share=st.sampled_from([1e-4, 0.015, 0.5]))
def test_the_l1_solver_is_optimal_on_dependent_columns(seed, rank, share):
    random = np.random.default_rng(seed)
    x = (random.normal(size=(40, rank)) @ random.normal(size=(rank, 12)))[:, random.integers(0, 12, 20)]
    x /= x.std(axis=0)
    curvature, slope = x.T @ x / 40, x.T @ random.normal(size=40) / 40
    penalty = share * np.abs(slope).max()
    weights = minimise_l1(curvature, slope, penalty)
    pull = slope - curvature @ weights
    assert np.abs(pull).max() <= penalty + 1e-7
    np.testing.assert_allclose(pull[weights != 0], penalty * np.sign(weights[weights != 0]), atol=1e-7)


def test_results_depend_on_neither_earlier_presets_nor_earlier_labels_nor_blas_threads():
    panel = make_panel(dates=120, names=30, features=40)
    presets = ["ols", "lasso_f015", "enet_tuned", "logistic_l1_1e0", "logistic_plain"]
    (rows, labels), later = panel.training(90), panel.rows(90, 120)
    fit_and_predict("ols", panel.training(50), later)
    with threadpool_limits(2):
        for preset in presets:
            fit_and_predict(preset, (rows, Labels(-labels.value, labels.clear_step)), later)
        shared = [fit_and_predict(preset, (rows, labels), later)[1] for preset in presets]
    with threadpool_limits(1):
        alone = [fit_and_predict(preset, panel.training(90), panel.rows(90, 120))[1] for preset in presets]
    np.testing.assert_array_equal(shared, alone)


@pytest.mark.parametrize("preset", ["logistic_plain", "logistic_l1_1e0", "logistic_l2_1e0"])
def test_tercile_forecasts_do_not_depend_on_blas_threads(preset):
    panel, fits = make_panel(dates=60, names=60, features=60), []
    for threads in (1, 2):
        with threadpool_limits(threads):
            fits.append(fit_and_predict(preset, panel.training(50), panel.rows(50, 60), classes="tercile"))
    assert fits[0][0].state_["intercept"].sum() == pytest.approx(0, abs=1e-15)
    np.testing.assert_array_equal(fits[0][1], fits[1][1])


@pytest.mark.parametrize("preset", ["ols", "ridge_tuned", "logistic_plain", "ipca"])
def test_fitting_does_not_copy_the_training_matrix(preset):
    panel = make_panel(dates=60, names=800, features=70)
    rows, labels = panel.training(60)
    rows = replace(rows, at=np.delete(rows.at, 5))
    labels = Labels(np.delete(labels.value, 5), np.delete(labels.clear_step, 5))
    later = panel.rows(0, 1)
    tracemalloc.start()
    fit_and_predict(preset, (rows, labels), later, **({"max_rounds": 2} if preset == "ipca" else {}))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.7 * rows.features.nbytes


def test_inner_blocks_are_the_last_dates_and_are_purged():
    step = np.arange(504)
    (first_train, first_test), (last_train, last_test) = inner_splits(step, step + 6, 2, 63)
    assert (first_train[-1], first_test[0], first_test[-1]) == (372, 378, 440)
    assert (last_train[-1], last_test[0], last_test[-1]) == (435, 441, 503)


def test_a_window_too_short_to_tune_on_is_refused():
    with pytest.raises(FitError, match="too few to choose settings"):
        fit_and_predict("ridge_tuned", PANEL.training(2), LATER)


@pytest.mark.parametrize("preset", family("tuned"))
def test_tuning_agrees_with_a_plain_nested_loop(preset):
    rows = TRAINING[0]
    model, forecasts = fit_and_predict(preset, (rows, Labels(Y, rows.step + 4)), LATER)
    errors = np.zeros(len(model.notes_["candidates"]))
    for start in (60, 75):
        train, test = rows.step + 4 <= start, (rows.step >= start) & (rows.step < start + 15)
        x, x_test = standardised(rows.features[train], rows.features[test])
        for position, candidate in enumerate(model.notes_["candidates"]):
            errors[position] += (
                np.mean((reference(candidate, x, Y[train]).predict(x_test) - Y[test]) ** 2) / 2
            )
    np.testing.assert_allclose([candidate["mse"] for candidate in model.notes_["candidates"]], errors, 1e-6)
    assert model.notes_["chosen"].items() <= model.notes_["candidates"][errors.argmin()].items()
    np.testing.assert_allclose(
        forecasts[0], reference(model.notes_["chosen"], X, Y).predict(X_LATER), atol=2e-8
    )


@pytest.mark.parametrize("classes", ["binary", "tercile"])
@pytest.mark.parametrize("preset", family("logistic"))
def test_logistic_regression_agrees_with_scikit_learn(preset, classes):
    model, forecasts = fit_and_predict(preset, TRAINING, LATER, classes=classes)
    settings, target = PRESETS[preset], classes_of(Y, TRAINING[0].step, classes)
    solver = {"l1_ratio": 1, "solver": "saga"} if settings["penalty"] == "l1" else {"solver": "newton-cg"}
    peer = linear_model.LogisticRegression(
        C=settings.get("c", np.inf), tol=1e-9, random_state=0, max_iter=5000, **solver
    )
    expected = peer.fit(X, target).predict_proba(X_LATER)
    if not peer.coef_.any():
        # saga stops as soon as the coefficients rest, before its intercept has settled.
        expected[:] = np.bincount(target) / len(target)
    np.testing.assert_allclose(model.probabilities(LATER, Runtime())[0], expected, atol=1e-5)
    score = expected[:, -1] - (expected[:, 0] if classes == "tercile" else 0)
    np.testing.assert_allclose(forecasts[0], score, atol=2e-5)


def test_logistic_regression_fails_on_a_feature_that_is_the_label():
    leaky = Panel(np.dstack([PANEL.features, np.sign(PANEL.label)]), PANEL.label)
    with pytest.raises(FitError, match="separate the classes"):
        fit_and_predict("logistic_plain", leaky.training(90), leaky.rows(90, 120))


@pytest.mark.parametrize(
    "preset", ["ols", "lasso_f200", "ridge_tuned", "logistic_plain", "leaves_7_mse", "leaves_7_multiclass"]
)
def test_a_planted_signal_is_found_and_noise_yields_nothing(preset):
    changes = {"trees": 50} if "trees" in PRESETS[preset] else {}
    for panel, low, high in [
        (make_panel(dates=300), 0.35, 0.5),
        (make_panel(300, truth=no_truth), -0.05, 0.05),
    ]:
        later = panel.rows(100, 300)
        _, forecasts = fit_and_predict(preset, panel.training(100), later, **changes)
        assert low < mean_ic(forecasts[-1], panel, later) < high
