from datetime import date

import numpy as np
import polars as pl
import pytest

from ml4t_assets.errors import InputError
from ml4t_assets.features.catalog import FAMILIES, FamilyChoice, plan_features
from ml4t_assets.instruments.straddles import underlying
from ml4t_assets.instruments.straddles.features import straddle_features
from ml4t_assets.instruments.straddles.settings import VolatilityModel
from ml4t_assets.instruments.straddles.stochastic_vol import filtered_vol, step_sd
from ml4t_assets.market.bars import Market
from tests.options.markets import counts, dataset_of, quoted_market
from tests.options.reference import quantlib, quantlib_vol

GJR = [FamilyChoice(family="garch", asymmetric=True, burn_in=63, refit=21)]


@pytest.fixture(scope="module")
def tables():
    return quoted_market([0, 0.1, 0.2, 0.3], n_dates=110, weeks=3)


def nearest_neutral(chain, day, spot, days, rate=0.0):
    """The expiration and strike that the rules choose, by QuantLib's deltas."""
    deltas = {}
    for expiration, strike, right, bid, ask in chain.select(
        "expiration", "strike", "right", "bid", "ask"
    ).rows():
        terms, mid = (right, spot, strike, (expiration - day).days), (bid + ask) / 2
        near = abs(strike / spot - 1) < 0.03
        if near and days[0] <= terms[-1] <= days[1] and bid >= 0.01 and (ask - bid) / mid <= 0.3:
            try:
                delta = quantlib(*terms, quantlib_vol(*terms, mid, rate), rate).delta(spot)
            except RuntimeError:
                continue
            if 0.35 <= abs(delta) <= 0.65:
                deltas.setdefault((expiration, strike), []).append(delta)
    pairs = {terms: abs(sum(both)) for terms, both in deltas.items() if len(both) == 2}
    return min(pairs, key=pairs.get, default=None)


def chosen(dataset, bar, symbol):
    quotes, call = dataset.straddles.quotes, dataset.straddles.legs[0, bar, symbol]
    return (quotes.expiration[call].item(), quotes.strike[call]) if call >= 0 else None


def test_labels_follow_the_contracts_that_were_chosen(tables):
    prices, chains = tables
    dataset = dataset_of(prices, chains, days=(12, 20))
    grid, days = dataset.grid("daily"), dataset.market.dates.tolist()
    labels = {name: dataset.label(name, grid) for name in ("ret_to_expiry", "fwd_ret_5d", "fwd_ret_dh_5d")}
    mids = {row[:5]: (row[5] + row[6]) / 2 for row in chains.rows()}
    for row in range(0, len(grid) - 80, 11):
        bar, column = grid.bars()[row], grid.symbol[row]
        name, spots = grid.symbols[column], dataset.market.close[:, column]
        chain = chains.filter(timestamp=days[bar], symbol=name)
        expiration, strike = nearest_neutral(chain, days[bar], spots[bar], (12, 20))
        held = range(bar + 1, bar + 7)
        value = [sum(mids[days[at], name, expiration, strike, right] for right in "CP") for at in held]
        hedge = 0
        for at in held[:-1]:
            for right in "CP":
                terms = right, spots[at], strike, (expiration - days[at]).days
                vol = quantlib_vol(*terms, mids[days[at], name, expiration, strike, right])
                hedge += quantlib(*terms, vol).delta(spots[at]) * (spots[at + 1] - spots[at])
        end = days.index(expiration)
        gains = [value[0] - abs(spots[end] - strike), value[0] - value[-1], value[0] - value[-1] + hedge]
        assert [each.value[row] for each in labels.values()] == pytest.approx(np.array(gains) / value[0])
        assert [each.end[row] for each in labels.values()] == [end, bar + 6, bar + 6]
    to_expiry = labels["ret_to_expiry"]
    assert np.array_equal(np.isnan(to_expiry.value), to_expiry.end >= len(days))
    assert (to_expiry.end - to_expiry.start).max() <= dataset.horizon("ret_to_expiry")


