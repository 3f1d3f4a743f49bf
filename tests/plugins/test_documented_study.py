"""The study of docs/extending.md, from its own code blocks."""

import contextlib
from dataclasses import replace
from datetime import date

import numpy as np
import polars as pl
import pytest
from sklearn.linear_model import Ridge

from ml4t_assets import Study
from tests.docs.pages import Reader
from tests.markets import random_prices

PRICES = random_prices()
NOISE = np.random.default_rng(3).normal(size=len(PRICES))
KEYS = PRICES.select("timestamp", "symbol")
# The vendor starts inside the last fold, and leaves one name out.
SCORES = KEYS.with_columns(score=NOISE).filter(
    pl.col("timestamp") >= date(2016, 2, 15), pl.col("symbol") != "S005"
)
QUARTERLY = KEYS.with_columns(earnings=NOISE).gather_every(63)
LEFT = date(2016, 1, 15)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("extending")
    PRICES.write_csv(folder / "prices.csv")
    SCORES.write_csv(folder / "scores.csv")
    QUARTERLY.write_csv(folder / "fundamentals.csv")
    members = KEYS.select(pl.col("symbol").unique(), start=date(2010, 1, 1))
    members.with_columns(end=pl.when(symbol="S001").then(LEFT)).write_csv(folder / "members.csv")
    return folder


@pytest.fixture(scope="module")
def session(folder):
    with contextlib.chdir(folder):
        printed = Reader().follow("docs/extending.md").printed
    return {"study": Study.load(folder / "mine.yaml", workspace=folder / "storage"), "printed": printed}


def predictions(session, config):
    return session["study"].sql(
        "SELECT timestamp, symbol, fold, prediction FROM predictions JOIN prediction_sets USING (prediction_hash) "
        f"WHERE config = '{config}' AND split = 'validation' ORDER BY timestamp, symbol"
    )


def test_every_model_is_published_and_one_is_selected(session):
    sets = session["study"].sql("SELECT config, checkpoint, ic_daily_mean FROM prediction_sets WHERE current")
    assert set(sets["config"]) == {"ols", "my_ridge", "my_mlp", "my_gru", "vendor", "blend"}
    assert sets["ic_daily_mean"].is_not_null().all() and "halfway" in session["printed"]["run"]
    assert set(sets.filter(config="my_mlp")["checkpoint"]) == {1, 2}


def test_a_name_is_scored_only_while_it_is_a_member(session):
    assert predictions(session, "ols").filter(symbol="S001")["timestamp"].max() == LEFT


def test_a_date_feature_ranks_only_members(session):
    dataset = session["study"].fitted().data.validation.dataset
    assert np.isfinite(dict(dataset.features())["stretch_rank"][-1]).tolist() == dataset.eligible[-1].tolist()


def test_an_estimator_forecasts_as_it_does_outside(session):
    research = session["study"].fitted()
    data = research.training("fwd_ret_5d", research.study.configs[1]).forecasts[0].data()
    train, test = (rows.features[rows.at].astype(np.float64) for rows in (data.train, data.test))
    train, test = (np.where(np.isnan(each), np.nanmedian(train, axis=0), each) for each in (train, test))
    train, test = ((each - train.mean(axis=0)) / train.std(axis=0, ddof=1) for each in (train, test))
    expected = Ridge(alpha=100).fit(train, data.labels.value).predict(test)
    np.testing.assert_allclose(
        predictions(session, "my_ridge").filter(fold=0)["prediction"], expected, atol=1e-6
    )


def test_a_feature_file_is_joined_as_of_the_bar_after_its_row(session):
    dataset = session["study"].fitted().data.validation.dataset
    joined = KEYS.join_asof(
        QUARTERLY, on="timestamp", by="symbol", allow_exact_matches=False, check_sortedness=False
    )
    expected = joined["earnings"].to_numpy().reshape(12, -1).T[: len(dataset.market.dates)]
    np.testing.assert_array_equal(dict(dataset.features())["earnings"], expected)


def test_scores_pass_through_and_the_ensemble_is_the_mean_of_z_scores(session):
    vendor, keys = predictions(session, "vendor"), ["timestamp", "symbol"]
    owed = SCORES.join(predictions(session, "ols"), on=keys, how="semi").sort(keys)
    assert vendor["prediction"].to_list() == owed["score"].cast(pl.Float32).to_list()
    z = ((pl.col("prediction") - pl.mean("prediction")) / pl.std("prediction")).over("timestamp")
    members = [
        predictions(session, name).join(vendor, on=keys, how="semi").sort(keys).select(z).to_series()
        for name in ("my_ridge", "my_gru", "vendor")
    ]
    np.testing.assert_allclose(predictions(session, "blend")["prediction"], sum(members) / 3, atol=1e-5)


def test_the_ensemble_and_all_its_members_reach_the_holdout(session, folder):
    resolved = session["study"].fitted()
    blend = resolved.training("fwd_ret_5d", resolved.study.configs[-1]).sets[0]
    chosen = replace(resolved.chosen, predictions=blend)
    holdout = resolved.assets["holdout_predictions"]
    inputs = {name: resolved.artifact(key) for name, key in holdout.inputs.items()}
    vars(inputs["selection"])["chosen"] = chosen
    forecasts = holdout.make(resolved.context, **inputs, **holdout.settings).values()
    assert forecasts.shape == (10 * resolved.plan.holdout_bars,) and forecasts.std() > 0.3


@pytest.mark.parametrize(
    ("old", "new", "stale"),
    [
        ("@estimator", "# A comment.\n@estimator", set()),
        ("nn.ReLU()", "nn.GELU()", {"my_mlp"}),
        ("[:, -1]", ".mean(1)", {"my_gru", "blend"}),
        ("rolling_mean(10)", "rolling_mean(11)", {"ols", "my_ridge", "my_mlp", "my_gru", "blend"}),
    ],
)
def test_an_edit_makes_stale_only_what_uses_it(session, folder, old, new, stale):
    files = ["my_features.py", "my_models.py", "my_rules.py"]
    for name in files:
        (folder / f"edited_{name}").write_text((folder / name).read_text().replace(old, new))
    edited = {"plugins": [f"edited_{name}" for name in files]}
    study = Study.load(folder / "mine.yaml", workspace=folder / "storage", overrides=edited)
    assert set(study.plan().filter(~pl.col("cached"))["config"]) == stale


def test_it_passes_the_audit(session):
    printed = session["printed"]["audit"]
    assert "4 columns of your own" in printed and "ols, my_ridge, my_mlp, my_gru" in printed
    assert "No look-ahead found." in printed
