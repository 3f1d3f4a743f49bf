import numpy as np
import polars as pl
import pytest

from ml4t_assets.errors import InputError
from ml4t_assets.evaluation.factors import Factors

DAYS = np.busday_offset("2020-01-06", np.arange(300))
MARKET = np.random.default_rng(0).normal(0, 0.01, 300)


def table(scale=1.0, **columns):
    return pl.DataFrame(
        {"timestamp": DAYS, "mkt": scale * MARKET, "RF": scale * np.full(300, 1e-4)} | columns
    )


@pytest.mark.parametrize(("scale", "units"), [(1, "fractions"), (100, "percent")])
def test_percent_and_fractions_read_alike(scale, units):
    factors = Factors.read(table(scale))
    assert (factors.units, factors.names) == (units, ["mkt"])
    np.testing.assert_allclose(factors.on(DAYS)[:, 0], MARKET, atol=1e-14)
    np.testing.assert_allclose(factors.interest(DAYS), 1e-4)


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        (table(10), "units are unclear"),
        (table(10_000), "units are unclear"),
        (table(mkt=100 * np.cumprod(1 + MARKET)), "looks like a level"),
        (table(RF=np.full(300, 0.03)), "too large"),
        (table(symbol=["A"] * 300), "symbol column"),
        (table()[::21], "fewer bars"),
    ],
)
def test_a_file_that_could_be_misread_is_refused(given, cause):
    with pytest.raises(InputError, match=cause):
        Factors.read(given).on(DAYS)


def test_daily_factors_are_compounded_onto_weekly_bars():
    weekly = Factors.read(table()).on(DAYS[4::5])[:, 0]
    np.testing.assert_allclose(weekly, (1 + MARKET).reshape(-1, 5).prod(axis=1) - 1, atol=1e-14)


def test_a_break_between_folds_and_the_end_of_the_file_invent_nothing():
    kept = np.r_[0:50, 150:300]
    factors = Factors.read(table()[:280])
    expected = np.where(kept < 280, MARKET[kept], np.nan)
    np.testing.assert_allclose(factors.on(DAYS[kept])[:, 0], expected, atol=1e-14)


def test_the_french_library_is_in_percent(market_data):
    factors = Factors.read(pl.read_parquet(market_data / "factors_daily.parquet"))
    assert factors.units == "percent"
    assert factors.on(np.array(["1987-10-16", "1987-10-19", "1987-10-20"], "datetime64[D]"))[
        1, 0
    ] == pytest.approx(-0.174, abs=0.002)


MONTHS = np.datetime64("2000-01") + np.arange(60)
STAMPS = {
    "first day": MONTHS.astype("datetime64[D]"),
    "last day": (MONTHS + 1).astype("datetime64[D]") - 1,
    "last trading day": np.busday_offset((MONTHS + 1).astype("datetime64[D]") - 1, 0, roll="backward"),
}


@pytest.mark.parametrize("factors", STAMPS)
@pytest.mark.parametrize("bars", STAMPS)
def test_months_are_matched_however_either_file_stamps_them(factors, bars):
    given = Factors.read(pl.DataFrame({"timestamp": STAMPS[factors], "mkt": 4 * MARKET[:60]}))
    kept = np.r_[1:20, 38:60]
    np.testing.assert_allclose(given.on(STAMPS[bars][kept])[:, 0], 4 * MARKET[kept], atol=1e-14)


def test_bars_stamped_on_their_first_day_get_their_own_days_factors():
    np.testing.assert_allclose(Factors.read(table()).on(DAYS[::5]), Factors.read(table()).on(DAYS[4::5]))
    firsts = np.arange("2020-02", "2020-12", dtype="datetime64[M]")
    expected = [np.prod(1 + MARKET[DAYS.astype("datetime64[M]") == month]) - 1 for month in firsts]
    np.testing.assert_allclose(Factors.read(table()).on(firsts.astype("datetime64[D]"))[:, 0], expected)
