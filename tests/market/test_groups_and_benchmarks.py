from datetime import date

import numpy as np
import polars as pl
import pytest
from pydantic import TypeAdapter

from ml4t_assets.errors import InputError
from ml4t_assets.market.bars import Market
from ml4t_assets.market.benchmark import Benchmark
from ml4t_assets.market.groups import Groups
from ml4t_assets.market.reading import (
    Layout,
    load_benchmark,
    load_corrections,
    load_groups,
    load_prices,
    load_weights,
)
from ml4t_assets.market.symbols import symbol_positions, unmatched
from ml4t_assets.study.files import BenchmarkEntry

DAYS = np.busday_offset("2024-03-04", np.arange(4))


def market_of(days=DAYS, **closes):
    return Market.from_prices(load_prices(pl.DataFrame({"date": days, **closes}, strict=False)).table)


@pytest.fixture
def saved(tmp_path):
    def save(text):
        (tmp_path / "file.csv").write_text(text, encoding="utf-8")
        return tmp_path / "file.csv"

    return save


def named(groups, column):
    return np.array([*groups.names(column), ""])[groups.codes(column)].T.tolist()


@pytest.mark.parametrize("last", ["XOM US Equity", "SUM"])
def test_a_last_row_of_words_is_a_group_and_a_note_under_it_is_not(saved, last):
    read = load_groups(saved(f"symbol,sector\nA,Tech\nBRK B,Banks\n{last},Energy\nSource: a vendor\n"))
    assert dict(read.table.select("symbol", "sector").rows()) == {
        "A": "Tech",
        "BRK B": "Banks",
        last: "Energy",
    }
    assert [(finding.kind, finding.count) for finding in read.findings] == [("footnotes", 1)]


def test_a_group_holds_from_its_date_and_never_before(saved):
    text = "date,ticker,sector\n2020-01-01,A,Energy\n2024-03-06,A,Banks\n2024-03-05,brk.b,banks\n2030-01-01,C,Later\n"
    market = market_of(**{"A": 10.0, "BRK-B": 11.0, "C": 12.0})
    groups = Groups.on(load_groups(saved(text)).table, market)
    assert groups.names("sector") == ("Banks", "Energy")
    assert named(groups, "sector") == [["Energy"] * 2 + ["Banks"] * 2, [""] + ["Banks"] * 3, [""] * 4]
    with pytest.raises(InputError, match="sector"):
        groups.codes("sectr")


def test_undated_groups_keep_codes_as_text_and_leave_out_amounts_and_dates(saved):
    text = "Symbol,GICS,Region,Date added,Cap\nA,45,NA,2024-03-06,1.5\nB,10,n/a,2001-01-02,2.5\n"
    groups = Groups.on(load_groups(saved(text)).table, market_of(A=10.0, B=11.0))
    assert groups.columns == ("GICS", "Region")
    assert named(groups, "GICS") == [["45"] * 4, ["10"] * 4]
    assert named(groups, "Region") == [["NA"] * 4, [""] * 4]


def test_a_group_ends_with_its_spell(saved):
    text = "symbol,start,end,sector\nA,2020-01-01,2024-03-04,X\nA,2024-03-05,2024-03-06,Y\nB,,,Y\n"
    groups = Groups.on(load_groups(saved(text)).table, market_of(A=10.0, B=11.0))
    assert named(groups, "sector") == [["X", "Y", "Y", ""], ["Y"] * 4]


def test_a_benchmarks_holiday_is_flat_and_its_end_is_unknown(saved):
    index = load_benchmark(saved("date,close\n2024-03-01,100\n2024-03-04,101\n2024-03-06,103.02\n")).table
    market = market_of(A=10.0)
    benchmark = Benchmark.from_prices(index, market)
    np.testing.assert_allclose(benchmark.realised, [np.nan, 0, 0.02, np.nan], atol=1e-12)
    # At its own close a holiday cannot be told from the file's end, so features see the two alike.
    np.testing.assert_allclose(benchmark.returns, [np.nan, 0, 0.02, 0], atol=1e-12)
    assert "no price from 2024-03-07 on" in benchmark.lapsed(market)[0].message


