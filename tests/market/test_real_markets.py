"""The rule that turns a table of prices into a Market, on the faults that real files have."""

from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest

from ml4t_assets.labels.forward_return import forward_return
from ml4t_assets.market.bar_dates import bar_dates
from ml4t_assets.market.bars import Market
from ml4t_assets.market.calendar import bars_per_year, next_dates, period_ends
from ml4t_assets.market.jump_profits import jump_finding, jump_profits
from ml4t_assets.market.staleness import doubtful_prices, last_prices
from ml4t_assets.market.universe import UniverseRules, eligibility
from ml4t_assets.panel.grid import Grid
from ml4t_assets.panel.rows import scores_on
from tests.market.faults import DAY, MATRICES, OHLC, assert_same, coin, dirtied, is_name, scaled
from tests.markets import random_prices

PRICES = random_prices(20, 400)
CLEAN = Market.from_prices(PRICES)
DAYS = CLEAN.dates.tolist()
ONE = is_name("S001")


def on(bar):
    return DAYS[bar] == DAY


def since(bar):
    return DAYS[bar] <= DAY


def corrections(bar, kind, **more):
    return pl.DataFrame({"symbol": ["S001"], "timestamp": [DAYS[bar]], "kind": [kind]} | more)


def kinds(market):
    return [finding.kind for finding in market.findings]


def label(market, bar, horizon):
    made = forward_return(market, np.array([bar]), np.array([1]), horizon, 1, "close")
    return made.value[0], made.end[0]


def test_a_clean_file_is_only_spread():
    ragged = random_prices(ragged=True)
    market, wide = Market.from_prices(ragged), ragged.to_pandas().pivot(index="timestamp", columns="symbol")
    for name in (*OHLC, "volume"):
        np.testing.assert_array_equal(getattr(market, name), wide[name].to_numpy())
    assert not market.findings
    assert_same(Market.from_prices(ragged.sample(fraction=1, shuffle=True, seed=0)), market)


@pytest.mark.parametrize("names", [1, 6, 14])
def test_rows_on_a_saturday_are_left_out(names):
    stray = PRICES.filter(on(100)).head(names).with_columns(DAY + timedelta(1))
    assert stray["timestamp"][0].weekday() == 5
    market = Market.from_prices(pl.concat([PRICES, stray]))
    assert_same(market, CLEAN)
    assert kinds(market) == ["near_empty_dates"]


@pytest.mark.parametrize("monthly", [False, True])
@pytest.mark.parametrize("days", [14, 40, 3650])
def test_a_row_long_after_the_last_bar_is_left_out(monthly, days):
    prices = PRICES.filter(DAY.max().over(DAY.dt.month_end()) == DAY, ~since(389)) if monthly else PRICES
    stray = prices.filter(ONE).tail(1).with_columns(DAY + timedelta(days))
    market = Market.from_prices(pl.concat([prices, stray]))
    assert_same(market, Market.from_prices(prices))
    assert kinds(market) == ["near_empty_dates"]


def test_a_market_that_was_shut_for_weeks_resumes_on_its_first_day():
    prices = PRICES.remove(since(100) & ~since(125))
    assert bar_dates(prices).tolist() == DAYS[:100] + DAYS[125:]


def test_a_monthly_calendar_goes_on_when_most_names_end():
    prices = PRICES.filter(DAY.max().over(DAY.dt.month_end()) == DAY)
    months = bar_dates(prices).tolist()
    assert (
        bar_dates(prices.filter(is_name("S000", "S001", "S002") | (months[9] > DAY))).tolist()
        == months[:9] + months[10:]
    )


def test_a_seven_day_name_makes_no_bar_of_a_weekend_or_a_holiday():
    stocks = PRICES.filter(~on(50), ~DAY.is_between(DAYS[70], DAYS[75]))
    market = Market.from_prices(both := pl.concat([stocks, coin(DAYS[0], DAYS[-1])]))
    assert market.dates.tolist() == bar_dates(both).tolist() == stocks["timestamp"].unique().sort().to_list()
    friday, monday = both.filter(is_name("COIN"), on(0) | on(1))["close"]
    assert market.close[1, 0] / market.close[0, 0] == monday / friday


def test_years_of_a_coin_before_the_stocks_do_not_lengthen_the_year():
    assert bars_per_year(bar_dates(pl.concat([PRICES, coin(date(2010, 1, 1), DAYS[-1])]))) == 252