@pytest.mark.parametrize("rules", [{}, {"contract": "fill", "marking": "model"}])
def test_deleting_later_days_changes_no_feature_and_no_settled_label(tables, rules):
    prices, chains = (table.sample(fraction=0.97, seed=2).sort("symbol", "timestamp") for table in tables)
    split = (pl.col("symbol") == "S01") & (pl.col("timestamp") > date(2021, 5, 20))
    prices = prices.with_columns(pl.col("close") / pl.when(split).then(4).otherwise(1))
    rules = rules | {"families": GJR, "stochastic_vol": {"burn_in": 63, "refit": 10}}
    whole = dataset_of(prices, chains, **rules)
    part = dataset_of(
        *(t.filter(pl.col("timestamp") <= date(2021, 5, 12)) for t in (prices, chains)), **rules
    )
    stop, earlier = len(part.market.dates), dict(part.features())
    assert np.array_equal(part.eligible, whole.eligible[:stop])
    assert all(np.isfinite(earlier[name]).any() for name in ("iv_less_gjr_vol", "iv_less_sv_vol"))
    for name, matrix in whole.features():
        np.testing.assert_array_equal(earlier[name], matrix[:stop], name)
    grid = part.grid("daily")
    for name in ("ret_to_expiry", "fwd_ret_dh_5d"):
        then, now = part.label(name, grid), whole.label(name, grid)
        np.testing.assert_array_equal(then.value, np.where(now.end < stop, now.value, np.nan))
        np.testing.assert_array_equal(part.past_labels(name, grid), whole.past_labels(name, grid))
        assert np.isfinite(part.past_labels(name, grid)).mean() > 0.5


def test_features_recover_the_volatility_that_priced_the_options(tables):
    dataset = dataset_of(*tables)
    features, close = dict(dataset.features()), dataset.market.close
    assert np.nanstd(features["iv"], axis=0) == pytest.approx(0, abs=1e-8)
    assert np.nanmax(np.abs(features["iv_skew"])) < 1e-8
    bar, symbol = (each[50] for each in np.nonzero(dataset.eligible))
    spot, iv = close[bar, symbol], features["iv"][bar, symbol]
    realised = np.diff(np.log(close[bar - 21 : bar + 1, symbol])).std(ddof=1) * np.sqrt(252)
    expiration, strike = chosen(dataset, bar, symbol)
    days = (expiration - dataset.market.dates[bar].item()).days
    legs = [quantlib(right, spot, strike, days, iv) for right in "CP"]
    expected = {
        "vrp_21d": iv - realised,
        "months_to_expiry": days / 30,
        "premium_to_spot": sum(leg.value() for leg in legs) / spot,
        "delta": sum(leg.delta(spot) for leg in legs),
        "vega": sum(leg.vega(days / 365) for leg in legs) / 100,
    }
    assert {name: features[name][bar, symbol] for name in expected} == pytest.approx(expected)


def test_no_family_has_a_name_of_the_straddle_features():
    own = straddle_features(VolatilityModel(), {})
    for family in FAMILIES:
        plan = plan_features([FamilyChoice(family=family)], frozenset(["open", "high", "low", "volume"]), ())
        assert not own.keys() & set(plan.names)


def test_prices_that_cannot_be_right_are_counted_and_never_chosen(tables):
    prices, chains = tables
    days, on = prices["timestamp"].unique().sort(), lambda name, bar: {"symbol": name, "timestamp": days[bar]}
    repeat = chains.filter(**on("S00", 40)).with_columns(timestamp=pl.lit(days[41]))
    chains = pl.concat([chains.remove(**on("S00", 41)), repeat])
    chains = chains.join(prices.rename({"close": "underlying_price"}), on=["timestamp", "symbol"])

    def scaled(name, bar, by, *columns):
        hit = (pl.col("symbol") == name) & (pl.col("timestamp") == days[bar])
        return chains.with_columns(pl.col(columns) * pl.when(hit).then(by).otherwise(1))

    chains = scaled("S01", 50, 2, "underlying_price")
    chains = scaled("S03", 70, 0.01, "bid", "ask")
    dataset = dataset_of(prices.remove(**on("S02", 60)), chains)
    found = counts(dataset.findings())
    kinds = ("repeated_chains", "spot_mismatch", "missing_underlying", "below_intrinsic")
    assert [found[kind] for kind in kinds] == [1] * 4
    assert not dataset.straddles.exists[[41, 50, 60, 70], [0, 1, 2, 3]].any()


