"""Each vendor's conventions, on one invented history: a dividend of 4 on the third bar, and a 4-for-1 split."""

import numpy as np
import polars as pl
import pytest

from ml4t_assets.errors import InputError
from ml4t_assets.market.reading import Layout, load_chains, load_factors, load_prices

DAYS = np.busday_offset("2024-03-04", np.arange(8))
TRADED = np.array([102, 102.4, 98.6, 98.9, 24.8, 24.7, 24.75, 24.8])
VOLUME = np.array([100.0, 200, 300, 100, 800, 400, 400, 800])
DIVIDEND = np.array([0, 0, 4.0, 0, 0, 0, 0, 0])
SPLIT = np.array([1, 1, 1, 1, 4.0, 1, 1, 1])
LATER_SPLITS = 4 / SPLIT.cumprod()
RETURNS = np.r_[0, (SPLIT * (TRADED + DIVIDEND))[1:] / TRADED[:-1] - 1]
TOTAL = (1 + RETURNS).cumprod()
SPLIT_ADJUSTED = {"Close": TRADED / LATER_SPLITS, "Volume": VOLUME * LATER_SPLITS}
EARLY = np.roll(DIVIDEND, -1)

LAYOUTS = {
    "Qlib": {"$close": TOTAL, "$volume": VOLUME * TRADED / TOTAL, "$factor": TOTAL / TRADED},
    "Qlib with adjclose": {
        "close": TOTAL,
        "adjclose": 20 * TOTAL,
        "volume": VOLUME * TRADED / TOTAL,
        "factor": TOTAL / TRADED,
    },
    "Sharadar": SPLIT_ADJUSTED | {"closeadj": 24 * TOTAL, "closeunadj": TRADED},
    "Norgate total return": {
        "Close": 24 * TOTAL,
        "Volume": VOLUME * TRADED / (24 * TOTAL),
        "Unadjusted Close": TRADED,
    },
    "Norgate capital": SPLIT_ADJUSTED | {"Unadjusted Close": TRADED, "Dividend": EARLY / LATER_SPLITS},
    "early dividends": {"close": TRADED, "volume": VOLUME, "split": SPLIT, "dividend": EARLY},
    "Yahoo": SPLIT_ADJUSTED
    | {"Adj Close": 24 * TOTAL, "Dividends": DIVIDEND / 4, "Stock Splits": SPLIT * (SPLIT > 1)},
    "Yahoo without Adj Close": SPLIT_ADJUSTED
    | {"Dividends": DIVIDEND / 4, "Stock Splits": SPLIT * (SPLIT > 1)},
    "Alpha Vantage": {
        "close": TRADED,
        "volume": VOLUME,
        "adjusted_close": 24 * TOTAL,
        "split_coefficient": SPLIT,
    },
    "Compustat": {
        "prccd": TRADED,
        "cshtrd": VOLUME,
        "ajexdi": LATER_SPLITS,
        "trfd": TOTAL * LATER_SPLITS / TRADED,
    },
    "CRSP factors": {"PRC": -TRADED, "VOL": VOLUME, "CFACPR": LATER_SPLITS, "DIVAMT": DIVIDEND},
    "CRSP CIZ": {"DlyPrc": TRADED, "DlyVol": VOLUME, "DlyRet": RETURNS, "DlyDelFlg": "N"},
    "CSMAR": {"Clsprc": TRADED, "Dnshrtrd": VOLUME, "Dretwd": RETURNS},
    "Tushare": {"ts_code": "A", "close": TRADED, "vol": VOLUME / 100, "adj_factor": 700 * TOTAL / TRADED},
    "Tushare daily": {
        "ts_code": "A",
        "close": TRADED,
        "vol": VOLUME / 100,
        "pre_close": TRADED / (1 + RETURNS),
    },
    "baostock": {"close": TRADED, "volume": VOLUME, "preclose": TRADED / (1 + RETURNS), "tradestatus": 1},
}


@pytest.fixture
def read(tmp_path):
    def read(text, load=load_prices, **layout):
        (tmp_path / "file.csv").write_text(text, encoding="utf-8")
        return load(tmp_path / "file.csv", Layout(**layout))

    return read


def one_symbol(**columns):
    size = len(next(values for values in columns.values() if np.ndim(values)))
    return load_prices(pl.DataFrame({"date": DAYS[:size], **columns}, strict=False), Layout(symbol="A"))


