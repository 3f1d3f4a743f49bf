"""A constructed straddle study, from its files to its report."""

import json
from datetime import date

import numpy as np
import polars as pl
import pytest
import yaml

from ml4t_assets import Study
from ml4t_assets.backtest.measures import trading_notes
from ml4t_assets.engine import code_version
from ml4t_assets.errors import InputError
from tests.options.markets import quoted_market
from tests.studies import small_study

# The first six stocks' options are fair, and the last six are priced at 1.6 times their volatility.
MARKUPS = [0] * 6 + [0.6] * 6
HOLDOUT = date(2021, 11, 1)
STUDY = {
    "name": "straddles",
    "data_class": "CONSTRUCTED",
    "prices": "prices.parquet",
    "options": {"file": "chains.parquet", "days": [7, 14], "liquid": 1, "stochastic_vol": None}
    | {"spread_sweep": [0, 1], "spread_sweep_top_k": 4},
    "features": [],
    "folds": {"count": 2, "train": 150, "validation": 40},
    "holdout": {"start": HOLDOUT},
    "models": [{"preset": "ols", "features": ["iv", "rv_21d"]}],
    "backtest": {"top_k": [3]},
    "causal": {"treatment": "vrp_21d", "confounders": ["rv_21d"], "placebos": 0},
}


@pytest.fixture(scope="module")
def tables():
    return quoted_market(MARKUPS, n_dates=270, seed=6)


def study_in(folder, prices, chains, *overrides):
    prices.write_parquet(folder / "prices.parquet")
    chains.write_parquet(folder / "chains.parquet")
    (folder / "study.yaml").write_text(yaml.safe_dump(STUDY))
    return Study.load(folder / "study.yaml", workspace=folder / "storage", overrides=overrides)


@pytest.fixture(scope="module")
def ran(tables, tmp_path_factory):
    study = study_in(tmp_path_factory.mktemp("straddles"), *tables)
    return study, study.run()


def test_the_planted_premium_is_found_and_holds_up(ran):
    study, result = ran
    rows = study.sql("select * from backtests where stage = 'baseline'")
    assert set(rows["split"]) == {"validation", "holdout"}
    assert set(rows["data_class"]) == {"CONSTRUCTED"}
    assert set(rows["strategy"]) == {"sell straddles on the top 3, equal weights"}
    benchmarks = dict(study.sql("select split, total_return from benchmarks").rows())
    assert all(gain > benchmarks[split] > 0 for split, gain in rows.select("split", "total_return").rows())
    weights = study.sql(f"select symbol, weight from weights where backtest_hash = '{result.selected}'")
    assert (weights["symbol"] >= "S06").mean() > 0.85
    assert weights["weight"].to_list() == pytest.approx([-0.2 / 3] * len(weights))
    assert study.sql("select min(ic_daily_mean) from prediction_sets").item() > 0.1
    assert study.sql("select effect from causal_results").item() > 0


def test_the_spread_sweep_brackets_the_selected_strategy(ran):
    results = ran[0].fitted()
    curves, net = (
        results.artifact("cost_backtests").read().facts["curves"],
        results.chosen.row["total_return"],
    )
    assert list(curves) == ["spread_paid", "spread_paid_all", "spread_paid_liquid"]
    at_mid, at_bid = curves["spread_paid"]
    assert at_mid["total_return"] > at_bid["total_return"] == net
    assert (1 + results.chosen.nav()["gross_return"]).product() - 1 > at_mid["total_return"]
    assert json.loads(curves["spread_paid_all"][0]["spec"])["top_k"] == 4


def test_training_is_purged_by_each_labels_own_expiry(ran):
    for start, trained_until in (
        ran[0].sql("select val_start, train_end from folds where split = 'validation'").rows()
    ):
        # Validation starts on a Monday, and the last decision whose contracts expire before it is a week older
        # than that Friday. A fixed buffer of 1 + 10 bars would have stopped earlier.
        assert (start.weekday(), (start - trained_until).days) == (0, 10)


