from datetime import date

import numpy as np
import polars as pl
import pytest

from ml4t_assets.market.bars import Market
from ml4t_assets.market.calendar import bars_per_year, period_ends
from ml4t_assets.market.universe import UniverseRules, eligibility, longest_histories
from ml4t_assets.panel.grid import Grid
from tests.markets import random_prices

PRICES = random_prices(n_dates=700, ragged=True)
MARKET = Market.from_prices(PRICES)


def wide(column):
    return PRICES.to_pandas().pivot(index="timestamp", columns="symbol", values=column)


def test_price_and_liquidity_rules_agree_with_pandas():
    close = wide("close")
    traded = (close * wide("volume")).fillna(0).where(close.notna().cummax())
    expected = (close > 60) & (traded.rolling(21).mean() > 5e7)
    assert 0.2 < expected.to_numpy().mean() < 0.8
    assert (
        eligibility(MARKET, UniverseRules(min_price=60, min_dollar_volume=5e7)) == expected.to_numpy()
    ).all()


def test_prior_year_liquidity_reads_only_the_year_before():
    traded = wide("close") * wide("volume")
    years = traded.groupby(traded.index.year)
    liquid = ((years.mean() >= 5e7) & (years.count() >= 200)).shift(1, fill_value=False)
    expected = liquid.loc[traded.index.year].to_numpy() & traded.notna().to_numpy()
    assert expected.any()
    assert (
        eligibility(MARKET, UniverseRules(min_dollar_volume=5e7, liquidity="prior_year")) == expected
    ).all()


@pytest.mark.parametrize(("liquidity", "first"), [("trailing", 0), ("prior_year", 12)])
def test_liquidity_spans_the_same_time_on_monthly_bars(liquidity, first):
    monthly = Market.from_prices(
        random_prices(3, 700).filter(pl.col("timestamp").is_in(MARKET.dates[10::22].tolist()))
    )
    eligible = eligibility(monthly, UniverseRules(min_dollar_volume=1, liquidity=liquidity))
    assert eligible[first:].all() and not eligible[:first].any()


def test_membership_includes_both_ends_and_may_be_open():
    spells = [("S000", date(2015, 1, 5), date(2015, 1, 7)), ("S001", date(2017, 9, 7), None)]
    members = pl.DataFrame(spells, ["symbol", "start", "end"], orient="row")
    bars, symbols = np.nonzero(eligibility(MARKET, UniverseRules(), members))
    assert (bars.tolist(), symbols.tolist()) == ([1, 2, 3, 699], [0, 0, 0, 1])


def test_the_longest_histories_tie_by_name():
    assert longest_histories(PRICES, 2) == ["S000", "S001"]


@pytest.mark.parametrize("period", ["week_end", "month_end"])
def test_a_holiday_skips_no_period(period):
    days = np.array(["2024-03-27", "2024-03-28", "2024-04-01", "2024-04-02"], "datetime64[D]")
    assert period_ends(days, period).tolist() == [False, True, False, False]


def test_a_week_may_span_two_years():
    days = np.array(["2024-12-27", "2024-12-30", "2025-01-02", "2025-01-06"], "datetime64[D]")
    assert period_ends(days, "week_end").tolist() == [True, False, True, False]


def test_a_market_that_never_closes_has_365_bars_a_year():
    assert bars_per_year(np.datetime64("2024-01-01") + np.arange(60)) == 365


def test_friday_overlaps_count_the_weeks_that_a_holiday_shortens():
    days = np.busday_offset("2024-01-01", np.arange(25), holidays=["2024-01-15", "2024-01-26"])
    grid = Grid.of(days, ("A",), np.ones((25, 1), bool), "friday")
    assert grid.overlaps(5) == {-4: 1, 0: 1, 1: 1}