@pytest.mark.parametrize("vendor", LAYOUTS)
def test_every_layout_gives_the_traded_price_and_the_total_return(vendor):
    table = one_symbol(**LAYOUTS[vendor]).table
    np.testing.assert_allclose(table["close"], TRADED)
    np.testing.assert_allclose(table["volume"], VOLUME)
    np.testing.assert_allclose(table["adj_close"] / table["adj_close"][0], TOTAL)


def test_the_range_follows_the_close_and_a_constant_factor_is_qlibs():
    table = one_symbol(close=[1.0, 1.02], high=[1.01, 1.03], factor=[0.02, 0.02]).table
    assert table.select("close", "high").rows() == [pytest.approx((50, 50.5)), pytest.approx((51, 51.5))]


def test_a_split_that_the_adjusted_close_missed_is_not_undone():
    assert one_symbol(close=[100, 50], adj_close=[100, 50], split=[1, 2]).table["close"].to_list() == [
        100,
        50,
    ]


def test_a_factor_that_restarts_is_no_loss():
    reading = one_symbol(close=[60, 60.4, 30.1, 30.3, 30.2, 33, 33.1], adj_factor=[1, 1, 2, 2, 2, 1, 1])
    assert reading.table["adj_close"].to_list() == [60, 60.4, 60.2, 60.6, 60.4, 66, 66.2]
    assert "did not follow, left out (1): A on 2024-03-11" in reading.findings[0].message


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        (
            {
                "mthprc": [10, 10, 5],
                "mthret": [0, 0, -0.5],
                "mthdelflg": list("NNP"),
                "delret": [None, None, -0.5],
            },
            [None, None, 0],
        ),
        ({"mthprc": [10, 10, 4], "mthret": [0, 0, -0.6], "delret": [-0.5] * 3}, [None, None, 0]),
        (
            {
                "mthprc": [10, 10, None],
                "mthret": [0, 0, -0.5],
                "mthdelflg": list("NNA"),
                "delret": [None, None, -0.5],
            },
            [None, -0.5],
        ),
        ({"dlyprc": [10, 10, 0], "dlyret": [0, 0, -0.66], "dlydelflg": list("NNY")}, [None, -0.66]),
        ({"dlyprc": [10, 10, None], "dlyret": [0, 0, -1]}, [None, -1]),
        (
            {
                "dlyprc": [10, 10, 7],
                "dlyret": [0, 0, -0.3],
                "dlydelflg": list("NNY"),
                "delret": [None, -0.3, None],
            },
            [None, None, 0],
        ),
        ({"dlyprc": [10, 9], "dlyret": [0, -0.1], "delret": [None, -0.3]}, [None, -0.3]),
        ({"prc": [10, 9], "ret": [0, -0.1], "dlret": [0, -0.3]}, [None, -0.3]),
        ({"close": [10, 9, None, 170, 171], "delisting_return": [0, 0, -0.3, 0, -1]}, [None, -0.3, None, -1]),
    ],
)
def test_a_delisting_return_is_left_to_book_exactly_once(columns, expected):
    assert one_symbol(**columns).table["delisting_return"].to_list() == expected


def test_a_column_filled_with_zeros_delists_no_name_that_still_trades():
    days = np.busday_offset("2024-03-04", np.arange(20))
    lengths = {"ALIVE": 20, "BOUGHT": 5, "LATE": 19}
    rows = pl.concat(pl.DataFrame({"date": days[:n], "symbol": name}) for name, n in lengths.items())
    table = load_prices(rows.with_columns(close=10.0, delisting_return=0.0)).table
    assert table.drop_nulls("delisting_return").select("symbol", "timestamp").rows() == [
        ("BOUGHT", days[4].item())
    ]


def test_a_suspended_bar_has_no_volume_or_else_no_price():
    flags = {"close": [10, 10, 13], "tradestatus": [1, 0, 1]}
    assert one_symbol(**flags, volume=[9, None, 9]).table["volume"].to_list() == [9, 0, 9]
    assert one_symbol(**flags).table["close"].to_list() == [10, 13]


