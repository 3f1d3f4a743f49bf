import shutil
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from scipy import stats

from benchmarks.verdicts import materialize
from ml4t_assets.api.compare import compare
from ml4t_assets.engine.artifact import NotMadeError
from ml4t_assets.errors import InputError
from ml4t_assets.evaluation.importance import stability
from ml4t_assets.evaluation.screen import delayed
from ml4t_assets.stages.results.analysis import Analysis
from tests.markets import random_prices
from tests.studies import ml4t_json, small_study


def hash_of(study, config, label="fwd_ret_5d", checkpoint=None):
    sets = study.sql("SELECT * FROM prediction_sets WHERE split = 'validation'").filter(
        config=config, label=label
    )
    return sets.filter(pl.col("checkpoint").eq_missing(checkpoint))["prediction_hash"].item()


def analysis_of(study):
    return study.fitted().get(Analysis, "model_analysis", "fwd_ret_5d")


@pytest.mark.parametrize("other", ["ols", "ols_friday"])
def test_compare_agrees_with_scipy_on_the_shared_rows(finished, other):
    study, _ = finished
    hashes = hash_of(study, "trees", checkpoint=4), hash_of(study, other)
    a, b = (study.sql(f"SELECT * FROM predictions WHERE prediction_hash = '{each}'") for each in hashes)
    days = a.join(b, on=["timestamp", "symbol"]).drop_nulls("actual").partition_by("timestamp")
    ics = np.array(
        [
            [
                stats.spearmanr(day[name], day["actual"]).statistic
                for name in ("prediction", "prediction_right")
            ]
            for day in days
            if day["prediction"].n_unique() > 1
        ]
    )
    found = compare(*hashes, workspace=study.workspace)
    assert [found.mean_a, found.mean_b] == pytest.approx(ics.mean(axis=0))
    assert (found.n_days, found.same_rows) == (len(ics), other == "ols")
    assert found.low < found.difference < found.high
    assert compare(*reversed(hashes), workspace=study.workspace).low == pytest.approx(-found.high)


def test_the_command_takes_prefixes_and_shows_undefined_as_null(finished):
    study, _ = finished
    found = ml4t_json(
        "compare", hash_of(study, "ols")[:8], hash_of(study, "zero"), "--workspace", study.workspace
    )
    assert found["a"] == hash_of(study, "ols")
    assert [found[name] for name in ("mean_a", "mean_b", "difference", "low", "high", "n_days")] == [
        None
    ] * 5 + [0]


def test_compare_refuses_what_cannot_be_compared(finished):
    study, _ = finished
    sets = study.sql("SELECT * FROM prediction_sets")
    holdout = sets.filter(split="holdout").row(0, named=True)
    refusals = {
        "different things": (hash_of(study, "ols"), hash_of(study, "ols", "fwd_ret_1d")),
        "share no labelled row": (hash_of(study, "ols", holdout["label"]), holdout["prediction_hash"]),
        "No prediction set": (hash_of(study, "ols"), "../x"),
    }
    for cause, hashes in refusals.items():
        with pytest.raises(InputError, match=cause):
            compare(*hashes, workspace=study.workspace)


def test_the_analysis_keeps_groups_apart_and_warns_of_a_fit_that_did_not_converge(finished):
    found = analysis_of(finished[0]).found()
    assert [group.rows for group in found.groups] == [150 * 12, 30 * 12]
    assert [each.group for each in found.sets] == [1] * 5 + [2]
    assert {pair.same_rows for pair in found.pairs if "ols_friday" in (pair.a, pair.b)} == {False}
    assert "zero" not in found.leaders
    assert found.leaders[-1] == "ols_friday"
    assert found.unconverged == {"ipca": [0, 1, 2, 3, 4]}


def test_a_set_with_an_ic_on_only_some_dates_is_not_ranked(tmp_path):
    prices = random_prices()
    ahead = pl.col("close").shift(-6).over("symbol") / pl.col("close").shift(-1).over("symbol")
    score = pl.when(pl.col("timestamp").dt.day() < 4).then(ahead).otherwise(1.0).fill_null(1.0)
    prices.select("timestamp", "symbol", score=score).write_parquet(tmp_path / "seldom.parquet")
    models = ["ols", {"name": "seldom", "scores": "seldom.parquet"}]
    study = small_study(tmp_path, prices, models=models, trusted=["seldom"])
    found = materialize(study, "model_analysis").resolved.artifact("model_analysis", "fwd_ret_5d").found()
    assert [(each.ranked, each.ic.ic_daily_mean > 0.9) for each in found.sets] == [
        (True, False),
        (False, True),
    ]
    assert found.leaders == ["ols"]


def test_the_analysis_refuses_an_incomplete_population(finished, tmp_path):
    study = replace(finished[0], workspace=shutil.copytree(finished[0].workspace, tmp_path / "copy"))
    shutil.rmtree(study.workspace / "artifacts" / "predictions" / hash_of(study, "trees", checkpoint=2))
    with pytest.raises(NotMadeError, match="population"):
        analysis_of(study).build(tmp_path)


def test_a_delayed_label_is_the_same_symbols_and_never_crosses_a_gap():
    step, symbol = np.array([0, 0, 1, 2, 2]), np.array([0, 1, 1, 0, 1])
    np.testing.assert_array_equal(delayed(step, symbol, np.arange(5.0), 1), [np.nan, 2, 4, np.nan, np.nan])


def test_stability_is_the_mean_rank_correlation_of_the_folds_that_kept_a_feature():
    folds = np.random.default_rng(0).normal(size=(3, 20)).round(1)
    expected = stats.spearmanr(np.abs(folds), axis=1).statistic[np.triu_indices(3, 1)].mean()
    assert stability(np.vstack([folds, np.zeros(20)])) == pytest.approx(expected)