def test_the_report_states_the_assumptions(ran):
    text = ran[1].report.read_text(encoding="utf-8")
    assert all(
        words in text for words in ("7 to 14 days", "one strike", "marked at their mids", "0.65 a contract")
    )
    assert "Sell straddles on every eligible name" in text
    assert "information ratio" not in text
    assert "on the top 4 of liquid names" in text


def test_the_report_says_that_straddles_are_dropped_and_bought_back(ran):
    words = ran[0].fitted().chosen.setup.instrument.count_words()
    assert list(trading_notes({"stale_exits": 2, "untraded": 3, "conflicts": {}}, words)) == [
        "Straddles bought back, after a split or for want of a price: 2.",
        "Orders dropped, because the straddle could not be sold at the fill: 3.",
    ]


def test_todays_weights_are_those_that_the_holdout_traded(ran):
    day = date(2021, 11, 19)
    traded = ran[0].sql(
        "select symbol, weight from weights join backtests using (backtest_hash) "
        f"where split = 'holdout' and timestamp = '{day}'"
    )
    assert ran[0].score(as_of=day).weights == pytest.approx(dict(traded.rows()))
    assert len(traded) == 3


def names(study):
    results = study.fitted()
    return next(results.trainings()).hash, results.selection.hash, results.plan.holdout.hashes["options"]


def test_only_what_can_change_a_result_is_in_its_hash(ran, tables, tmp_path):
    prices, chains = tables
    fit, selection, holdout = names(ran[0])

    def dearer(when):
        return chains.with_columns(pl.col("ask") * pl.when(when).then(1.01).otherwise(1))

    later = dearer(pl.col("timestamp") >= HOLDOUT).with_columns(
        iv=pl.when(pl.col("timestamp") >= HOLDOUT).then(0.3)
    )
    changed = names(study_in(tmp_path, prices, later.reverse()))
    assert changed[:2] == (fit, selection)
    assert changed[2] != holdout
    assert names(study_in(tmp_path, prices, dearer(pl.col("timestamp") == date(2021, 10, 29))))[0] != fit
    assert names(study_in(tmp_path, *tables, "options.days=[7, 13]"))[0] != fit
    on_other_terms = names(study_in(tmp_path, *tables, "options.spread_paid=0.5"))
    assert on_other_terms[0] == fit
    assert on_other_terms[1] != selection


@pytest.mark.parametrize(("module", "refits"), [("dataset", True), ("ledger", False)])
def test_editing_option_code_leaves_a_study_of_shares_alone(ran, module, refits, tmp_path, monkeypatch):
    shares, read = small_study(tmp_path), code_version._read
    before = shares.fitted().selection.hash, *names(ran[0])
    monkeypatch.setattr(
        code_version,
        "_read",
        lambda name: (read(name)[0] + "!" * name.endswith(f"straddles.{module}"), read(name)[1]),
    )
    code_version.code_version.cache_clear()
    try:
        after = shares.fitted().selection.hash, *names(ran[0])
    finally:
        code_version.code_version.cache_clear()
    assert np.not_equal(before, after).tolist() == [False, refits, True, False]


@pytest.mark.parametrize(
    ("override", "words"),
    [
        ("options.dayz=3", "Did you mean 'days'"),
        ("options.days=[35, 25]", "lower end first"),
        ("execution.fill=open", "sold at the close"),
        ("backtest.long_short=true", "does not apply"),
        ("backtest.overlays=[stop_loss]", "does not apply"),
        ("labels=[ret_to_exp]", "Straddles also have ret_to_expiry"),
        ("options=null", "Name the chains under `options`"),
    ],
)
def test_a_setting_that_cannot_be_meant_is_refused(override, words):
    with pytest.raises(InputError, match=words):
        Study.load("sp500_options", overrides=[override])
