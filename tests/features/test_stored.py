"""Features in a workspace: what adding, editing or reordering them redoes, and a feature traded as it is."""

import numpy as np
import polars as pl
import pytest

from ml4t_assets.errors import InputError
from ml4t_assets.features.feature_set import FeatureSet
from ml4t_assets.stages.forecast.fits import fits_behind
from tests.features.computing import earnings_table, group_table
from tests.markets import random_market
from tests.studies import small_study

MARKET = random_market()
CALM = {"name": "calm", "formula": "-Std($change, 20)"}
CHEAP = {"name": "cheap", "formula": "Neutralise($earnings / $raw_close, sector)"}
FEATURES = ["reversal", "oscillators", {"file": "earnings.parquet"}, CALM, CHEAP]
MODELS = [
    {"name": "all", "preset": "ols"},
    {"name": "short", "preset": "ols", "features": ["ret_?", "calm"]},
    {"signal": "cheap"},
]


def study_in(folder, groups=None, earnings=None, **changes):
    (group_table(MARKET) if groups is None else groups).write_parquet(folder / "groups.parquet")
    (earnings_table(MARKET) if earnings is None else earnings).write_parquet(folder / "earnings.parquet")
    return small_study(
        folder, **{"groups": "groups.parquet", "features": FEATURES, "models": MODELS} | changes
    )


def hashes(study):
    return {run.config.name: run.hash for run in study.fitted().trainings()}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored")
    resolved = study_in(folder).fitted()
    resolved.store_data()
    resolved.artifact("features").make()
    return folder


@pytest.fixture
def computed(monkeypatch):
    """The names of the features that have been computed."""
    names, compute = [], FeatureSet.compute

    def counting(*arguments):
        for name, matrix in compute(*arguments):
            names.append(name)
            yield name, matrix

    monkeypatch.setattr(FeatureSet, "compute", counting)
    return names


OTHER_GROUPS = group_table(MARKET).with_columns(sector="region")
OTHER_EARNINGS = earnings_table(MARKET).with_columns(earnings=pl.col("earnings") ** 2)
BEFORE_CALM = FEATURES[:3]


@pytest.mark.parametrize(
    ("changes", "redone", "refitted"),
    [
        ({"features": FEATURES[::-1]}, set(), set()),
        ({"features": [*BEFORE_CALM, CHEAP, CALM | {"formula": "- Std(change, 20.0)"}]}, set(), set()),
        ({"features": [*FEATURES, {"name": "gap", "formula": "$open / $close"}]}, {"gap"}, {"all"}),
        ({"features": [*FEATURES, "market"]}, {"market_vol_21", "market_ret_126"}, {"all"}),
        (
            {"features": [*BEFORE_CALM, CHEAP, CALM | {"formula": "-Std($change, 30)"}]},
            {"calm"},
            {"all", "short"},
        ),
        ({"groups": OTHER_GROUPS}, {"cheap"}, {"all", "cheap"}),
        ({"earnings": OTHER_EARNINGS}, {"earnings", "cheap"}, {"all", "cheap"}),
    ],
)
def test_a_change_computes_and_refits_only_what_it_touches(folder, computed, changes, redone, refitted):
    before, study = hashes(study_in(folder)), study_in(folder, **changes)
    resolved = study.fitted()
    resolved.store_data()
    computed.clear()
    features = resolved.artifact("features")
    features.make()
    assert sorted(computed) == sorted(redone)
    assert {name for name, each in hashes(study).items() if each != before[name]} == refitted
    # The blocks together hold what computing everything afresh gives.
    fresh = dict(features.snapshot.dataset.columns(features.names, features.grid))
    np.testing.assert_array_equal(features.values(features.names).T, [fresh[name] for name in features.names])


def test_a_model_on_other_bars_computes_only_the_blocks_that_it_reads(tmp_path, computed):
    resolved = study_in(tmp_path, sample="week_end", models=[MODELS[1] | {"features": ["calm"]}]).fitted()
    resolved.store_data()
    [run] = resolved.trainings()
    computed.clear()
    data = next(fits_behind(run.forecasts)).data()
    assert computed == ["calm"]
    bars = run.keys.panel.grid.step_bars[data.train.step[-1]]
    returns = np.diff(MARKET.close[bars - 20 : bars + 1, -1]) / MARKET.close[bars - 20 : bars, -1]
    assert data.train.features[-1, 0] == pytest.approx(-returns.std(ddof=1))


def test_a_feature_is_traded_as_it_is_on_the_rows_that_have_it(tmp_path):
    study = study_in(tmp_path, models=[{"signal": "cheap"}, {"name": "mix", "ensemble": ["cheap"]}])
    study.run()
    forecasts = study.sql(
        "select timestamp, symbol, prediction from predictions join prediction_sets using (prediction_hash) "
        "where config = 'cheap' order by 1, 2"
    )
    # S002 has no sector.
    assert "S002" not in forecasts["symbol"] and forecasts["timestamp"].max() == MARKET.dates[-1].item()
    earnings = earnings_table(MARKET).filter(pl.col("timestamp") == pl.col("timestamp").max())["earnings"]
    last = (
        group_table(MARKET)
        .unique("symbol", keep="last")
        .sort("symbol")
        .with_columns(x=earnings / MARKET.close[-1])
    )
    expected = last.drop_nulls().select(pl.col("x") - pl.col("x").mean().over("sector"))["x"]
    np.testing.assert_allclose(forecasts["prediction"][-11:], expected, rtol=1e-5)


def test_a_signal_that_is_no_feature_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"no feature 'chaep'\. Did you mean 'cheap'"):
        study_in(tmp_path, models=[{"signal": "chaep"}]).plan()
    assert not (tmp_path / "storage").exists()