@pytest.mark.parametrize("stocks", [1, 2])
def test_five_day_names_among_coins_keep_their_closes_over_the_weekend(stocks):
    coins = [coin(DAYS[0], DAYS[-1], f"C{number}", number) for number in range(9)]
    market = Market.from_prices(pl.concat([*coins, PRICES.head(400 * stocks)]))
    assert bars_per_year(market.dates) == 365
    assert np.isfinite(market.close[3:]).all() and eligibility(market, UniverseRules())[3:].all()
    assert (market.tradable[:, -1] == np.is_busday(market.dates)).all()


def test_another_exchange_keeps_its_closes_over_its_holidays():
    abroad = is_name("S001", "S002", "S003")
    market = Market.from_prices(PRICES.filter(~(abroad & (on(30) | DAY.is_between(DAYS[60], DAYS[64])))))
    assert (market.close[60:65, 1:4] == CLEAN.close[59, 1:4]).all()
    assert market.tradable.sum() == market.tradable.size - 18


def test_the_calendar_goes_on_when_most_names_end():
    market = Market.from_prices(PRICES.filter(is_name("S000", "S001", "S002") | ~since(200)))
    assert market.dates[-190:].tolist() == DAYS[-190:]


def test_a_week_from_sunday_ends_on_thursday():
    market = Market.from_prices(PRICES.filter(since(1), ~since(396)).with_columns(DAY - timedelta(1)))
    assert len(market.dates) == 395
    assert {day.weekday() for day in market.dates[period_ends(market.dates, "week_end")].tolist()} == {3}
    assert period_ends(market.dates, "week_end")[-1]
    assert [day.weekday() for day in next_dates(market.dates, 6).tolist()] == [6, 0, 1, 2, 3, 6]


@pytest.mark.parametrize(
    ("every", "other_stamp"),
    [("1mo", DAY.dt.month_end()), ("1mo", DAY.dt.month_start()), ("1w", DAY + timedelta(2))],
)
def test_slow_bars_share_a_period_however_they_are_stamped(every, other_stamp):
    slow = PRICES.filter(DAY.max().over(DAY.dt.truncate(every)) == DAY, ~since(391))
    mixed = slow.with_columns(pl.when(pl.col("symbol") < "S010").then(other_stamp).otherwise(DAY))
    stray = PRICES.filter(ONE, on(102))
    market, expected = Market.from_prices(pl.concat([mixed, stray])), Market.from_prices(slow)
    np.testing.assert_array_equal(market.close, expected.close)
    assert (market.dates >= expected.dates).all()


def test_four_weekly_bars_stay_apart():
    assert bar_dates(PRICES.filter(DAY.is_in(DAYS[::20]))).tolist() == DAYS[::20]


def test_monthly_bars_are_followed_by_month_ends():
    dates = np.array(["2023-11-30", "2023-12-29", "2024-01-31"], "datetime64[D]")
    assert next_dates(dates, 2).tolist() == [date(2024, 2, 29), date(2024, 3, 31)]


@pytest.mark.parametrize("bars", [9, 11, 60])
@pytest.mark.parametrize("has_rows", [False, True])
def test_a_halts_gap_reaches_the_label_when_it_reopens(bars, has_rows):
    halted = ONE & since(100) & ~since(100 + bars)
    prices = scaled(PRICES, ONE & since(100), 0.2)
    carried = prices.filter(halted).with_columns(**dict.fromkeys(OHLC, CLEAN.close[99, 1]), volume=0.0)
    market = Market.from_prices(pl.concat([prices.filter(~halted), carried.head(bars * has_rows)]))
    assert np.flatnonzero(~market.tradable[:, 1]).tolist() == list(range(100, 100 + bars))
    assert (eligibility(market, UniverseRules()) == market.tradable).all()
    expected = 0.2 * CLEAN.close[100 + bars, 1] / CLEAN.close[98, 1] - 1
    assert label(market, 97, 5) == (pytest.approx(expected), 100 + bars)
    assert np.isnan(label(market, 99, 5)[0])


def test_volumes_that_are_all_zero_suspend_nothing():
    still = scaled(PRICES, on(11), pl.col("close").shift() / pl.col("close"))
    for where in (ONE, pl.lit(True)):
        market = Market.from_prices(still.with_columns(volume=pl.when(where).then(0.0).otherwise("volume")))
        assert market.tradable.all()


