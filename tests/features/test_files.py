from datetime import date

import numpy as np
import polars as pl
import pytest

from ml4t_assets.errors import InputError
from ml4t_assets.features.files import FeatureTable
from ml4t_assets.market.bars import Market
from ml4t_assets.market.reading import load_features
from ml4t_assets.market.reading.settings import FeatureLayout
from tests.markets import random_market


@pytest.mark.parametrize(
    ("day", "bars"), [(date(2015, 1, 2), 21), (date(2014, 12, 19), 12), (date(2010, 1, 4), 0)]
)
def test_a_row_from_before_the_first_price_has_already_aged(day, bars):
    table = FeatureTable(pl.DataFrame({"timestamp": [day], "rate": [1.0]}), max_age=20)
    assert np.isfinite(dict(table.as_known(random_market()))["rate"][:, 0]).sum() == bars


@pytest.fixture
def read(tmp_path):
    def read(text, **layout):
        (tmp_path / "file.csv").write_text(text, encoding="utf-8")
        return load_features(tmp_path / "file.csv", FeatureLayout(**layout)).table

    return read


DAYS = np.busday_offset("2020-01-02", np.arange(1100))
MARKET = Market(DAYS, ("A", "B"), np.ones((1100, 2)), np.ones((1100, 2)))


def on(table, name, *days, **settings):
    values = dict(FeatureTable(table, **settings).as_known(MARKET))[name]
    return np.nan_to_num(values[np.searchsorted(DAYS, np.array(days, "datetime64[D]")), 0], nan=-1).tolist()


@pytest.mark.parametrize(
    "header",
    [
        "tic,datadate,rdq,gvkey,x",
        "Ticker,Report Date,Publish Date,Fiscal Year,x",
        "ts_code,end_date,ann_date,report_type,x",
        "ticker,calendardate,datekey,firm_id,x",
        "symbol,date,fillingDate,cik,x",
        "symbol,date,Date of publication,fy,x",
        "symbol,period_end,report_date,sic,x",
        "symbol,fiscalDateEnding,reportedDate,SimFinId,x",
    ],
)
def test_a_row_is_known_when_published_and_an_identifier_is_no_feature(read, header):
    table = read(f"{header}\nA,20200331,20200505,2020,98\nA,20200630,20200804,2020,104\nA,20200930,,2020,7\n")
    assert FeatureTable(table).names == ["x"]
    assert on(table, "x", "2020-05-04", "2020-05-05", "2020-08-03", "2020-11-30") == [-1, 98, 98, 104]


@pytest.mark.parametrize("header", ["datadate", "period_end", "Fiscal Quarter Ending", "observation_date"])
@pytest.mark.parametrize("named", [False, True])
def test_a_periods_end_alone_needs_the_delay(read, header, named):
    text, columns = (
        f"tic,{header},x\nA,2020-03-31,98\nA,2020-06-30,104\n",
        {"timestamp": header} if named else {},
    )
    with pytest.raises(InputError, match="`lag: 63`"):
        read(text, columns=columns)
    assert on(read(text, columns=columns, lag=2), "x", "2020-04-01", "2020-04-02", lag=2) == [-1, 98]


def test_quarter_ends_beside_a_date_of_unknown_meaning_are_not_taken_for_publication(read):
    text = "symbol,date,seen,x\nA,2020-03-31,2020-05-05,98\nA,2020-06-30,2020-08-04,104\n"
    with pytest.raises(InputError, match="publication_date: seen"):
        read(text)
    assert on(read(text, columns={"publication_date": "seen"}), "x", "2020-05-04", "2020-05-05") == [-1, 98]


def test_daily_rows_keep_their_own_dates(read):
    merged = read("date,symbol,ann_date,x\n2020-03-02,A,2020-01-15,1\n2020-03-03,A,2020-01-15,2\n")
    assert on(merged, "x", "2020-02-28", "2020-03-02") == [-1, 1]
    assert on(read("datadate,x\n2020-03-02,1\n2020-03-03,2\n"), "x", "2020-03-02") == [1]


def test_dates_are_no_features_unless_asked_for(read):
    text = "date,updated,month,revenue,ret_1_year\n2020-03-02,20200115,3,20200199,0.5\n"
    assert FeatureTable(read(text)).names == ["revenue", "ret_1_year"]
    assert "season" in read(text, columns={"season": "month"}).columns


@pytest.mark.parametrize("columns", [{}, {"timestamp": "ann_date"}])
def test_a_restatement_counts_only_if_it_is_of_the_latest_period(read, columns):
    rows = (
        "A,20221028,20220930,100\nA,20230207,20221231,140\nA,20230313,20220930,95\nA,20230320,20221231,141\n"
    )
    table = read(f"ts_code,ann_date,end_date,x\n{rows}A,20230320,20220630,80\n", columns=columns)
    assert FeatureTable(table).names == ["x"]
    assert on(table, "x", "2023-03-14", "2023-03-20") == [140, 141]


def test_a_yearly_figure_stands_between_blanks_and_each_column_lapses_in_its_own_time(read):
    days = [f"{year}-{month:02}-15" for year in (2020, 2021) for month in (2, 5, 8, 11)]
    table = read(
        "date,symbol,yearly,quarterly\n"
        + "".join(f"{day},A,{at if at % 4 == 0 else ''},{at}\n" for at, day in enumerate(days))
    )
    assert on(table, "yearly", "2021-02-12", "2022-03-01", "2022-10-14") == [0, 4, -1]
    assert on(table, "quarterly", "2022-03-31", "2022-06-15") == [7, -1]
    assert on(table, "quarterly", "2023-06-15", max_age=500) == [7]
    (finding,) = FeatureTable(table).lapsed(MARKET)
    assert (
        "yearly, quarterly have lapsed for 1 names (A)" in finding.message and "2021-11-15" in finding.message
    )
    assert FeatureTable(table, max_age=5000).lapsed(MARKET) == []


@pytest.mark.parametrize("seed", range(5))
def test_later_rows_change_no_earlier_value(seed):
    random = np.random.default_rng(seed)
    days = np.sort(random.choice(DAYS, 40))
    columns = {
        "timestamp": days,
        "symbol": random.choice(["A", "B"], 40),
        "x": random.choice([np.nan, 1, 2, 3], 40),
    }
    table = pl.DataFrame(columns | {"period_end": days - random.integers(20, 200, 40)})
    whole, cut = (
        dict(FeatureTable(rows, 3).as_known(MARKET))["x"] for rows in (table, table.filter(days <= DAYS[600]))
    )
    np.testing.assert_array_equal(whole[:601], cut[:601])


def test_simfins_own_file(market_data):
    table = load_features(market_data / "us_fundamentals.csv").table
    assert table.row(0)[:4] == (date(2008, 12, 19), "A", date(2008, 10, 31), 363e6)
    assert len(FeatureTable(table).names) == 4
