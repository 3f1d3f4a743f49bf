"""Portfolios, benchmarks and what can be traded, through `evaluate`."""

import numpy as np
import polars as pl
import pytest
from pytest import approx

from ml4t_assets import evaluate, portfolio
from ml4t_assets.errors import InputError
from tests.api.test_evaluate import DAYS, prices, scores
from tests.studies import ml4t_json

NAMES = [f"S{number:02}" for number in range(20)]
DATES = np.busday_offset("2020-01-02", np.arange(300))


def long_table(column, matrix, names=NAMES):
    keys = {"timestamp": DATES.repeat(len(names)), "symbol": names * len(DATES)}
    return pl.DataFrame(keys | {column: matrix.ravel()})


@pytest.fixture(scope="module")
def rising():
    """A market that gains 25% a year, its index, and scores with skill."""
    rng = np.random.default_rng(0)
    own = rng.normal(0, 0.01, (300, 20))
    close = 50 * np.exp((own + rng.normal(0.001, 0.003, (300, 1))).cumsum(axis=0))
    skilled = np.roll(own, -2, axis=0) + rng.normal(0, 0.04, own.shape)
    index = long_table("close", close.mean(axis=1), ["INDEX"])
    return long_table("score", skilled), long_table("close", close), index


def with_bars(name, rows):
    """One name's open, high, low, close and volume, beside another that trades quietly."""
    quiet = [("BBB", day, 20, 20.2, 19.9, 20 + bar / 100, 900) for bar, day in enumerate(DAYS[: len(rows)])]
    own = [(name, day, *row) for day, row in zip(DAYS, rows, strict=False)]
    return pl.DataFrame(
        own + quiet, ["symbol", "date", "open", "high", "low", "close", "volume"], orient="row", strict=False
    )


@pytest.mark.parametrize(
    "rows",
    [
        [
            (10.0, 10.0, 10.0, 10.0, 900),
            *[(10, 10, 10, 10, 0)] * 2,
            (12, 13, 12, 13, 900),
            (13, 13.1, 12.9, 13, 900),
        ],
        [
            (10.0, 10.1, 9.9, 10.0, 9000),
            *[(p, p, p, p, 100) for p in (11, 12.1, 13.31)],
            (13.5, 13.6, 13.2, 13.31, 9000),
        ],
    ],
    ids=["suspended", "locked"],
)
def test_a_rise_that_could_not_be_bought_is_not_earned(rows):
    result = evaluate(scores(AAA=[2], BBB=[1]), with_bars("AAA", rows), top_k=1, horizon=3)
    assert result.total_return == approx(0)
    assert any("had to wait" in finding for finding in result.findings)


def test_what_could_not_be_sold_pays_for_nothing():
    market = prices(A=[10, 10, 10, "-", "-", "-", 10], B=[20, 20, 20, 20, 22, 22, 22])
    result = evaluate(scores(A=[2, "-", 1], B=[1, "-", 2]), market, top_k=1, horizon=3, rebalance=1)
    assert result.total_return == approx(0)


def test_a_change_of_unit_is_no_loss_and_is_named():
    market = prices(A=[612, 609, 605, 5.85, 5.87], B=[20, 20.01, 20.02, 20.03, 20.04])
    result = evaluate(scores(A=[2], B=[1]), market, top_k=1, horizon=3)
    assert result.total_return == approx(587 / 609 - 1)
    assert any("unit" in finding and "A" in finding for finding in result.findings)


def test_an_order_waits_for_its_market_to_open():
    days = np.arange("2024-03-01", "2024-03-23", dtype="datetime64[D]")
    weekdays = days[np.is_busday(days)].tolist()
    coins = prices(days=days.tolist(), BTC=100 + np.arange(22) / 10, ETH=50 + np.arange(22) / 10)
    shares = prices(days=weekdays, A=10 * 1.01 ** np.arange(16), B=20 + np.arange(16) / 100)
    fridays = scores(days=weekdays[:11:5], A=[2] * 3, B=[1] * 3)
    result = evaluate(fridays, pl.concat([coins, shares]), top_k=1, horizon=7, rebalance=1)
    assert result.nav["2024-03-15"] == approx(1.01**9)


def test_a_book_that_takes_no_active_risk_has_no_information_ratio():
    days = np.busday_offset("2024-03-04", np.arange(5))
    prices = pl.DataFrame({"date": days, "A": 10.0, "B": 20 + 0.01 * np.arange(5)})
    scores = pl.DataFrame({"date": days[[0, 0]], "symbol": ["A", "B"], "score": [2, 1]})
    result = evaluate(scores, prices, horizon=3, top_k=1)
    assert 0 < result.tracking_error < 1e-5
    assert np.isnan(result.information_ratio)


def test_a_long_book_is_measured_against_its_index(rising):
    given, market, index = rising
    result = evaluate(given, market, horizon=1, top_k=4, benchmark=index, cost_bps=3)
    nav, level = np.array(list(result.nav.values())), index["close"].to_numpy()
    nav[1] = 1
    active = (nav[2:] / nav[1:-1]) - (level[2:] / level[1:-1])
    assert result.tracking_error == approx(active.std(ddof=1) * 252**0.5)
    assert result.information_ratio == approx(active.mean() / active.std(ddof=1) * 252**0.5)
    assert result.gross_sharpe == evaluate(given, market, horizon=1, top_k=4).sharpe

    even = evaluate(given, market, horizon=1, top_k=4, benchmark=index, cost_bps=result.break_even_bps)
    assert 1 + even.total_return == approx(level[-1] / level[1], rel=1e-5)


