"""The options of a model's entry, from the study file to the holdout and today's weights."""

from dataclasses import replace
from datetime import date

import numpy as np
import polars as pl
import pytest
from scipy.stats import zscore
from sklearn.linear_model import LinearRegression

from ml4t_assets.errors import InputError
from ml4t_assets.models import blend_weights
from ml4t_assets.stages.strategy.refits import refits_of
from ml4t_assets.stages.strategy.risk_model import risk_of
from ml4t_assets.study.preview import preview_of
from tests.markets import random_prices
from tests.studies import small_study

PRICES = random_prices()
SYMBOLS = PRICES["symbol"].unique().sort()
TREES = {"preset": "default_mse", "trees": 4, "checkpoint_every": 2, "feature_sample": 0.5}
MODELS = [
    {
        "name": "neutral",
        "preset": "ridge_1e3",
        "neutral": ["sector", "beta"],
        "row_weights": {"half_life": 60},
    },
    {"name": "searched", **TREES, "search": {"trials": 2}, "seeds": 2},
    {"name": "ranker", **TREES, "objective": "lambdarank"},
    {"name": "fitted", "ensemble": ["neutral", "searched", "ranker"], "weights": "fitted"},
    {"name": "fixed", "ensemble": ["neutral", "ranker"], "weights": {"ranker": 1, "neutral": 3}},
]


def with_sectors(folder, sectors=3, prices=PRICES, **changes):
    folder.mkdir(exist_ok=True)
    groups = pl.DataFrame({"symbol": SYMBOLS, "sector": [f"s{n % sectors}" for n in range(len(SYMBOLS))]})
    groups.write_csv(folder / "sectors.csv")
    settings = {"models": MODELS, "groups": "sectors.csv", "labels": ["fwd_ret_1d"]}
    return small_study(folder, prices, **settings | changes)


def folds_by_model(resolved):
    return {training.config.name: training.forecasts for training in resolved.trainings()}


def hashes(study):
    return {name: folds[-1].hash for name, folds in folds_by_model(study._quietly()).items()}


@pytest.fixture(scope="module")
def resolved(tmp_path_factory):
    return with_sectors(tmp_path_factory.mktemp("learning")).fitted()


def test_a_neutral_target_has_nothing_left_of_its_sectors_or_beta(resolved):
    fit = folds_by_model(resolved)["neutral"][-1]
    data, plain = fit.data(), replace(fit, config=replace(fit.config, neutral=())).data()
    risk = risk_of(fit.context, fit.panel.snapshot, 0).model
    step, symbol = data.train.step[data.train.at], data.train.symbol[data.train.at]
    for day in step[[0, 500, -1]]:
        names, label = symbol[step == day], plain.labels.value[step == day]
        design = np.column_stack([names[:, None] % 3 == range(3), risk.characteristic("beta", day, names)])
        expected = label - LinearRegression().fit(design, label).predict(design)
        np.testing.assert_allclose(data.labels.value[step == day], expected, atol=1e-8)


def test_other_groups_refit_only_the_models_that_read_them(tmp_path):
    one, other = (hashes(with_sectors(tmp_path / str(count), count)) for count in (3, 4))
    assert {name for name in one if one[name] != other[name]} == {"neutral", "fitted", "fixed"}


def test_a_blend_weighs_its_members_as_given_or_by_their_settled_forecasts(resolved, monkeypatch):
    folds, calls = folds_by_model(resolved), []

    def z_scores(forecasts):
        values = forecasts.values().mean(axis=0).reshape(-1, len(SYMBOLS))
        return zscore(values, axis=1, ddof=1).ravel()

    expected = 0.75 * z_scores(folds["neutral"][0]) + 0.25 * z_scores(folds["ranker"][0])
    np.testing.assert_allclose(folds["fixed"][0].values()[0], expected, atol=1e-5)

    monkeypatch.setattr(blend_weights, "fitted_weights", lambda *given: calls.append(given) or np.ones(3))
    first, second = (replace(blend) for blend in folds["fitted"])
    assert first.weights.tolist() == second.weights.tolist() == [1, 1, 1]
    [(forecasts, _, step, _)] = calls
    # Entered on the next bar, left on the one after, and then a bar of embargo.
    assert (step[0], step[-1]) == (first.fold.first, second.fold.first - 3)
    np.testing.assert_array_equal(forecasts[0], folds["neutral"][0].values()[0, : len(step)])


