"""`ml4t signal`: its figures against pandas and alphalens, what it may see, and what it records."""

import json
import os
from dataclasses import astuple
from datetime import date

import numpy as np
import polars as pl
import pytest

from benchmarks.verdicts import materialize
from ml4t_assets.errors import InputError
from ml4t_assets.stages.data.stored_market import StoredMarket
from ml4t_assets.stages.results.assessment import Assessment
from tests.features.computing import group_table
from tests.in_process import invoke
from tests.markets import random_market, random_prices
from tests.options.markets import quoted_market
from tests.options.test_study import study_in as study_of_straddles
from tests.studies import ml4t, small_study

CALM = "-Std($close / Ref($close, 1), 20)"
PRICES = random_prices(n_symbols=18)
GROUPS = group_table(random_market(n_symbols=18))
HOLDOUT = date(2016, 4, 22)
CLOSE = (
    PRICES.filter(pl.col("timestamp") < HOLDOUT)
    .to_pandas()
    .pivot(index="timestamp", columns="symbol")["close"]
)
FACTOR = -(CLOSE / CLOSE.shift()).rolling(20).std()[-120:]


def study_in(folder, prices=PRICES, **changes):
    folder.mkdir(exist_ok=True)
    GROUPS.write_parquet(folder / "groups.parquet")
    return small_study(folder, prices, **{"groups": "groups.parquet", "models": ["ols"]} | changes)


def forward(bars):
    return (CLOSE.shift(-1 - bars) / CLOSE.shift(-1) - 1)[-120:]


def daily_ic(scores, label):
    return scores.rank(axis=1).corrwith(label.rank(axis=1), axis=1)


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return study_in(tmp_path_factory.mktemp("signal"))


@pytest.fixture(scope="module")
def idea(study):
    return study.signal(CALM)


def test_the_ic_and_its_parts_agree_with_pandas(idea):
    ic = daily_ic(FACTOR, forward(5))
    assert (idea.start, idea.end, idea.ic_n_days) == (FACTOR.index[0].date(), FACTOR.index[-1].date(), 114)
    assert idea.ic_low < idea.ic_daily_mean == pytest.approx(ic.mean()) and idea.ic_daily_mean < idea.ic_high
    by_year = ic.groupby(ic.index.year.astype(str)).mean().to_dict()
    assert {each.name: each.ic for each in idea.ic_by_year} == pytest.approx(by_year)
    by_horizon = {str(bars): daily_ic(FACTOR, forward(bars)).mean() for bars in (1, 5, 21, 63)}
    assert {each.name: each.ic for each in idea.ic_by_horizon} == pytest.approx(by_horizon)
    members = GROUPS.unique("symbol", keep="last").drop_nulls().to_pandas().groupby("sector")["symbol"]
    by_sector = {name: daily_ic(FACTOR[own], forward(5)[own]).mean() for name, own in members}
    assert {each.name: each.ic for each in idea.ic_by_group} == pytest.approx(by_sector)


def test_it_agrees_with_alphalens(idea):
    # alphalens-reloaded 0.5.1: `python benchmarks/peers/tear_sheet.py PRICES 2015-11-06 2016-04-21 --figures`.
    theirs = {
        "ic": [0.012174004302880827, 0.026705049517498594, 0.03856279353846801, 0.018502137697184142],
        "quantile_returns": [
            0.0008166786360761585,
            -0.0034302619123365782,
            0.00017852388261047186,
            -0.0020730376879214613,
            0.0031322721815069,
        ],
        "top_turnover": 0.3944954128440367,
    }
    assert [each.ic for each in idea.ic_by_horizon] == pytest.approx(theirs["ic"], abs=1e-9)
    assert idea.quantile_returns == pytest.approx(theirs["quantile_returns"], abs=1e-9)
    assert idea.top_turnover == pytest.approx(theirs["top_turnover"], abs=1e-9)


def test_the_closest_feature_is_found_with_its_sign(study):
    closest = study.signal("Ref($close, 2) / $close").closest_features
    assert next(iter(closest.items())) == ("ret_2", pytest.approx(-1)) and len(closest) == 5


def test_ties_share_a_quantile(study):
    low, *between, high = study.signal("CSRank($close) > 0.5", quantiles=3).quantile_returns
    dear = CLOSE[-120:].rank(axis=1, pct=True) > 0.5
    assert np.isnan(between).all() and high - low == pytest.approx(
        (forward(5)[dear].mean(axis=1) - forward(5)[~dear].mean(axis=1)).mean()
    )


def test_nothing_in_the_holdout_is_read(idea, tmp_path):
    later = pl.when(pl.col("timestamp") >= HOLDOUT).then(pl.int_range(pl.len()) % 7 / 100 + 1).otherwise(1)
    other = study_in(tmp_path, PRICES.with_columns(pl.col("open", "high", "low", "close") * later))
    assert repr(other.signal(CALM)) == repr(idea)
    assert not {"holdout", "trials"} & {json.loads(line)["event"] for line in journal_of(other)}


def journal_of(study):
    return (study.workspace / "journal.jsonl").read_text().splitlines()


