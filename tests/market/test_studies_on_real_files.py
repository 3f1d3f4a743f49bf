"""Whole studies on files with faults, and on files that are edited between runs."""

import os
from dataclasses import replace
from datetime import date
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from ml4t_assets import Study
from ml4t_assets.features.catalog import FAMILIES
from ml4t_assets.market.bars import Market
from ml4t_assets.market.rescaling import reconcile
from ml4t_assets.market.universe import UniverseRules
from ml4t_assets.stages.data.levels import FAMILY_LEVELS, levels_read
from tests.features.computing import computed, dataset_of
from tests.in_process import invoke
from tests.market.faults import DAY, OHLC, dirtied, is_name, scaled
from tests.markets import random_prices
from tests.studies import small_study

PRICES = random_prices(8, 400)
DAYS = PRICES["timestamp"].unique().sort()
DATA = Path(os.environ.get("ML4T_DATA", "data"))
BACKTEST = {"top_k": [2], "cost_sweep_bps": [0], "capacity": []}


def results(study):
    """The forecasts and the trades of its one model and strategy."""
    study.run(until="backtests")
    own = "(select * from backtests where current and stage = 'baseline' and split = 'validation')"
    queries = (
        f"select timestamp, symbol, prediction, actual from predictions join {own} using (prediction_hash)",
        f"select timestamp, symbol, value, cost from trades join {own} using (backtest_hash)",
    )
    return [study.sql(f"{query} order by timestamp, symbol") for query in queries]


def assert_same_results(study, expected):
    for got, wanted in zip(results(study), results(expected), strict=True):
        assert len(wanted) > 20
        assert_frame_equal(got, wanted, rel_tol=1e-5, abs_tol=1e-8)


def test_a_dirtied_file_gives_the_clean_results(tmp_path):
    settings = {"models": ["ols"], "features": ["reversal", "liquidity"], "backtest": BACKTEST}
    dirty, clean = (
        small_study(tmp_path / str(number), prices, **settings)
        for number, prices in enumerate(dirtied(PRICES, seed=3))
    )
    assert_same_results(dirty, clean)


@pytest.mark.parametrize("monthly", [False, True])
def test_no_feature_depends_on_the_benchmarks_later_rows(tmp_path, monthly):
    """The index is shut on the last bar before the holdout, or stamps that month with its last calendar day."""
    days = np.busday_offset(np.arange("1983-02", "2016-06", dtype="datetime64[M]"), -1, roll="forward")
    stamps = pl.col("timestamp").replace_strict(DAYS, pl.Series(days)) if monthly else "timestamp"
    prices = random_prices().with_columns(stamps)
    index = prices.filter(is_name("S000")).select("timestamp", "close", symbol=pl.lit("IX"))
    # 2012-03-31 was a Saturday.
    last, start = (date(2012, 3, 30), "2012-04-02") if monthly else (date(2016, 4, 21), "2016-04-22")
    index = (
        index.with_columns(pl.col("timestamp").dt.month_end()) if monthly else index.remove(timestamp=last)
    )
    index.write_csv(tmp_path / "index.csv")
    data = small_study(tmp_path, prices, benchmark="index.csv", holdout={"start": start}).fitted().data
    assert data.validation.until == last
    later = dict(data.snapshot(data.plan.holdout).dataset.features())
    for name, then in data.validation.dataset.features():
        assert np.isfinite(then[-1]).any(), name
        np.testing.assert_allclose(then, later[name][: len(then)], atol=1e-12, err_msg=name)


def test_a_corrected_price_is_no_new_trial_but_other_names_are(tmp_path):
    def counts(prices):
        study = small_study(tmp_path, prices, models=["ols"], backtest=BACKTEST)
        study.run()
        return study.sql(
            "SELECT n_trials, holdout_attempts, validation_sharpe FROM selections WHERE current"
        ).row(0)

    first = counts(PRICES)
    corrected = counts(scaled(PRICES, DAYS[280] == DAY, 1.005, ["close"]))
    assert first[:2] == corrected[:2] == (1, 1)
    assert first[2] != corrected[2]
    assert counts(PRICES.remove(is_name("S001")))[:2] == (2, 2)


def test_the_optimiser_reads_the_money_traded(tmp_path):
    assert levels_read(small_study(tmp_path).definition) == []
    assert levels_read(small_study(tmp_path, backtest={}).definition) == ["value"]


def edited(prices, rng):
    some = is_name(*rng.choice(prices["symbol"].unique().sort(), 3, replace=False))
    day, bar = DAYS[int(rng.integers(20, 330))], [*OHLC, "adj_close"]
    edits = [
        lambda: scaled(prices, some, 0.98, ["adj_close"]),
        lambda: scaled(prices, some, 0.9, bar),
        lambda: scaled(scaled(prices, some, 0.5, bar), some, 2, ["volume"]),
        lambda: scaled(prices, some, 3, bar),
        lambda: scaled(prices, some & (day == DAY), 1.01, bar),
        lambda: prices.filter(~(some & (day == DAY))),
    ]
    return edits[rng.integers(len(edits))]()