@pytest.mark.parametrize(("back", "delisting", "ends"), [(120, -0.3, 100), (380, None, 361)])
def test_a_reused_ticker_is_a_new_security(back, delisting, ends):
    prices = scaled(PRICES, ONE & since(100), 17).filter(~(ONE & since(100) & ~since(back)))
    market = Market.from_prices(prices.with_columns(delisting_return=pl.when(ONE & on(99)).then(delisting)))
    assert (market.symbols[1:3], market.tickers[1:3]) == (("S001", "S001#2"), ("S001", "S001"))
    assert np.isnan(market.close[100:, 1]).all() and np.isnan(market.close[:back, 2]).all()
    assert (market.ends[1], kinds(market)) == (ends, ["reused_tickers"])
    expected = CLEAN.close[99, 1] * (1 + (delisting or 0)) / CLEAN.close[98, 1] - 1
    assert label(market, 97, 5) == (pytest.approx(expected), max(ends, 103))
    assert market.columns(pl.Series(["S001", "S001", "X"]), np.array([back - 1, back, 0])).tolist() == [
        1,
        2,
        -1,
    ]
    members = pl.DataFrame({"symbol": ["S001"], "start": [DAYS[0]], "end": [None]})
    grid = Grid.of(market.dates, market.symbols, eligibility(market, UniverseRules(), members), "daily")
    scores = prices.filter(ONE).select("timestamp", "symbol", score="close")
    np.testing.assert_array_equal(scores_on(grid, scores), scores["score"])
    assert last_prices(market)["S001"] == scores["score"][-1]


@pytest.mark.parametrize("factor", [0.001, 0.01, 0.1, 0.5, 3, 1000])
@pytest.mark.parametrize("columns", [OHLC, ["close"], ["adj_close"], [*OHLC, "adj_close"]])
def test_a_bad_print_gives_the_file_without_its_row(factor, columns):
    prices = PRICES if columns == OHLC else PRICES.with_columns(adj_close=pl.col("close") * 0.7)
    market = Market.from_prices(scaled(prices, ONE & on(100), factor, columns))
    assert_same(market, Market.from_prices(prices.filter(~(ONE & on(100)))))
    assert f"S001 on {DAYS[100]}" in market.findings[0].message and kinds(market)[0] == "bad_prints"


def test_an_open_that_cannot_be_true_is_missing():
    market = Market.from_prices(scaled(PRICES, ONE & on(100), 0.01, ["open"]))
    assert np.argwhere(np.isnan(market.open)).tolist() == [[100, 1]] and kinds(market) == ["bad_ranges"]


@pytest.mark.parametrize("factor", [0.01, 100, 1000])
def test_a_change_of_unit_is_chained_but_orders_use_the_new_unit(factor):
    market = Market.from_prices(scaled(PRICES, ONE & since(100), factor))
    assert_same(market, Market.from_prices(PRICES.filter(~(ONE & on(100)))), rtol=1e-14)
    assert kinds(market) == ["unit_changes"]
    assert last_prices(market)["S001"] == pytest.approx(CLEAN.close[-1, 1] * factor)


@pytest.mark.parametrize("factor", [0.1, 0.4, 0.65, 9, 140])
def test_a_lasting_jump_stays_and_is_named(factor):
    market = Market.from_prices(scaled(PRICES, ONE & since(100), factor))
    np.testing.assert_allclose(market.close[101:, 1], CLEAN.close[101:, 1] * factor)
    assert [(jump.ticker, jump.date, jump.kind) for jump in market.jumps] == [
        ("S001", DAYS[100], "unexplained")
    ]


def test_a_crash_on_heavy_volume_is_booked_at_once_and_not_named():
    prices = scaled(scaled(PRICES, ONE & since(100), 0.3), ONE & on(100), 40, ["volume"])
    market = Market.from_prices(prices)
    assert market.tradable.all() and not market.findings


def test_a_fall_with_the_whole_market_is_not_named():
    prices = scaled(scaled(PRICES, since(100), 0.88), ONE & since(100), 0.75)
    assert not Market.from_prices(prices).findings


def test_a_last_price_that_nothing_confirms_still_costs_its_holder():
    market = Market.from_prices(scaled(PRICES, ONE & on(100), 0.1).filter(~(ONE & since(101))))
    assert market.final_close[1] == pytest.approx(CLEAN.close[100, 1] * 0.1)
    assert not market.tradable[100:, 1].any() and np.isfinite(market.close[101, 1])