def test_equal_weights_pay_the_break_even_cost_too(rising):
    cheap, dear = (evaluate(*rising[:2], horizon=1, top_k=4, cost_bps=level) for level in (0, 100))
    assert cheap.break_even_bps == dear.break_even_bps > 0
    even = evaluate(*rising[:2], horizon=1, top_k=4, cost_bps=cheap.break_even_bps)
    assert even.active_return == approx(0, abs=1e-4)


def test_a_book_that_trades_no_more_than_its_benchmark_never_breaks_even():
    days = np.busday_offset("2024-03-04", np.arange(6))
    prices = pl.DataFrame({"date": days, "A": [10, 10, 10.5, 10.4, 11, 11.5], "B": 20.0}, strict=False)
    scores = pl.DataFrame({"date": days.repeat(2), "symbol": ["A", "B"] * 6, "score": [2, 1] * 6})
    assert evaluate(scores, prices, horizon=1, top_k=1).break_even_bps == np.inf


def test_a_rising_market_pays_for_no_costs_of_a_book_that_trails_it(rising):
    given, market, _ = rising
    result = evaluate(given.with_columns(-pl.col("score") * 0.1), market, horizon=5, top_k=10)
    assert (result.total_return > 0, result.active_return < 0, result.break_even_bps) == (True, True, 0)


def test_a_long_short_book_breaks_even_where_it_compounds_to_nothing(rising):
    given, market, index = rising
    result = evaluate(given, market, horizon=1, benchmark=index)
    assert (result.benchmark, result.information_ratio) == ("cash", approx(result.sharpe))
    assert evaluate(given, market, horizon=1, cost_bps=result.break_even_bps).total_return == approx(
        0, abs=1e-5
    )


def test_interest_on_cash_adds_to_the_return_and_not_to_the_sharpe_ratio(rising):
    without, paid = (evaluate(*rising[:2], interest_bps=rate) for rate in (0, 500))
    assert (paid.cagr - without.cagr, paid.sharpe) == approx((0.05, without.sharpe), abs=0.01)


def test_neutral_scores_rank_names_within_their_sectors(rising, tmp_path):
    given, market, _ = rising
    sectors = pl.DataFrame({"symbol": NAMES, "sector": ["Oil", "Gas"] * 10})
    tilted = given.with_columns(pl.col("score") + pl.col("symbol").is_in(NAMES[::2]) * 5)
    entry = {"rule": "top_k", "k": 4, "neutral": "sector"}
    plain, biased = (evaluate(each, market, portfolio=entry, groups=sectors) for each in (given, tilted))
    assert biased.nav == approx(plain.nav)


def test_a_plugin_trades_as_the_rule_that_it_copies(rising):
    @portfolio
    def best(scores):
        return dict.fromkeys(sorted(scores, key=scores.get)[-4:], 0.25)

    assert evaluate(*rising[:2], portfolio=best).nav == approx(evaluate(*rising[:2], top_k=4).nav)


def test_the_conformal_allocator_gives_less_to_a_name_with_wider_outcomes(rising, tmp_path):
    given, market, _ = rising
    wild = market.with_columns(close=pl.when(symbol="S00").then(pl.col("close") ** 3).otherwise("close"))
    entry = {"rule": "top_k", "k": 20, "allocator": "conformal_weighted"}
    evaluate(given, wild, portfolio=entry, weights=tmp_path / "weights.csv")
    last = pl.read_csv(tmp_path / "weights.csv").tail(20)["weight"]
    assert last[0] / last[1:].mean() == approx(1 / 3, rel=0.25)


def test_the_weights_never_replace_an_input(tmp_path):
    with pytest.raises(InputError, match="overwrite"):
        evaluate(tmp_path / "scores.csv", "prices.csv", weights=tmp_path / "scores.csv")


def test_the_command_takes_a_portfolio_groups_and_a_benchmark_and_writes_the_weights(rising, tmp_path):
    paths = [tmp_path / f"{name}.csv" for name in ("scores", "prices", "index", "sectors", "weights")]
    sectors = pl.DataFrame({"symbol": NAMES, "sector": ["Oil", "Gas"] * 10})
    for table, path in zip([*rising, sectors], paths, strict=False):
        table.write_csv(path)
    entry = "{rule: top_k, k: 4, hold_until: 10, neutral: [sector]}"
    files = [
        item
        for pair in zip(("--prices", "--benchmark", "--groups", "--weights"), paths[1:], strict=True)
        for item in pair
    ]
    printed = ml4t_json("evaluate", paths[0], *files, "--portfolio", entry, "--buy-bps", 5, "--sell-bps", 15)
    result = evaluate(
        *rising[:2], portfolio=entry, groups=sectors, benchmark=rising[2], buy_bps=5, sell_bps=15
    )
    for name in ("information_ratio", "tracking_error", "break_even_bps"):
        assert printed[name] == approx(getattr(result, name))
    weights = pl.read_csv(paths[-1])
    assert (weights.columns, len(weights), set(weights["weight"])) == (
        ["timestamp", "symbol", "weight"],
        240,
        {0.25},
    )