@pytest.mark.parametrize("seed", range(6))
def test_after_any_edits_a_kept_history_gives_the_fresh_rows_features_and_labels(tmp_path, seed):
    rng, prices = np.random.default_rng(seed), PRICES.with_columns(adj_close="close")
    rules = UniverseRules(**[{}, {"min_price": 50}, {"min_dollar_volume": 4e7}][seed % 3])
    families = ["reversal", "liquidity"][: 1 + seed % 2]
    study = small_study(tmp_path, universe=rules.model_dump(), features=families).definition
    kept = prices
    for _ in range(6):
        prices = edited(prices, rng)
        kept = reconcile(kept, prices, levels_read(study)).table
        used, fresh = (
            replace(dataset_of(Market.from_prices(table), families=families), universe=rules)
            for table in (kept, prices)
        )
        assert (used.eligible == fresh.eligible).all()
        for (name, got), (_, wanted) in zip(used.features(), fresh.features(), strict=True):
            np.testing.assert_allclose(got, wanted, atol=1e-8, err_msg=name)
        np.testing.assert_allclose(
            *(each.label("fwd_ret_5d", each.grid("daily")).value for each in (used, fresh)), atol=1e-12
        )


def test_a_used_workspace_gives_what_a_fresh_one_does(tmp_path):
    """Prices in cents are corrected under `min_price`. Then a history is kept without it, and it comes back."""
    plain = {"models": ["ols"], "backtest": BACKTEST}
    floored, some = plain | {"universe": {"min_price": 50}}, is_name("S001", "S002", "S003")
    small_study(tmp_path / "used", scaled(PRICES, some, 100), **floored).run(until="predictions")
    assert small_study(tmp_path / "used", PRICES, **floored).run(until="predictions").fits_run
    halved = scaled(PRICES, ~some, 0.5)
    assert any(
        "only rescaled" in note
        for note in small_study(tmp_path / "used", halved, **plain).run(until="predictions").findings
    )
    assert_same_results(*(small_study(tmp_path / name, halved, **floored) for name in ("used", "fresh")))


def test_the_families_that_read_levels_are_listed():
    prices = random_prices(5, 300).with_columns(pl.col("symbol").replace({"S000": "SPY", "S001": "EURUSD"}))
    some = is_name("SPY", "EURUSD")
    dividend = scaled(prices, some, 1 / 64)
    markets = [
        Market.from_prices(table) for table in (prices, dividend, scaled(dividend, some, 64, ["volume"]))
    ]
    levels = {(True, True): "price", (True, False): "value", (False, True): "volume", (False, False): None}
    # The fitted families are slow. They see returns alone, but for kalman which is listed.
    for family in set(FAMILIES) - {"garch", "hmm", "wasserstein", "arima", "kalman"}:
        first, *others = (computed(market, family) for market in markets)
        moved = tuple(
            not all(np.allclose(first[name], other[name], atol=1e-7, equal_nan=True) for name in first)
            for other in others
        )
        assert levels[moved] == FAMILY_LEVELS.get(family), family


@pytest.mark.skipif(not (DATA / "csi300.parquet").exists(), reason="needs $ML4T_DATA/csi300.parquet")
def test_nothing_trades_on_the_csi300_while_it_is_suspended_or_locked(tmp_path):
    prices = pl.read_parquet(DATA / "csi300.parquet").filter(DAY.dt.year().is_between(2014, 2016))
    prices.write_parquet(tmp_path / "p.parquet")
    done = invoke(
        "init", tmp_path / "p.parquet", "--members", DATA / "csi300_members.csv", "--out", tmp_path / "s.yaml"
    )
    assert done.status == 0, done.err
    cheap = {
        "models": ["ols"],
        "features": ["reversal"],
        "backtest": BACKTEST | {"top_k": [30], "rebalance": 1},
    }
    study = Study.load(tmp_path / "s.yaml", workspace=tmp_path / "storage", overrides=cheap)
    trades = {(day, symbol): value for day, symbol, value, _ in results(study)[1].rows()}
    first, last = min(trades)[0], max(trades)[0]
    barred, before = 0, {}
    for bar in prices.iter_rows(named=True):
        move = bar["adj_close"] / before.get(bar["symbol"], bar["adj_close"]) - 1
        before[bar["symbol"]] = bar["adj_close"]
        value = trades.get((bar["timestamp"], bar["symbol"]), 0)
        locked = bar["high"] == bar["low"] and abs(move) > 0.048
        assert not (bar["volume"] == 0 and value) and not (locked and value * move > 0), bar
        barred += (locked or bar["volume"] == 0) and first <= bar["timestamp"] <= last
    assert len(trades) > 5000 and barred > 5000
