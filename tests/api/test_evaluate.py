"""Outside scores, on cases small enough to work out on paper."""

import math
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from scipy.stats import spearmanr

from ml4t_assets import evaluate
from ml4t_assets.errors import InputError
from tests.markets import random_prices
from tests.studies import ml4t, ml4t_json

DAYS = np.busday_offset("2024-03-04", np.arange(30)).tolist()


def table(value, days=DAYS, **series):
    rows = [
        (day, name, x) for name, xs in series.items() for day, x in zip(days, xs, strict=False) if x != "-"
    ]
    return pl.DataFrame(rows, {"timestamp": pl.Date, "symbol": pl.String, value: pl.Float64}, orient="row")


def prices(**series):
    return table("close", **series)


def scores(**series):
    return table("score", **series)


def one_bar(returns, **given):
    """Score on day 1, fill on day 2, and earn these returns on day 3."""
    closes = {name: [10, 10, 10 * (1 + change)] for name, change in zip("ABCD", returns, strict=False)}
    return scores(**{name: [score] for name, score in given.items()}), prices(**closes)


def test_a_decision_fills_one_bar_later():
    result = evaluate(scores(A=[2], B=[1]), prices(A=[100, 110, 99], B=[5, 5, 5]), horizon=1, top_k=1)
    assert list(result.nav.values()) == pytest.approx([1, 1, 0.9])


@pytest.mark.parametrize("missing", [math.nan, None])
def test_a_missing_score_is_never_ranked(missing):
    case = one_bar([0.03, -0.05, 0.01, 0.02], A=3, B=missing, C=2, D=1)
    result = evaluate(*case, horizon=1, top_k=1, long_short=True)
    assert (result.ic_daily_mean, result.total_return) == pytest.approx((0.5, 0.01))


def test_ties_share_the_weight():
    result = evaluate(*one_bar([0.04, 0.01, 0.03, 0.02], A=3, B=2, C=2, D=1), horizon=1, top_k=2)
    assert (result.ic_daily_mean, result.total_return) == pytest.approx((0.6325, 0.03), abs=5e-5)


@pytest.mark.parametrize("top_k", [None, 1])
def test_a_constant_score_holds_nothing(top_k):
    result = evaluate(*one_bar([0.01, 0.02, 0.03], A=0.1, B=0.1, C=0.1), horizon=1, top_k=top_k)
    assert (result.total_return, result.ic_n_days, result.ic_n_undefined) == (0, 0, 1)
    assert math.isnan(result.ic_daily_mean)


def test_a_delisted_name_keeps_its_loss():
    market = prices(A=[10, 8], B=[10, 11, 12], C=[1, 1, 1])
    result = evaluate(scores(A=[1], B=[1], C=[0]), market, lag=0, top_k=2)
    assert list(result.nav.values()) == pytest.approx([1, 0.95, 1.0])


def test_a_name_without_prices_is_ranked_and_not_traded():
    result = evaluate(*one_bar([0.1, 0.2], A=2, B=1, Z=3), horizon=1, top_k=2)
    assert result.total_return == pytest.approx(0.05)
    assert any("Z" in finding for finding in result.findings)


def test_ruin_ends_the_run():
    market = prices(A=[10, 15, 25, 8], B=[1, 1, 1, 1])
    result = evaluate(scores(A=[0], B=[1]), market, lag=0, top_k=1, long_short=True)
    assert (result.solvent, result.total_return, list(result.nav.values())) == (False, -1, [1, 0.5, 0])


def test_a_zero_price_is_missing():
    result = evaluate(scores(A=[1], B=[0]), prices(A=[10, 0, 10], B=[1, 1, 1]), lag=0, top_k=1)
    assert list(result.nav.values()) == [1, 1, 1]


@pytest.mark.parametrize(("gap", "sharpe"), [(1, 8.695), (7, 3.950), (30, 1.897)])
def test_sharpe_follows_the_spacing_of_the_bars(gap, sharpe):
    days = [date(2024, 3, 4) + timedelta(gap * bar) for bar in range(5)]
    market = prices(days=days, A=np.cumprod([1, 1.02, 0.99, 1.03, 1]), B=[1] * 5)
    assert evaluate(scores(A=[1], B=[0]), market, lag=0, top_k=1).sharpe == pytest.approx(sharpe, abs=1e-3)


def test_a_weekend_score_is_first_known_on_monday():
    market = prices(A=[1, 1, 1, 1, 1, 2, 4, 12], B=[1] * 8)
    result = evaluate(scores(days=[date(2024, 3, 9)], A=[1], B=[0]), market, horizon=1, top_k=1)
    assert result.nav == {"2024-03-11": 1, "2024-03-12": 1, "2024-03-13": 3}


@pytest.mark.parametrize(
    ("given", "options", "message"),
    [
        (scores(days=[date(2020, 1, 6)], A=[1], B=[2]), {}, "Give prices for the dates"),
        (scores(X=[1], Y=[2]), {}, "Spell the symbols alike"),
        (scores(A=[1], B=[2]), {"horizon": 0}, "horizon"),
        (scores(A=[1], B=[2]), {"top_k": 2, "long_short": True}, "top"),
        (scores(A=[1], B=[2]), {"top_k": 1, "portfolio": "demeaned"}, "either"),
        (scores(A=[1], B=[2]), {"portfolio": "{rule: top_k}"}, "portfolio.k: this key is required"),
        (scores(A=[1], B=[2]), {"portfolio": "{k: 1}"}, "portfolio.rule: this key is required"),
        (scores(A=[1], B=[2]), {"portfolio": "optimizer"}, "Did you mean 'optimiser'"),
        (scores(A=[1], B=[2]), {"portfolio": "{rule: top_k, k: 1, neutral: sector}"}, "needs a `groups`"),
        (scores(A=[1], B=[2]), {"by_bps": 1}, "Did you mean 'buy_bps'"),
        (
            scores(A=[1], B=[2]),
            {"top_k": 1, "benchmark": prices(days=DAYS[20:], X=[1, 2])},
            "no return on any",
        ),
    ],
)
def test_bad_input_names_its_cause(given, options, message):
    with pytest.raises(InputError, match=message):
        evaluate(given, prices(A=[1, 2, 3], B=[1, 2, 4]), **options)


def test_the_command_agrees_with_pandas_frames_and_with_scipy(tmp_path):
    market = random_prices(n_dates=80, ragged=True)
    given = market.select("timestamp", "symbol", score=np.random.default_rng(1).normal(size=len(market)))
    market.write_csv(tmp_path / "prices.csv")
    given.write_csv(tmp_path / "scores.csv")
    printed = ml4t_json(
        "evaluate", tmp_path / "scores.csv", "--prices", tmp_path / "prices.csv", "--cost-bps", 5
    )
    result = evaluate(given.to_pandas(), market.to_pandas(), cost_bps=5)
    assert printed["nav"] == pytest.approx(result.nav)

    close = market.to_pandas().pivot(index="timestamp", columns="symbol", values="close")
    forward = close.ffill().shift(-6) / close.shift(-1) - 1
    wide = given.to_pandas().pivot(index="timestamp", columns="symbol", values="score")
    ics = [spearmanr(wide.loc[day], forward.loc[day], nan_policy="omit")[0] for day in close.index[:-6]]
    assert (printed["ic_daily_mean"], printed["ic_n_days"]) == pytest.approx((np.mean(ics), len(ics)))
    assert ml4t("evaluate", tmp_path / "absent.csv", "--prices", tmp_path / "prices.csv").returncode == 3