def test_later_prices_change_no_holdout_forecast_of_a_fitted_blend(resolved, tmp_path):
    def on_holdout(resolved):
        [validated] = next(each.sets for each in resolved.trainings() if each.config.name == "fitted")
        refits = refits_of(resolved.context, resolved.data)
        predictions = refits.predictions(validated, refits.policy.start, refits.policy.start + 29)
        assert len(predictions.forecasts[0].inputs) == 3 * 3
        return predictions.values().reshape(30, -1)

    later = pl.col("timestamp") > date(2016, 5, 13)
    moved = PRICES.with_columns(
        pl.when(later).then(pl.col(name) * (1 + pl.col("volume") % 7 / 100)).otherwise(name).alias(name)
        for name in ("open", "high", "low", "close")
    )
    one, other = on_holdout(resolved), on_holdout(with_sectors(tmp_path, prices=moved)._quietly())
    np.testing.assert_array_equal(one[:16], other[:16])
    assert (one[16:] != other[16:]).any()


PLUGIN = """
from sklearn.linear_model import Ridge
from ml4t_assets import estimator

@estimator
def mine(seeds=1, **settings):
    return Ridge(**settings)
"""


def test_a_plugins_arguments_can_be_searched_and_keep_their_names(tmp_path):
    (tmp_path / "mine.py").write_text(PLUGIN)
    entry = {"preset": "mine", "seeds": 5, "search": {"trials": 2, "space": {"alpha": [1e4]}}}
    [folds] = folds_by_model(small_study(tmp_path, models=[entry], plugins=["mine.py"]).fitted()).values()
    assert (folds[0].config.arguments, folds[0].config.learning.seeds) == ({"seeds": 5}, 1)
    own, tried = folds[0].make().facts["notes"]["trials"]
    assert tried["settings"] == {"alpha": 1e4} and tried["ic"] != own["ic"]


def configs(tmp_path, *models):
    return small_study(tmp_path, models=list(models)).definition.configs


def test_unused_options_stay_out_of_a_models_description(tmp_path):
    unused = {"preset": "ridge_1e3", "seeds": 1, "row_weights": {}, "neutral": []}
    ridge, blend = configs(tmp_path, unused, {"name": "all", "ensemble": "linear", "weights": "equal"})
    assert ridge.describe() == {"model": "ridge", "target": "raw", "alpha": 1000}
    assert blend.describe() == {"model": "ensemble", "members": [ridge.describe()]}


def test_a_search_leaves_alone_what_the_entry_sets_and_a_preview_is_short(tmp_path):
    study = small_study(tmp_path, models=[{"preset": "slow_63", "leaves": 15, "search": {"trials": 20}}])
    space = study.definition.configs[0].learning.search.space
    assert set(space) == {"learning_rate", "feature_sample", "min_leaf", "l2"}
    assert (type(space["l2"].low), type(space["min_leaf"].low)) == (float, int)
    assert preview_of(study.definition).configs[0].learning.search.trials == 2


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"preset": "ols", "seeds": 3}, "draws nothing at random"),
        ({"preset": "ols", "search": {}}, "nothing to search"),
        ({"preset": "ols", "neutral": "sector"}, "needs a `groups` file"),
        ({"preset": "pca", "row_weights": {"half_life": 9}}, "cannot weigh its rows"),
        ({"preset": "slow_31", "search": {"trails": 3}}, "Did you mean 'trials'"),
        ({"preset": "slow_31", "search": {"space": {"trees": [5, 9]}}}, "'trees' cannot be searched"),
        ({"preset": "slow_31", "search": {"space": {"leafs": [5]}}}, "Did you mean 'leaves'"),
        ({"preset": "slow_31", "search": {"space": {"leaves": {"low": 1, "high": 9}}}}, "leaves"),
        ({"preset": "slow_31", "search": {"space": {"l2": {"low": 5, "high": 1}}}}, "must be below"),
        ({"preset": "slow_31", "search": {"space": {"objective": ["lambdarank"]}}}, "ranking objective"),
        ({"name": "all", "ensemble": "linear", "weights": {"other": 1}}, "one for each member"),
    ],
)
def test_an_option_that_cannot_work_is_refused(tmp_path, entry, message):
    with pytest.raises(InputError, match=message):
        configs(tmp_path, "ridge_1e3", entry)