def test_a_missing_day_or_a_bad_print_is_not_taken_for_an_ex_date():
    closes = np.array([10, 10.2, 9.9, 10_000, 10.1, 10, 10.1, 10.2])
    previous = np.r_[10, np.where(closes > 100, 10, closes)[:-1]]
    frame = pl.DataFrame({"trade_date": DAYS, "ts_code": "A", "close": closes, "pre_close": previous})
    whole = frame.with_columns(ts_code=pl.lit("B"))
    table = load_prices(pl.concat([frame.filter(pl.col("close") != 9.9), whole])).table
    assert table["adj_close"].equals(table["close"])


def test_nse_shares_are_told_from_a_companys_bonds(read):
    text = "SYMBOL,SERIES,TIMESTAMP,CLOSE,TOTTRDQTY\nAAA,N1,02-JAN-2023,1010,5\n"
    text += "AAA,EQ,02-JAN-2023,50,900\nBOND,GS,02-JAN-2023,99,1\n"
    assert read(text).table["close"].to_list() == [50, 99]


@pytest.mark.parametrize("units", ["Volume AAA,Volume USDT", "Volume USDT,Volume AAA"])
def test_a_coins_volume_counts_coins(read, units):
    volumes = "2000,20400" if units.startswith("Volume AAA") else "20400,2000"
    text = f"https://www.example.com\nunix,date,symbol,close,{units}\n"
    text += f"1609286400000,2020-12-30 00:00:00,AAA/USDT,10.3,{volumes}\n"
    assert read(text).table["volume"].to_list() == [2000]


@pytest.mark.parametrize("codes", [["600901"], ["600901", "600902"]])
def test_a_long_file_under_unknown_headers_is_not_read_as_wide(read, codes):
    rows = "".join(f"{code},2020-01-0{day},11.{day},{code[-1]}.{day}\n" for code in codes for day in (2, 3))
    assert read(f"Stkcd,Trddt,Opnprc,Clsprc\n{rows}").table["symbol"].unique().sort().to_list() == codes
    with pytest.raises(InputError, match="symbol=HEADER,close=HEADER"):
        read(f"Kode,Tanggal,Buka,Tutup\n{rows}")


FRENCH = """An invented preamble, in which a sentence has a comma.
Missing data are indicated by -99.99 or -999.

  Average Value Weighted Returns -- Monthly
,Mkt-RF,SMB,RF
202201,   -5.10,  -99.99,    0.01
202202,   -1.40,    -999,    0.01
202203,    2.60,   -0.90,    0.02

  Average Equal Weighted Returns -- Monthly
,Mkt-RF,SMB,RF
202201,    1.10,    1.20,    0.01

 Annual Factors: January-December
,Mkt-RF,SMB,RF
  2022,  -14.20,   -3.10,    1.20

Copyright 2023 Example
"""


def test_frenchs_files_read_as_downloaded(read):
    reading = read(FRENCH, load_factors)
    assert reading.table.drop("timestamp").rows() == [
        (-5.1, None, 0.01),
        (-1.4, None, 0.01),
        (2.6, -0.9, 0.02),
    ]
    assert "stacks 3 tables" in reading.findings[0].message
    assert read(FRENCH, load_factors, sheet="equal weighted").table["SMB"].to_list() == [1.2]
    assert read("date,mom\n2022-01-03,-99.99\n2022-01-04,1\n", load_factors).table["mom"].to_list() == [
        None,
        1,
    ]
    with pytest.raises(InputError, match="line 8, column 'Mkt-RF'"):
        read(FRENCH.replace("2.60", "2.6o"), load_factors)
    with pytest.raises(InputError, match="stacks 3 tables, and holds returns, not prices"):
        read(FRENCH)


def test_nse_and_optionmetrics_chains(read):
    nse = (
        "TradDt,FinInstrmTp,TckrSymb,XpryDt,StrkPric,OptnTp,ClsPric\n2023-01-02,STO,AAA,2023-01-25,50,CE,1.9\n"
        "2023-01-02,STO,AAA,2023-01-25,50,PE,1.6\n2023-01-02,STF,AAA,2023-01-25,,,50.45\n"
    )
    reading = read(nse, load_chains)
    assert reading.table.select("is_call", "close").rows() == [(True, 1.9), (False, 1.6)]
    assert reading.findings[0].kind == "futures_rows"
    ivy = "date,symbol,exdate,cp_flag,strike_price,best_bid,best_offer,ticker\n"
    ivy += "2020-01-02,AAQ.BF,2020-02-21,C,300000,11,11.2,AAPL\n"
    assert read(ivy, load_chains).table.select("symbol", "strike").rows() == [("AAPL", 300)]
