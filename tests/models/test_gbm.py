"""The boosted trees against LightGBM used plainly."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import lightgbm
import numpy as np
import pytest

from ml4t_assets.errors import FitError
from ml4t_assets.models.classes import classes_of
from ml4t_assets.models.contract import Labels, Runtime
from tests.models.panels import Panel, make_panel
from tests.models.presets import fit_and_predict

PANEL = make_panel(dates=130, names=30, features=8, missing=0.1)
PANEL.features[..., 6] = PANEL.features[..., 0] > 1.5
PANEL.features[..., 7] = PANEL.features[..., 1] > 2.5
TRAINING, LATER = PANEL.training(120), PANEL.rows(120, 130)
SHORT = {"trees": 10, "checkpoint_every": 4}
SAMPLED = {
    "learning_rate": 0.05,
    "bagging_fraction": 0.8,
    "bagging_freq": 1,
    "feature_fraction": 0.7,
    "lambda_l1": 0.5,
    "lambda_l2": 5,
    "min_data_in_leaf": 50,
}
PLAIN = {
    "default_mse": {},
    "leaves_7_mse": {**SAMPLED, "num_leaves": 7},
    "leaves_15_mae": {**SAMPLED, "num_leaves": 15, "objective": "mae"},
    "leaves_31_huber": {**SAMPLED, "objective": "huber", "alpha": 0.5 * TRAINING[1].value.std(ddof=1)},
    "default_binary": {"objective": "binary"},
    "leaves_63_multiclass": {**SAMPLED, "num_leaves": 63, "objective": "multiclass", "num_class": 3},
}


def plain_fit(parameters, target, trees, features=TRAINING[0].features, **fields):
    fixed = {"seed": 42, "data_random_seed": 42, "feature_pre_filter": False, "force_col_wise": True}
    parameters = {**parameters, **fixed, "num_threads": 1, "verbosity": -1}
    return lightgbm.train(parameters, lightgbm.Dataset(features, target, **fields), trees)


@pytest.mark.parametrize("preset", PLAIN)
def test_each_checkpoint_equals_lightgbm_trained_to_that_size(preset):
    rows, labels = TRAINING
    classes = {"binary": "binary", "multiclass": "tercile"}.get(PLAIN[preset].get("objective"))
    target = classes_of(labels.value, rows.step, classes) if classes else labels.value
    model, forecasts = fit_and_predict(preset, TRAINING, LATER, **SHORT)
    for trees, actual in zip((4, 8, 10), forecasts, strict=True):
        booster = plain_fit(PLAIN[preset], target, trees)
        expected = booster.predict(LATER.features[LATER.at], num_threads=1)
        expected = expected[:, 2] - expected[:, 0] if classes == "tercile" else expected
        np.testing.assert_array_equal(actual, expected.astype(np.float32))
    gain = booster.feature_importance("gain")
    # lightgbm.train reloads its model from text, which keeps six digits of each gain.
    np.testing.assert_allclose(model.notes_["importance"], gain / gain.sum(), rtol=1e-5)


def test_rounds_that_find_no_split_do_not_shift_the_checkpoints():
    _, forecasts = fit_and_predict("leaves_7_mse", TRAINING, LATER, l1=8, feature_sample=0.25, **SHORT)
    parameters = PLAIN["leaves_7_mse"] | {"lambda_l1": 8, "feature_fraction": 0.25}
    for trees, actual in zip((4, 8, 10), forecasts, strict=True):
        booster = plain_fit(parameters, TRAINING[1].value, trees)
        np.testing.assert_array_equal(actual, booster.predict(LATER.features[LATER.at]).astype(np.float32))
    assert 1 < booster.current_iteration() < 10


def test_results_depend_on_neither_earlier_presets_nor_threads_nor_other_folds():
    def run(presets, threads):
        training, later = PANEL.training(120), PANEL.rows(120, 130)
        return {name: fit_and_predict(name, training, later, threads=threads, **SHORT) for name in presets}

    with ThreadPoolExecutor(2) as pool:
        forwards, backwards = pool.map(run, [list(PLAIN), list(PLAIN)[::-1]], [1, 1])
    for others in (backwards, run(["default_mse", "leaves_15_mae"], threads=2)):
        for name, (model, forecasts) in others.items():
            np.testing.assert_array_equal(forecasts, forwards[name][1])
            np.testing.assert_array_equal(model.state_["trees"], forwards[name][0].state_["trees"])


def test_bins_are_the_librarys_own_on_more_rows_than_it_samples(capfd):
    panel = make_panel(dates=230, names=1000, features=4, missing=0.1)
    panel.features[..., 1] = panel.features[..., 1].round()
    panel.features[..., 2] = np.maximum(panel.features[..., 2], 0)
    rows, labels = panel.training(230)
    at = np.flatnonzero(rows.at % 11)
    labels, later = Labels(labels.value[at], labels.clear_step[at]), panel.rows(0, 20)
    _, forecasts = fit_and_predict("default_mse", (replace(rows, at=at), labels), later, trees=3)
    assert capfd.readouterr() == ("", "")
    booster = plain_fit({}, labels.value, 3, rows.features[at])
    np.testing.assert_array_equal(forecasts[-1], booster.predict(later.features[later.at]).astype(np.float32))


@pytest.mark.parametrize("preset", ["leaves_7_huber", "default_mae"])
def test_nothing_to_learn_gives_a_constant_forecast(preset):
    flat = Panel(np.full_like(PANEL.features, np.nan), np.full_like(PANEL.label, 0.25))
    model, forecasts = fit_and_predict(preset, flat.training(120), LATER, **SHORT)
    assert (forecasts == 0.25).all()
    assert not any(model.notes_["importance"])


def test_class_probabilities_run_from_the_lowest_class_to_the_highest():
    model, _ = fit_and_predict("default_multiclass", TRAINING, LATER, **SHORT)
    chances = model.probabilities(LATER, Runtime(checkpoints=(4, 10)))
    assert chances.shape == (2, len(LATER.at), 3)
    np.testing.assert_allclose(chances.sum(axis=-1), 1)
    high = chances[-1, LATER.features[LATER.at, 0] > 1].mean(axis=0)
    assert high[0] < high[1] < high[2]


def test_a_failure_inside_lightgbm_is_a_fit_error():
    with pytest.raises(FitError, match="LightGBM could not fit 1 training rows"):
        fit_and_predict("leaves_7_mse", make_panel(names=1, features=8).training(1), LATER, **SHORT)