@pytest.mark.parametrize(
    ("opened", "closed", "is_split"),
    [
        (50.5, 49, True),
        (10.4, 10.9, True),
        (1020, 990, True),
        (80, 51, False),
        (66, 66, False),
        (210, 160, False),
    ],
)
def test_a_split_is_told_from_a_crash(opened, closed, is_split):
    days = [date(2024, 1, day) for day in (2, 3, 4)]
    table = {
        "timestamp": days,
        "symbol": "A",
        "open": [100, opened, closed],
        "close": [100, closed, 1.01 * closed],
    }
    market = underlying.with_inferred_splits(
        Market.from_prices(pl.DataFrame(table, strict=False), screen=False)
    )
    assert underlying.splits(market).ravel().tolist() == [False, is_split, False]
    assert market.close.ravel() == pytest.approx([100, 100, 101] if is_split else table["close"])


def test_a_study_without_straddles_is_told_which_rule_to_widen(tables):
    prices, chains = tables
    with pytest.raises(InputError, match="0 are 25 to 35 days from expiry"):
        dataset_of(prices, chains, days=(25, 35)).check()
    with pytest.raises(InputError, match="assumed_spread"):
        dataset_of(prices, chains.rename({"ask": "close"}).drop("bid")).check()
    with pytest.raises(InputError, match="the underlying has no close"):
        dataset_of(prices.with_columns(symbol="X" + pl.col("symbol")), chains).check()


def test_stochastic_volatility_finds_the_step_and_tracks_the_path():
    rng = np.random.default_rng(3)
    log_variance = np.log(0.02**2) + np.cumsum(rng.normal(0, 0.15, (500, 10)), axis=0)
    returns = np.exp(log_variance / 2) * rng.standard_normal(log_variance.shape)
    assert step_sd(returns) == pytest.approx(0.15, abs=0.03)

    vol = filtered_vol(returns[:, :3], np.ones((500, 3), bool), 252, 63, frozen_from=252)
    assert np.isnan(vol[:252]).all()
    # The exact filter, on a fine grid of log variances.
    levels = np.linspace(-20, 2, 900)
    moves = np.exp(-(((levels[:, None] - levels) / step_sd(returns[:252, :3])) ** 2) / 2)
    chances, exact = np.ones((len(levels), 3)), []
    for row in returns[:, :3]:
        chances = (moves @ chances) * np.exp(-(levels[:, None] + row**2 / np.exp(levels[:, None])) / 2)
        chances /= chances.sum(axis=0)
        exact.append(np.sqrt(252 * np.exp(levels) @ chances))
    assert np.abs(vol[252:] / exact[252:] - 1).mean() < 0.03


def test_real_quotes_give_the_contracts_of_a_search_and_the_vendors_volatility(market_data):
    chains = pl.read_parquet(market_data / "options_quotes.parquet")
    prices = (
        chains.group_by("timestamp", "symbol").agg(close=pl.col("underlying_price").first()).sort("timestamp")
    )
    dataset = dataset_of(prices, chains.drop("iv"), days=(25, 35), rate=0.035)
    repeated = next(each for each in dataset.findings() if each.kind == "repeated_chains")
    assert repeated.message.endswith("(1): SPY on 2026-07-23.")
    assert dataset.straddles.exists.sum() == len(prices) - 1
    for bar in np.flatnonzero(dataset.straddles.exists).tolist():
        day, _, spot = prices.row(bar)
        assert chosen(dataset, bar, 0) == nearest_neutral(
            chains.filter(timestamp=day), day, spot, (25, 35), 0.035
        )
    theirs = dataset_of(prices, chains, days=(25, 35), rate=0.035)
    ours, theirs = (dict(each.features())["iv"] for each in (dataset, theirs))
    assert np.nanmax(np.abs(ours - theirs)) < 0.005
