"""Alerts on a planted signal that dies, and on inputs that go wrong."""

import json

import numpy as np
import polars as pl
import pytest
from scipy.stats import spearmanr

from benchmarks.alerts import first_alerts
from ml4t_assets.engine.context import RunContext
from ml4t_assets.evaluation.monitoring import Expectation, cross_section, drifted
from ml4t_assets.live.scorer import Scorer
from ml4t_assets.progress import Progress
from tests.live.days import DATES, START, command, ready, until

NAMES = [f"S{number:03}" for number in range(20)]
RNG = np.random.default_rng(5)
SIGNAL, NOISE = RNG.normal(size=(2, len(DATES), len(NAMES)))


def long_table(**matrices):
    keys = {
        "timestamp": np.repeat(np.array(DATES, "datetime64[D]"), len(NAMES)),
        "symbol": NAMES * len(DATES),
    }
    return pl.DataFrame(keys | {name: matrix.ravel() for name, matrix in matrices.items()})


def closes(alive_until):
    """The signal forecasts the return from the next close to the one after."""
    alive = np.arange(len(DATES))[:, None] < alive_until
    return 50 * np.exp(np.cumsum(0.01 * (NOISE + 0.6 * np.roll(SIGNAL * alive, 2, axis=0)), axis=0))


def followed(folder, alive_until):
    long_table(edge=SIGNAL).write_parquet(folder / "edge.parquet")
    study = ready(
        folder,
        long_table(close=closes(alive_until)),
        labels=["fwd_ret_1d"],
        features=[{"file": "edge.parquet", "lag": 0}],
        trusted=["edge"],
        backtest={"top_k": [4], "long_short": True, "cost_bps": 1},
    )
    scorer = Scorer(study.definition, RunContext.open(study.workspace, Progress()))
    for day in DATES[START + 30 :]:
        scorer.publish(day)
    return study


@pytest.fixture(scope="module")
def healthy(tmp_path_factory):
    return followed(tmp_path_factory.mktemp("healthy"), len(DATES))


def test_a_healthy_signal_raises_no_alert_and_earns_what_its_backtest_does(healthy):
    track, close = healthy.track(), closes(len(DATES))
    assert (track.alerts, track.days, track.backfilled) == ([], 30, 29)
    # The backtest was invested already, and the published weights start from cash.
    returns = track.nav.select(pl.col("nav", "backtest").pct_change())[3:]
    np.testing.assert_allclose(returns["nav"], returns["backtest"], atol=1e-6)
    bars = range(START + 30, len(DATES) - 2)
    expected = [spearmanr(SIGNAL[bar], close[bar + 2] / close[bar + 1])[0] for bar in bars]
    np.testing.assert_allclose(track.ic["ic"], expected, atol=1e-9)
    printed = json.loads(command("track", healthy, "--json").stdout)
    assert (printed["alerts"], printed["nav"][-1]["nav"]) == ([], track.nav["nav"][-1])
    assert "No alerts" in command("track", healthy).stdout


def test_a_signal_that_dies_raises_both_alerts(tmp_path):
    assert [alert.kind for alert in followed(tmp_path, START + 30).track().alerts] == ["performance", "ic"]


def test_a_change_of_unit_and_a_shrinking_universe_are_named(healthy):
    folder, late = healthy.definition.folder, pl.col("timestamp") >= DATES[-6]
    scaled = pl.when(late).then(pl.col("edge") * 100).otherwise("edge")
    long_table(edge=SIGNAL).with_columns(edge=scaled).write_parquet(folder / "edge.parquet")
    long_table(close=closes(len(DATES))).filter(~(late & (pl.col("symbol") >= "S014"))).write_parquet(
        folder / "prices.parquet"
    )
    try:
        alerts = {alert.kind: alert.message for alert in healthy.track().alerts}
    finally:
        long_table(edge=SIGNAL).write_parquet(folder / "edge.parquet")
        long_table(close=closes(len(DATES))).write_parquet(folder / "prices.parquet")
    assert "edge" in alerts["feature_drift"] and "14 names are eligible, against 20" in alerts["universe"]


def test_nothing_published_is_an_empty_record(tmp_path):
    track = ready(tmp_path, last="prices").track()
    assert (track.days, len(track.nav), track.alerts) == (0, 0, [])


def test_overlapping_labels_widen_the_band_as_they_should():
    """The mean of n sums of 5 independent steps has a variance near 5 / n of theirs."""
    values = np.convolve(np.random.default_rng(0).normal(size=20_004), np.ones(5), "valid")
    usual = Expectation.of(np.arange(20_000), values, overlap=5)
    assert usual.independent == pytest.approx(4000, rel=0.05)
    assert usual.margin(np.arange(100)) / usual.margin(np.arange(0, 500, 5)) == pytest.approx(
        5**0.5, rel=0.05
    )


def test_a_feature_that_goes_missing_or_constant_is_found():
    days = np.random.default_rng(0).normal(size=(105, 30, 4))
    days[100:, :, 1], days[100:, 5:, 2], days[:, :, 3] = 0.0, np.nan, 1.0
    sections = np.array([cross_section(day) for day in days])
    assert [each.tolist() for each in drifted(sections[:100], sections[100:])] == [[1], [2]]


def test_healthy_years_seldom_raise_an_alert():
    assert sum(bool(first_alerts(seed, 0.05, dies=False, every=21)) for seed in range(20)) <= 1


def test_kept_names_and_an_overlays_exits_are_traded_as_the_backtest_trades_them(tmp_path):
    rules = {"portfolios": [{"rule": "top_k", "k": 4, "swap": 1}], "overlays": [{"trailing_stop": 0.02}]}
    study = ready(tmp_path, until(START + 17), last="assessment", backtest=rules)
    study.deploy(
        study.sql(
            "SELECT backtest_hash FROM backtests WHERE stage = 'overlay' AND split = 'validation'"
        ).item()
    )
    results = [study.score(as_of=day) for day in DATES[START : START + 18]]
    assert any(each.exits for each in results if not each.rebalance)
    nav = study.track().nav
    np.testing.assert_allclose(nav["nav"], nav["backtest"], rtol=1e-12)
