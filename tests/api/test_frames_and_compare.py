import json
import shutil

import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

from ml4t_assets import Study, collect_garbage, compare
from ml4t_assets.cli import app
from ml4t_assets.errors import InputError
from tests.markets import random_prices
from tests.studies import SMALL, small_study, write_study


@pytest.fixture(scope="module")
def ran(tmp_path_factory):
    study = small_study(tmp_path_factory.mktemp("frames"), caveats="<b>bold</b>")
    return study, study.run()


@pytest.fixture
def folder(ran, tmp_path):
    return shutil.copytree(ran[0].workspace.parent, tmp_path / "copy")


def load(folder, file="study.yaml", **overrides):
    return Study.load(folder / file, workspace=folder / "storage", overrides=overrides)


def command(folder, *arguments):
    done = CliRunner().invoke(app, [*map(str, arguments), "--workspace", str(folder / "storage")])
    assert done.exit_code == 0, done.output
    return done.stdout


@pytest.mark.parametrize("split", ["validation", "holdout"])
def test_the_trades_rebuild_the_nav_and_the_positions(ran, split):
    study, closes = ran[0], random_prices().select("timestamp", "symbol", "close")
    nav, trades, positions = study.nav(split=split), study.trades(split=split), study.positions(split=split)
    day = nav["timestamp"][-1]
    held = trades.group_by("symbol").agg(pl.sum("shares")).join(closes.filter(timestamp=day), on="symbol")
    values = held.select("symbol", value=pl.col("shares") * pl.col("close")).filter(pl.col("value") > 1)
    worth = 1e6 - trades["value"].sum() - trades["cost"].sum() + values["value"].sum()
    assert worth / 1e6 == pytest.approx(nav["nav"][-1])
    expected = dict(values.select("symbol", pl.col("value") / worth).rows())
    assert dict(positions.filter(timestamp=day).select("symbol", "weight").rows()) == pytest.approx(expected)


def test_features_and_forecasts_are_the_studys_own(ran):
    study, result = ran
    returns = random_prices().with_columns(expected=pl.col("close").pct_change().over("symbol"))
    for split, rows in (("validation", 12 * 340), ("holdout", 12 * 60)):
        both = study.features("ret_1", split=split).join(returns, on=["timestamp", "symbol"])
        assert len(both) == rows
        np.testing.assert_allclose(both["ret_1"], both["expected"], atol=1e-6)
    forecasts = study.predictions()
    assert forecasts.equals(study.predictions(result.strategy["model"]))
    first = forecasts.filter(timestamp=forecasts["timestamp"][0]).top_k(3, by="prediction")["symbol"]
    assert set(first) == set(study.trades().head(3)["symbol"])
    assert study.nav(result.selected[:8]).equals(study.nav())


@pytest.mark.parametrize(
    ("ask", "words"),
    [
        (lambda study: study.features(["ret_one"]), "no feature 'ret_one'"),
        (lambda study: study.predictions("tres"), "Did you mean 'trees'"),
        (lambda study: study.nav("' OR 1=1 --"), "No backtest has a hash"),
        (lambda study: study.nav(split="test"), "'validation' or 'holdout'"),
        (lambda study: load(study.workspace.parent, seed=1, labels="fwd_ret_2d").nav(), "has not been run"),
    ],
)
def test_a_frame_that_cannot_be_had_says_why(ran, ask, words):
    with pytest.raises(InputError, match=words):
        ask(ran[0])


def test_a_notebook_shows_tables_and_no_markup_of_the_users(ran):
    study, result = ran
    assert "&lt;b&gt;bold" in study._repr_html_() and "<b>" not in study._repr_html_()
    assert result.strategy["model"] in result._repr_html_()
    assert "fits to run" in study.plan_summary()._repr_html_()


def test_two_backtests_are_compared_on_their_returns(ran):
    study, result = ran
    free = study.sql("SELECT backtest_hash FROM backtests WHERE stage = 'costs' AND trading_cost = 0").item(
        0, 0
    )
    found = compare(free[:10], result.selected, workspace=study.workspace)
    a, b = (study.nav(each)["net_return"].drop_nulls() for each in (free, result.selected))
    assert found.difference == pytest.approx(np.sqrt(252) * (a.mean() / a.std() - b.mean() / b.std()))
    assert 0 < found.low < found.difference < found.high
    assert found.changed == {"cost_bps": [0, 10]}
    assert "A is better" in command(study.workspace.parent, "compare", free, result.selected)


def test_two_versions_of_a_study_are_compared_without_the_holdout(folder):
    text = (folder / "study.yaml").read_text()
    (folder / "wider.yaml").write_text(text.replace("top_k:\n  - 3", "top_k:\n  - 5"))
    found = json.loads(command(folder, "compare", folder / "study.yaml", folder / "wider.yaml", "--json"))
    assert found["changed"] == {"backtest.top_k": [[3], [5]]}
    assert found["low"] < found["difference"] < found["high"]
    assert len(load(folder).fitted().data.trial_record.holdout_attempts()) == 1


def test_neither_an_experiment_nor_a_namesake_costs_a_study_its_results(folder):
    report = (folder / "storage" / "reports" / "small.html").read_bytes()
    write_study(folder / "other", random_prices(seed=7), models=["ols"])
    namesake = load(folder, "other/study.yaml").run()
    assert namesake.report.name == "small.2.html"
    assert (folder / "storage" / "reports" / "small.html").read_bytes() == report
    for leaves in (4, 5):
        load(folder, models=[SMALL["models"][1] | {"leaves": leaves}]).run(until="predictions")
    assert collect_garbage(delete=True, workspace=folder / "storage").unused
    for file in ("study.yaml", "other/study.yaml"):
        assert load(folder, file).run().fits_run == 0
    (folder / "other").rename(folder / "moved")
    assert load(folder, "moved/study.yaml").run().report.name == "small.2.html"