def test_corrections_settle_a_jump():
    prices = scaled(PRICES, ONE & since(100), 0.4)
    for more in ({}, {"ratio": [2.5]}):
        split = Market.from_prices(prices, corrections(100, "split", **more))
        np.testing.assert_allclose(split.close, CLEAN.close)
        assert split.raw_close[-1, 1] == prices.filter(ONE)["close"][-1]
    real = Market.from_prices(prices, corrections(100, "real"))
    assert real.tradable.all() and not real.findings
    new = Market.from_prices(prices, corrections(100, "new_security"))
    assert (new.symbols[2], new.ends[1], new.final_close[1]) == ("S001#2", 100, CLEAN.close[99, 1])
    for bar in (0, 100, 399):
        bad = Market.from_prices(PRICES, corrections(bar, "bad_print"))
        assert_same(bad, Market.from_prices(PRICES.filter(~(ONE & on(bar)))))
    first = Market.from_prices(scaled(PRICES, ONE & on(0), 7), corrections(0, "bad_print"))
    assert first.jumps[0].ratio == pytest.approx(7 * CLEAN.close[0, 1] / CLEAN.close[1, 1])
    misdated = corrections(100, "real").with_columns(DAY + timedelta(1))
    assert kinds(Market.from_prices(PRICES, misdated)) == ["unused_corrections"]


def test_a_jumps_share_of_the_profit():
    market = Market.from_prices(scaled(PRICES, ONE & since(100), 2.5))
    bar, symbol, price = np.array([90, 95]), np.array([1, 1]), CLEAN.close[[90, 95], 1]
    gain = 6 * (2.5 * CLEAN.close[100, 1] - CLEAN.close[99, 1])
    (held,) = jump_profits(market, bar, symbol, price, price * [10, -4], 399, 2 * gain)
    assert (held.profit, held.share) == pytest.approx((gain, 0.5))
    assert "makes up 50% of its profit" in jump_finding([held])[0].message
    assert not jump_profits(market, bar, symbol, price, price * [10, -10], 399, 1.0)


@pytest.mark.parametrize(
    ("prices", "last_fresh", "reason"),
    [
        (scaled(PRICES, ONE & on(399), 0.01), 398, "suspect"),
        (scaled(PRICES, ONE & since(398), 0.01), 397, "recent"),
        (PRICES.filter(~(ONE & since(385))), 384, "no price"),
        (PRICES.filter(~(ONE & since(50))), 49, "stopped trading"),
        (scaled(PRICES, ONE & since(395), CLEAN.close[395, 1] / pl.col("close")), 395, "stopped moving"),
    ],
)
def test_a_doubtful_last_price_is_named_with_its_reason(prices, last_fresh, reason):
    ((ticker, doubt),) = doubtful_prices(
        Market.from_prices(prices.with_columns(pl.col(OHLC).round(6)))
    ).items()
    assert (ticker, doubt.last_fresh) == ("S001", DAYS[last_fresh]) and reason in doubt.reason


@pytest.mark.parametrize("seed", range(8))
def test_a_dirtied_market_gives_the_clean_one(seed):
    dirty, clean = dirtied(PRICES, seed)
    assert_same(Market.from_prices(dirty), Market.from_prices(clean), rtol=1e-13)


@pytest.mark.parametrize("seed", range(4))
def test_a_market_cut_at_any_day_agrees_with_the_whole(seed):
    rng = np.random.default_rng(seed)
    prices = dirtied(random_prices(12, 400, seed, ragged=True), seed)[0]
    prices = scaled(prices, is_name("S005") & since(int(rng.integers(50, 300))), 0.2)
    prices = prices.filter(
        ~(is_name("S001", "S002") & (DAY.dt.day() == 9)), ~(is_name("S000") & since(60) & ~since(350))
    )
    whole = Market.from_prices(prices)
    for bar in {*rng.integers(20, 399, 6), *(jump.bar - back for jump in whole.jumps for back in (0, 1))}:
        part = Market.from_prices(prices.filter(whole.dates[bar].item() >= DAY))
        known = [whole.symbols.index(symbol) for symbol in part.symbols]
        assert part.dates.tolist() == whole.dates[: bar + 1].tolist()
        for name in (*MATRICES, "tradable"):
            np.testing.assert_array_equal(getattr(part, name), getattr(whole, name)[: bar + 1, known])
        assert (np.minimum(part.ends, bar + 1) == np.minimum(whole.ends[known], bar + 1)).all()
        at, column = np.nonzero(part.tradable)
        early = forward_return(part, at, column, 5, 1, "close")
        late = forward_return(whole, at, np.array(known)[column], 5, 1, "close")
        settled = late.end <= bar
        assert ((early.end <= bar) == settled).all()
        np.testing.assert_array_equal(early.value[settled], late.value[settled])