@pytest.mark.parametrize(
    "stamps", ["01-01 02-01 03-01 04-01", "01-31 02-29 03-28 04-30", "01-31 02-29 03-31 04-30"]
)
def test_a_monthly_benchmark_is_matched_by_month_however_either_is_stamped(stamps):
    days = np.array([f"2024-{stamp}" for stamp in stamps.split()], "datetime64[D]")
    ends = np.array(["2024-01-31", "2024-02-29", "2024-03-28", "2024-04-30"], "datetime64[D]")
    for own, other in ((days, ends), (ends, days)):
        index = pl.DataFrame({"timestamp": own, "symbol": "X", "close": [100, 110, 99, 99.99]}, strict=False)
        returns = Benchmark.from_prices(index, market_of(other, A=10.0)).returns
        np.testing.assert_allclose(returns, [np.nan, 0.1, -0.1, 0.01])


def test_a_benchmark_is_picked_from_a_larger_file(saved):
    path = saved("date,symbol,close\n2024-03-04,SPY,500\n2024-03-04,TLT,90\n")
    assert load_benchmark(path, Layout(symbol="SPY")).table["close"].to_list() == [500]
    with pytest.raises(InputError, match="symbol: SPY"):
        load_benchmark(path)
    with pytest.raises(InputError, match=r"'SPX'.*SPY"):
        load_benchmark(path, Layout(symbol="SPX"))


def test_weights_earn_from_the_next_bar_and_drift_as_shares_held(saved):
    text = "date,symbol,Weight (%)\n2024-03-05,A,30\n2024-03-05,B,60\n2024-03-05,GONE,10\n2024-03-07,B,100\n"
    market = market_of(A=[9.0, 10, 12, 11], B=[21.0, 20, 19, 22])
    benchmark = Benchmark.from_weights(load_weights(saved(text)).table, market)
    worth = market.close[1:] * [30 / 10, 60 / 20]
    np.testing.assert_allclose(
        benchmark.returns, [np.nan, np.nan, *(worth.sum(1)[1:] / worth.sum(1)[:-1] - 1)]
    )
    np.testing.assert_allclose(benchmark.weights, [[0, 0], [1 / 3, 2 / 3], worth[1] / worth[1].sum(), [0, 1]])


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("i.csv", ("i.csv", "prices")),
        ({"file": "e.csv", "symbol": "SPY"}, ("e.csv", "prices")),
        ({"weights": "w.csv"}, ("w.csv", "weights")),
    ],
)
def test_the_forms_of_a_benchmark_entry(given, expected):
    entry = TypeAdapter(BenchmarkEntry).validate_python(given)
    assert (entry.file, entry.holds) == expected


@pytest.mark.parametrize("header", ["kind", "What happened", "type"])
def test_corrections_under_any_header(saved, header):
    text = f"Ticker,Date,{header},Note\nA,2024-03-05,Bad print,my words\nB,2024-03-06,new-security,\n"
    assert load_corrections(saved(text)).table.rows() == [
        ("A", date(2024, 3, 5), "bad_print", None),
        ("B", date(2024, 3, 6), "new_security", None),
    ]


def test_corrections_may_be_empty_but_not_misspelt(saved):
    assert load_corrections(saved("symbol,timestamp,kind\n")).table.height == 0
    with pytest.raises(InputError, match=r"line 2.*'spilt' is none of real, bad_print"):
        load_corrections(saved("symbol,timestamp,kind\nA,2024-03-05,spilt\n"))


def test_symbols_match_across_spellings_only_where_one_fits():
    symbols = ("BF-B", "BRK-B", "SH000001", "SH600000", "SZ000001", "SZ000002", "VOD", "BCPC")
    names = pl.Series(
        "symbol", ["BRK/B US Equity", "600000.SS", "2", "000001", "VOD.L", "BFB", "BCPC", "BCpC"]
    )
    assert symbol_positions(names, symbols).tolist() == [1, 3, 5, -1, -1, -1, 7, -1]
    assert unmatched(names.to_frame(), symbols, "Members")[0].message.endswith("000001, BCpC, BFB, VOD.L.")


def test_real_groups(market_data):
    for name, columns in {
        "us_sectors": ["sector", "industry"],
        "sp500_sectors": ["sector"],
        "etf_groups": ["group"],
    }.items():
        assert load_groups(market_data / f"{name}.csv").table.columns[2:] == columns
    assert load_benchmark(market_data / "csi300_index.csv").table["close"][0] == 3535.23
