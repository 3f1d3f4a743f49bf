"""Portfolio rules, benchmarks and selection in whole studies, checked through the registry."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from pytest import approx

from ml4t_assets.errors import InputError
from tests.markets import random_prices
from tests.studies import small_study

RULES = """
from ml4t_assets import portfolio

@portfolio
def best(scores, k=1):
    return dict.fromkeys(sorted(scores, key=scores.get)[-k:], {size} / k)
"""
PORTFOLIOS = [
    {"rule": "top_k", "k": 3, "hold_until": 6},
    {"rule": "top_k", "k": 3, "swap": 1, "rebalance": 1},
    {"rule": "top_k", "k": 3, "tranches": 5, "neutral": "beta"},
    {"rule": "best", "k": 2},
    {"rule": "optimiser"},
]
VALIDATION = "FROM backtests WHERE current AND split = 'validation' AND stage <> 'costs'"


@pytest.fixture(scope="module")
def prices():
    return random_prices()


@pytest.fixture(scope="module")
def index(prices):
    return (
        prices.group_by("timestamp")
        .agg(pl.col("close").mean())
        .sort("timestamp")
        .with_columns(symbol=pl.lit("IX"))
    )


@pytest.fixture(scope="module")
def study(tmp_path_factory, prices, index):
    folder = tmp_path_factory.mktemp("books")
    index.write_csv(folder / "index.csv")
    (folder / "rules.py").write_text(RULES.format(size=1))
    backtest = {
        "portfolios": PORTFOLIOS,
        "optimiser_presets": 1,
        "cost_sweep_bps": [0, 10],
        "capacity": [1e6],
    }
    labels = ["fwd_ret_5d", "fwd_ret_10d"]
    study = small_study(
        folder, prices, labels=labels, benchmark="index.csv", plugins=["rules.py"], backtest=backtest
    )
    study.run()
    return study


def selected(study):
    return study.sql("FROM backtests SEMI JOIN (FROM selections WHERE current) USING (backtest_hash)").row(
        0, named=True
    )


def test_each_rule_is_a_candidate_and_the_optimiser_trades_the_best_model_once(study):
    rows = study.sql(
        f"SELECT stage, count(*), count(DISTINCT strategy) {VALIDATION} GROUP BY ALL ORDER BY ALL"
    )
    assert rows.rows() == [("baseline", 2 * 3 * 4, 4), ("optimised", 1, 1)]


def test_every_backtest_is_measured_against_the_index(study, index):
    market = index.select("timestamp", market=pl.col("close").pct_change())
    nav = study.sql("FROM nav WHERE net_return IS NOT NULL").join(market, on="timestamp")
    active = pl.col("net_return") - pl.col("market")
    own = nav.group_by("backtest_hash").agg(ratio=active.mean() / active.std(), error=active.std())
    rows = study.sql("FROM backtests").join(own, on="backtest_hash")
    np.testing.assert_allclose(rows["information_ratio"], rows["ratio"] * 252**0.5)
    np.testing.assert_allclose(rows["tracking_error"], rows["error"] * 252**0.5)
    benchmarks = study.sql("FROM benchmarks").join(own, on="backtest_hash")
    assert (set(benchmarks["strategy"]), benchmarks["error"].to_list()) == ({"IX"}, approx([0, 0], abs=1e-12))


def test_the_gross_sharpe_ratio_is_that_of_the_same_orders_at_no_cost(study):
    free = study.sql("SELECT sharpe FROM backtests WHERE stage = 'costs' AND spec->>'cost_bps' = '0.0'")
    assert selected(study)["gross_sharpe"] == approx(free.item())


def test_at_the_break_even_cost_the_same_orders_compound_to_the_benchmark(tmp_path, prices):
    ahead = pl.col("close").shift(-6).over("symbol") / pl.col("close")
    noise = np.random.default_rng(0).normal(0, 0.1, len(prices))
    prices.select("timestamp", "symbol", score=ahead.fill_null(1) + noise).write_parquet(
        tmp_path / "scores.parquet"
    )
    backtest = {"portfolios": PORTFOLIOS[0], "cost_sweep_bps": [0], "capacity": []}
    given = {"models": [{"name": "outside", "scores": "scores.parquet"}], "holdout": None}
    given |= {"trusted": ["outside"]}
    level = small_study(tmp_path, prices, backtest=backtest, **given).run().break_even_bps
    study = small_study(
        tmp_path, prices, backtest=backtest | {"cost_bps": level, "cost_sweep_bps": [level]}, **given
    )
    assert study.run().break_even_bps == level > 10
    equal_weights = study.sql("SELECT total_return FROM benchmarks WHERE current").item()
    own = study.sql("SELECT total_return, active_return FROM backtests WHERE current")
    assert own.rows() == [approx((equal_weights, 0), abs=1e-5)] * 2


def test_positions_are_the_shares_traded_at_each_closes_prices(study, prices):
    for (name,) in study.sql(f"SELECT min(backtest_hash) {VALIDATION} GROUP BY strategy").rows():
        own = f"WHERE backtest_hash = '{name}'"
        bought = study.sql(f"SELECT timestamp, symbol, shares FROM trades {own}")
        days = prices.join(study.sql(f"FROM nav {own}"), on="timestamp").join(
            bought, ["timestamp", "symbol"], "left"
        )
        held = pl.col("shares").fill_null(0).cum_sum().over("symbol")
        expected = days.sort("timestamp", "symbol").select(
            "timestamp", "symbol", weight=held * pl.col("close") / pl.col("nav") / 1e6
        )
        found = study.sql(f"SELECT timestamp, symbol, weight FROM positions {own} ORDER BY ALL")
        assert_frame_equal(found.filter(pl.col("weight") > 1e-9), expected.filter(pl.col("weight") > 1e-9))


def test_editing_a_plugin_runs_its_backtests_again_and_no_others(tmp_path, prices):
    hashes = []
    for size in (1, 0.5):
        (tmp_path / "rules.py").write_text(RULES.format(size=size))
        backtest = {"portfolios": ["best"], "top_k": 3}
        study = small_study(tmp_path, prices, models=["ols"], plugins=["rules.py"], backtest=backtest)
        study.run(until="backtests")
        hashes.append(dict(study.sql(f"SELECT strategy, backtest_hash {VALIDATION}").rows()))
    assert [name for name in hashes[0] if hashes[0][name] != hashes[1][name]] == ["best"]


def test_select_by_chooses_among_the_same_backtests(tmp_path, prices):
    winners, years = {}, (pl.col("timestamp") - prices["timestamp"].min()).dt.total_days() / 365
    prices = prices.select("timestamp", "symbol", pl.col("close") * (0.8 * years).exp())
    for figure in ("information_ratio", "sharpe"):
        backtest = {"top_k": [1, 12], "cost_sweep_bps": [], "capacity": []}
        backtest |= {"select_by": "sharpe"} if figure == "sharpe" else {}
        study = small_study(tmp_path, prices, holdout=None, backtest=backtest)
        study.run()
        winners[figure] = selected(study)["backtest_hash"]
        assert winners[figure] == study.sql(f"SELECT arg_max(backtest_hash, {figure}) {VALIDATION}").item()
    assert len(set(winners.values())) == 2
    assert study.sql("SELECT max(n_trials) FROM selections").item() == 6


def test_a_benchmark_that_misses_most_of_validation_is_refused(tmp_path, prices, index):
    index.tail(80).write_csv(tmp_path / "index.csv")
    with pytest.raises(InputError, match="IX has no return on"):
        small_study(tmp_path, prices, models=["ols"], benchmark="index.csv").run(until="backtests")
