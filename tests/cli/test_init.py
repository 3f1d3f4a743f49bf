import json
from datetime import date

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ml4t_assets import Study
from ml4t_assets.study.template import _inline
from ml4t_assets.study.yaml_text import parse_yaml
from tests.in_process import invoke
from tests.markets import random_prices


def every(interval, n_dates, n_symbols=6):
    days = pl.date_range(date(1990, 1, 5), date(2060, 1, 1), interval, eager=True).head(n_dates)
    return random_prices(n_symbols, n_dates).with_columns(timestamp=np.tile(days.to_numpy(), n_symbols))


def initialised(folder, prices, *options):
    prices.write_parquet(folder / "prices.parquet")
    done = invoke("init", folder / "prices.parquet", "--out", folder / "study.yaml", *options)
    assert done.status == 0, done.err
    return Study.load(folder / "study.yaml", workspace=folder / "storage")


@pytest.mark.parametrize(
    ("prices", "labels"),
    [
        (random_prices(8, 3000, ragged=True), ["fwd_ret_5d", "fwd_ret_21d"]),
        (random_prices(8, 300), ["fwd_ret_5d"]),
        (random_prices(3, 70), ["fwd_ret_1d"]),
        (random_prices(8, 20), ["fwd_ret_1d"]),
        (every("1d", 500), ["fwd_ret_7d"]),
        (every("1w", 400), ["fwd_ret_1d", "fwd_ret_4d"]),
        (every("1mo", 120), ["fwd_ret_1d"]),
        (every("1q", 30), ["fwd_ret_1d"]),
    ],
    ids=["long", "short", "three names", "a month", "every day", "weekly", "monthly", "quarterly"],
)
def test_the_study_fits_the_file(tmp_path, prices, labels):
    study = initialised(tmp_path, prices)
    plan, spec = study.plan(), study.definition.spec
    assert spec.labels == labels and plan["eligible_rows"].min() > 0
    assert plan["validation_end"].max() < spec.holdout.start.isoformat()
    assert 1 <= spec.backtest.portfolios[0].k <= prices["symbol"].n_unique() // 2


def test_a_study_of_few_closes_runs_to_a_selection(tmp_path):
    study = initialised(tmp_path, every("1mo", 100, 4).select("timestamp", "symbol", "close"))
    assert not {"liquidity", "bar_shape", "price_volume"} & set(study.definition.spec.features)
    assert study.run().selected


@pytest.mark.parametrize(
    ("interval", "bars", "feature", "refit"), [("1w", 400, "skip_52", 52), ("1mo", 120, "skip_12", 12)]
)
def test_windows_lag_and_refits_are_in_the_files_own_time(tmp_path, interval, bars, feature, refit):
    study = initialised(tmp_path, every(interval, bars))
    assert study.definition.spec.execution.lag == 0 and study.definition.spec.folds.validation <= refit
    assert feature in invoke("plan", tmp_path / "study.yaml", "--json").json()["features"]


def test_groups_a_benchmark_and_members_without_prices(tmp_path):
    random_prices(1, 300, seed=1).write_csv(tmp_path / "index.csv")
    (tmp_path / "sectors.csv").write_text("symbol,sector\nS000,a\nS001,b\n")
    (tmp_path / "members.csv").write_text(
        "symbol,start,end\n" + "".join(f"{name},2010-01-01,\n" for name in ("s000", "S001", "S002", "GONE"))
    )
    options = ["--groups", tmp_path / "sectors.csv", "--benchmark", tmp_path / "index.csv"]
    study = initialised(tmp_path, random_prices(6, 300), *options, "--members", tmp_path / "members.csv")
    assert (study.definition.spec.groups.file, study.definition.spec.benchmark.file) == (
        "sectors.csv",
        "index.csv",
    )
    assert set(study.plan()["eligible_entities"]) == {3}
    assert (
        "Members that match no price (1): GONE."
        in invoke("plan", tmp_path / "study.yaml", "--json").json()["findings"]
    )
    (tmp_path / "members.csv").write_text("symbol,start,end\nGONE,2010-01-01,\n")
    assert "members.csv names none of the prices' symbols" in invoke("plan", tmp_path / "study.yaml").err


def test_new_days_move_no_fold(tmp_path):
    prices = random_prices(6, 900)
    study = initialised(tmp_path, prices.filter(pl.col("timestamp") < date(2017, 3, 1)))
    before = study.plan()
    prices.write_parquet(tmp_path / "prices.parquet")
    assert study.plan().equals(before)


def test_options_are_carried_over_and_paths_survive_a_move(tmp_path, monkeypatch):
    (tmp_path / "a").mkdir()
    monkeypatch.chdir(tmp_path / "a")
    prices = random_prices(5, 200).select(pl.col("timestamp").dt.strftime("%d/%m/%Y"), "symbol", px="close")
    prices.write_csv("my #1 {prices}.csv")
    pl.DataFrame({"symbol": ["S000", "S001", "S002"], "start": date(2010, 1, 1), "end": None}).write_csv(
        "m.csv"
    )
    options = ["--columns", "close=px", "--date-format", "%d/%m/%Y", "--members", "m.csv"]
    assert invoke("init", "my #1 {prices}.csv", "--out", "studies/first.yaml", *options).status == 0
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a").rename(tmp_path / "b")
    study = Study.load("b/studies/first.yaml")
    spec = study.definition.spec
    assert (spec.name, spec.prices.columns, spec.prices.date_format) == ("first", {"close": "px"}, "%d/%m/%Y")
    assert set(study.plan()["eligible_entities"]) == {3}
    schema = (tmp_path / "b/studies/first.yaml").read_text().splitlines()[0].partition("$schema=")[2]
    assert json.loads((tmp_path / "b/studies" / schema).read_text()) == invoke("schema").json()


def test_nothing_is_overwritten_unasked(tmp_path):
    (tmp_path / "study.yaml").write_text("mine")
    random_prices(4, 100).write_parquet(tmp_path / "p.parquet")
    for out, hint in (("study.yaml", "--force"), ("p.parquet", ".yaml")):
        done = invoke("init", tmp_path / "p.parquet", "--out", tmp_path / out)
        assert done.status == 2 and hint in done.err
    assert (tmp_path / "study.yaml").read_text() == "mine"
    assert initialised(tmp_path, random_prices(4, 100), "--force").definition.name == "prices"


@pytest.mark.parametrize(
    ("prices", "cause"), [(random_prices(2, 300), "3 or more"), (random_prices(5, 4), "Too little history")]
)
def test_a_file_that_no_study_fits_is_refused_with_the_cause(tmp_path, prices, cause):
    prices.write_csv(tmp_path / "p.csv")
    done = invoke("init", tmp_path / "p.csv", "--out", tmp_path / "new" / "study.yaml")
    assert done.status == 2 and cause in done.err and not (tmp_path / "new").exists()


@given(
    st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0"))
    | st.sampled_from(["null", "1e5", "a: b"])
)
def test_any_text_stays_text_in_the_study(text):
    assert parse_yaml(f"a: {_inline(text)}\nb: {_inline({'c': text})}", "study") == {
        "a": text,
        "b": {"c": text},
    }