def test_ideas_count_against_the_verdict_and_trade_as_they_were_judged(tmp_path):
    backtest = {"top_k": [], "quantiles": [0.2], "long_short": True}
    features = ["reversal", {"name": "calm", "formula": CALM}]
    study = study_in(
        tmp_path,
        features=features,
        models=["ols", {"signal": "calm"}],
        backtest=backtest,
        holdout={"start": HOLDOUT},
    )

    def assessed():
        return (
            materialize(study, "assessment").resolved.get(Assessment, "assessment").read().facts["evidence"]
        )

    before = assessed()
    counts = [
        study.signal(text).ideas for text in (CALM, "calm", "Std(close/Ref(close,1),20)", "$ret_1", "$ret_2")
    ]
    after, idea = assessed(), study.signal("calm")
    assert counts == [1, 1, 1, 2, 3] and (before["ideas"], after["ideas"]) == (0, 3)
    assert after["edge_deflated"] < before["edge_deflated"]
    traded = study.sql(
        "select sharpe, turnover from backtests join prediction_sets using (prediction_hash) "
        "where config = 'calm' and backtests.split = 'validation'"
    )
    assert traded.row(0) == pytest.approx((idea.sharpe, idea.turnover))


def test_what_it_adds_is_the_ic_of_its_residual_on_the_model(tmp_path):
    study = study_in(tmp_path)
    assert study.signal(CALM).added is None
    materialize(study, "linear/ols")
    added = study.signal(CALM).added
    model = (
        study.sql("select * from predictions")
        .to_pandas()
        .pivot(index="timestamp", columns="symbol")["prediction"]
    )
    ics = []
    for own, theirs, label in zip(
        *(each.rank(axis=1).to_numpy()[:114] for each in (FACTOR, model, forward(5))), strict=True
    ):
        ics.append(np.corrcoef(own - np.polyval(np.polyfit(theirs, own, 1), theirs), label)[0, 1])
    assert added.model == "ols" and added.added_ic == pytest.approx(np.mean(ics))


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("Ref($close, -5) / $close", {}, "look ahead"),
        ("$market_return", {}, "ranks no names"),
        ("Std( / Ref(, 1), 20)", {}, "Use single ones"),
        (CALM, {"group": "sectr"}, "Did you mean 'sector'"),
        (CALM, {"quantiles": 1}, "from 2 to 20"),
        (CALM, {"report": "prices.parquet"}, "ends in .html"),
    ],
)
def test_a_refused_idea_leaves_no_trace(tmp_path, formula, options, message):
    study = study_in(tmp_path)
    with pytest.raises(InputError, match=message):
        study.signal(formula, **options)
    assert not study.workspace.exists()


def test_the_command_takes_a_minus_sign_and_writes_a_page_in_which_text_stays_text(idea, study, tmp_path):
    command = ["signal", study.workspace.parent / "study.yaml", CALM, "--workspace", study.workspace]
    printed = invoke(*command, "--json").json()
    assert {
        key: printed[key]
        for key in ("ic_daily_mean", "ic_low", "ic_high", "quantile_returns", "turnover", "closest_features")
    }.items() <= vars(idea).items()
    shown = invoke(*command[:2], "$close<$open", *command[3:], "--report", tmp_path / "idea.html").out
    assert "Mean daily IC" in shown and "sector" in shown
    page = (tmp_path / "idea.html").read_text(encoding="utf-8")
    assert "$close&lt;$open" in page and "IC by sector" in page


def test_the_command_does_not_load_dagster(study):
    arguments = ["signal", study.workspace.parent / "study.yaml", CALM, "--workspace", study.workspace]
    done = ml4t(*arguments, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    assert done.returncode == 0 and "ml4t_assets.api.signal" in done.stderr and "dagster" not in done.stderr


def test_monthly_bars_have_horizons_and_features_in_months(tmp_path):
    days = PRICES["timestamp"].unique().sort()
    months = (np.datetime64("1985-02") + np.arange(len(days))).astype("datetime64[D]") - 1
    monthly = PRICES.with_columns(pl.col("timestamp").replace(days, pl.Series(months)))
    changes = {"labels": ["fwd_ret_1d"], "features": ["momentum"], "holdout": {"last": 60}}
    idea = small_study(tmp_path, monthly, **changes).signal("Ref($close, 1) / Ref($close, 12)")
    assert [each.name for each in idea.ic_by_horizon] == ["1", "3"]
    assert idea.closest_features["skip_12"] == pytest.approx(1)


def test_an_idea_on_straddles_is_judged_on_their_returns(tmp_path):
    # The last six stocks' options are priced at 1.6 times their volatility.
    prices, chains = quoted_market([0] * 6 + [0.6] * 6, n_dates=270, seed=6)
    idea = study_of_straddles(tmp_path, prices, chains).signal("$iv / $rv_21d")
    assert idea.outcome == "predicts" and idea.strategy.startswith("sell straddles on the top 20%")
    assert idea.closest_features["iv_to_rv"] == pytest.approx(1)


def test_the_stored_market_is_the_one_that_was_settled(tmp_path):
    misprint = pl.when(pl.int_range(pl.len()) == 100).then(1000).otherwise(1)
    data = (
        study_in(tmp_path, PRICES.with_columns(pl.col("open", "high", "low", "close") * misprint))
        .fitted()
        .data
    )
    data.store()
    artifact, settled = StoredMarket(data.context, data.validation), data.validation.market
    artifact.make()
    assert settled.jumps and settled.findings
    np.testing.assert_equal(astuple(artifact.load()), astuple(settled))
