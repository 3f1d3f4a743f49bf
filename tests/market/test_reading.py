import gzip
import zipfile
from datetime import UTC, date, datetime
from zoneinfo import ZoneInfo

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from ml4t_assets.errors import InputError, MissingDataError
from ml4t_assets.market.reading import (
    Column,
    Layout,
    Schema,
    load_features,
    load_members,
    load_prices,
    load_scores,
    load_table,
    source_files,
)
from ml4t_assets.market.reading.schema import SYMBOL, TIMESTAMP
from tests.markets import random_prices

MARCH_4, MARCH_15 = date(2024, 3, 4), date(2024, 3, 15)
CLEAN = [(MARCH_4, "A", 1234.5), (MARCH_15, "A", 11.0)]


@pytest.fixture
def read(tmp_path):
    def read(text, load=load_prices, **layout):
        (tmp_path / "A.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        return load(tmp_path / "A.csv", Layout(**layout))

    return read


def kinds(reading):
    return {finding.kind: finding for finding in reading.findings}


@pytest.mark.parametrize(
    "text",
    [
        "Date,Close\n2024-03-15,11\n2024-03-04,1234.5",
        "\ufeffDATE;CLOSE\r\n04.03.2024;1.234,5\r\n15.03.2024;11\r\n",
        "date\tclose\r3/4/2024\t$1,234.50\r3/15/2024\t$11\r",
        "date | close\n4 March 2024 | 1 234.5\n15-Mar-24 | 11\n",
        "date close\n20240304   1234.5\n20240315  11\n",
        'My "prices\nSymbol,A\nFrom,2024-03-04\n\n'
        "Date,Close (USD)\n2024-03-04,1234.5\n\n,\n2024-03-15,11\nSource: us\n",
        'date,close,\n"Monday, March 4th, 2024",1.2345K,\ndate,close,\n"Mar 15, 2024",11,\nTotal,1245.5,\n',
        ",date,ticker,close\n0,1709510400000, A ,1234.5\n1,1710460800000,A,11\n",
        "date,close\n45355,1234.5\n45366,11\n",
        "date,close\n2024-03-04T00:00:00+09:00,1234.5\n2024-03-15 23:00:00-05:00,11\n",
        ",A,B\n2024-03-04,1234.5,N/A\n2024-03-05,,\n2024-03-15,11,-\n",
        "Price,Close\nTicker,A\nDate,\n2024-03-04,1234.5\n2024-03-15,11\n",
        "Ticker,A,B\nPrice,Close,Close\nDate,,\n2024-03-04,1234.5,\n2024-03-15,11,\n",
        "date,adj close\n2024-03-04,1234.5\n2024-03-15,11\n",
    ],
)
def test_spellings_of_one_table(read, text):
    assert read(text).table.rows() == CLEAN


@pytest.mark.parametrize(
    ("text", "complaint", "layout"),
    [
        ("date,close\n04/03/2024,1234.5\n", "line 2.*date_format", {"date_format": "%d/%m/%Y"}),
        ("date,close\n04/03/24,1234.5\n", "date_format", {"date_format": "%d/%m/%y"}),
        ("2024-03-04,1,1234.5\n", "no header.*--columns", {"columns": {"timestamp": 0, "close": "2"}}),
        ("date,ticker,px\n2024-03-04,A,1234.5\n", "close: px", {"columns": {"close": "px"}}),
        ("date,close,close\n2024-03-04,1,1234.5\n", "both headed", {"columns": {"close": 2}}),
        ("date,close,split\n2024-03-04,1234.5,train\n", "'train'", {"columns": {"split": None}}),
    ],
)
def test_an_ambiguous_file_names_the_setting_that_settles_it(read, text, complaint, layout):
    with pytest.raises(InputError, match=complaint):
        read(text)
    assert read(text, **layout).table.rows() == CLEAN[:1]


@pytest.mark.parametrize(("cell", "comma", "point"), [("1.234", 1234, 1.234), ("1,234", 1.234, 1234)])
def test_a_mark_that_may_separate_thousands_is_not_guessed(read, cell, comma, point):
    text = f"date;close\n2024-03-04;{cell}\n"
    with pytest.raises(InputError, match="--decimal"):
        read(text)
    assert [read(text, decimal=mark).table["close"][0] for mark in ",."] == [comma, point]


@pytest.mark.parametrize("separator", "\t|;,")
def test_beside_a_decimal_comma_a_point_separates_thousands(read, separator):
    rows = [("date", "close", "volume"), ("2024-03-04", '"12,5"', "45.600"), ("2024-03-05", '"13,25"', "950")]
    table = read("\n".join(map(separator.join, rows))).table
    assert table.select("close", "volume").rows() == [(12.5, 45_600), (13.25, 950)]


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("title\ndate,close\n\n2024-03-04,1O\n", "A.csv, line 4, column 'close': '1O' is not a number"),
        ("date,close\n2024-03-04,1\n2024-02-30,1\n", "line 3, column 'date': '2024-02-30' is not a date"),
        ("date,close\n2024-03-04,1\n2024-03,1\n", "line 3.*not a date"),
        ("date,close\n13/03/2024,1\n14/03/2024,1\n03/15/2024,1\n", "line 4.*not a date"),
        ("date,symbol,close\n2024-03-04,,1\n", "line 2.*is no symbol"),
        ("symbol,date,close\nA,2024-03-04,1\nA,,2\n", "line 3.*is no timestamp"),
        ("date,close\n2024-03-04,1,234.5\n", "line 2: more cells"),
        ("date,close,volume\n2024-03-04,10.5,5\n2024-03-05,1", "line 3: fewer cells"),
        ("date,open,high\n2024-03-04,1,2\n", "no close column"),
        ("date,close\n", "no rows"),
        ("", "no rows"),
        ("date,close\n2024-03-04,0\n", "no positive price"),
        (b"date,close\n2024-03-04,\xa31\n", "line 2.*UTF-8"),
        ("date,close\n2024-03-04 09:30,1\n2024-03-04 09:31,2\n", "intraday"),
        ("date,time,close\n20240304,093000,1\n20240304,093100,2\n", "intraday"),
        ("date,close\n2024-03-03T15:00:00Z,1\n", "plain dates"),
    ],
)
def test_bad_input_is_named(read, text, complaint):
    with pytest.raises(InputError, match=complaint):
        read(text)


def test_duplicate_rows_fail_unless_identical(read):
    rows = "date,symbol,close\n2024-03-04,A,10\n2024-03-04,B,5\n2024-03-04,A,"
    with pytest.raises(InputError, match=r"A on 2024-03-04.*10.0 in.*line 2 and 10.5 in.*line 4"):
        read(rows + "10.5")
    reading = read(rows + "10")
    assert (reading.table.height, kinds(reading)["duplicate_rows"].count) == (2, 1)


def test_a_time_zone_never_moves_the_trading_day():
    stamp = datetime(2024, 3, 4, tzinfo=ZoneInfo("Asia/Tokyo"))
    frame = pl.DataFrame({"date": [stamp], "symbol": "A", "close": 1234.5})
    assert load_prices(frame).table.rows() == load_prices(frame.to_pandas()).table.rows() == CLEAN[:1]
    with pytest.raises(InputError, match="plain dates"):
        load_prices(frame.with_columns(date=stamp.astimezone(UTC)))


@pytest.mark.parametrize("price", [0, -3])
def test_a_non_positive_price_is_a_missing_bar(read, price):
    reading = read(f"date,close\n2024-03-04,10\n2024-03-05,{price}\n2024-03-06,10\n")
    assert reading.table["close"].to_list() == [10, 10]
    assert "A on 2024-03-05" in kinds(reading)["non_positive_prices"].message


def test_symbols_stay_text(read):
    table = read("date,code,close\n2024-03-04,000001,1\n2024-03-04,NA,2\n2024-03-04,1E5,3\n").table
    assert table["symbol"].to_list() == ["000001", "1E5", "NA"]
    assert read("date,LOW,HD\n2024-03-04,1,2\n").table["symbol"].to_list() == ["HD", "LOW"]


def test_near_identical_symbols_are_merged_or_reported(read):
    reading = read("date,symbol,close\n2024-03-04,A,1\n2024-03-05,Ａ,2\n2024-03-06,a,3\n2024-03-07,A.,3\n")
    assert reading.table["symbol"].to_list() == ["A"] * 4
    reading = read("date,symbol,close\n2024-03-04,A,1\n2024-03-04,a,3\n")
    assert "A, a" in kinds(reading)["similar_symbols"].message


def test_bars_under_unknown_headers_are_not_read_as_symbols():
    bars = random_prices(1, 60).drop("symbol")
    bars.columns = ["Tarih", "Acilis", "Yuksek", "Dusuk", "Kapanis", "Hacim"]
    with pytest.raises(InputError, match="'Yuksek' as the high"):
        load_prices(bars)


def test_format_and_row_order_leave_no_trace(tmp_path):
    prices = random_prices(6, 40, ragged=True)
    shuffled = prices.sample(fraction=1, shuffle=True, seed=1).with_columns(pl.col("volume").cast(pl.Int64))
    shuffled.write_csv(tmp_path / "p[1].csv")
    shuffled.write_parquet(tmp_path / "p[1].parquet")
    shuffled.write_ipc(tmp_path / "p.feather")
    shuffled.write_parquet(tmp_path / "hive", partition_by="symbol")
    (tmp_path / "p.csv.gz").write_bytes(gzip.compress(shuffled.write_csv().encode()))
    with zipfile.ZipFile(tmp_path / "p.zip", "w") as archive:
        archive.writestr("p.csv", shuffled.write_csv(separator=";", decimal_comma=True))
    (tmp_path / "each").mkdir()
    for (symbol,), rows in shuffled.group_by("symbol"):
        rows.drop("symbol").write_csv(tmp_path / "each" / f"{symbol}.csv")
    for clutter in (".hidden.csv", "~$book.xlsx", "README.txt", "notes.pdf"):
        (tmp_path / "each" / clutter).write_text("clutter")
    names = ("p[1].csv", "p[1].parquet", "p.feather", "hive", "p.csv.gz", "p.zip", "each", "each/*.csv")
    indexed = shuffled.to_pandas().set_index(["timestamp", "symbol"])
    indexed.unstack().to_parquet(tmp_path / "levels.parquet")
    frames = (shuffled, indexed, indexed.swaplevel().rename_axis([None, None]), indexed.unstack())
    for source in (*(tmp_path / name for name in (*names, "levels.parquet")), *frames):
        assert_frame_equal(load_prices(source).table, prices, check_exact=True)
    assert load_prices(indexed["close"].unstack()).table.equals(prices.select("timestamp", "symbol", "close"))


def write_workbook(path, sheets):
    """The least that makes an .xlsx file."""

    def cell(value):
        return (
            f'<c t="inlineStr"><is><t>{value}</t></is></c>'
            if isinstance(value, str)
            else f"<c><v>{value}</v></c>"
        )

    relation = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
    with zipfile.ZipFile(path, "w") as book:
        names = "".join(f'<sheet name="{name}" r:id="{name}"/>' for name in sheets)
        book.writestr(
            "xl/workbook.xml", f'<workbook xmlns:r="{relation}"><sheets>{names}</sheets></workbook>'
        )
        link = '<Relationships><Relationship Id="r" Type="{}/officeDocument" Target="xl/workbook.xml"/>'
        link += "</Relationships>"
        book.writestr("_rels/.rels", link.format(relation))
        links = "".join(
            f'<Relationship Id="{n}" Type="{relation}/worksheet" Target="worksheets/{n}.xml"/>'
            for n in sheets
        )
        book.writestr("xl/_rels/workbook.xml.rels", f"<Relationships>{links}</Relationships>")
        for name, rows in sheets.items():
            data = "".join(f"<row>{''.join(map(cell, row))}</row>" for row in rows)
            book.writestr(
                f"xl/worksheets/{name}.xml", f"<worksheet><sheetData>{data}</sheetData></worksheet>"
            )


def test_workbooks(tmp_path):
    path, rows = (
        tmp_path / "book.xlsx",
        [[], ["Title"], ["Date", "Close"], ["2024-03-04", 1 / 3], ["2024-03-15", 11]],
    )
    write_workbook(path, {"Notes": [["hello"]], "A": rows, "B": rows, "Empty": []})
    assert load_prices(path).table.select("symbol", "close").rows() == [
        (s, c) for s in "AB" for c in (1 / 3, 11)
    ]
    write_workbook(path, {"Old": rows, "New": [*rows, ["2024-03-18", "x"]]})
    with pytest.raises(InputError, match="--sheet"):
        load_prices(path)
    assert load_prices(path, Layout(sheet="Old")).table["symbol"][0] == "book"
    with pytest.raises(InputError, match="sheet New, row 6"):
        load_prices(path, Layout(sheet="New"))


@pytest.mark.parametrize("suffix", ["parquet", "xlsx", "zip", "csv.gz", "feather"])
def test_a_damaged_file_is_named(tmp_path, suffix):
    (tmp_path / f"p.{suffix}").write_text("date,close\n2024-03-04,1\n")
    with pytest.raises(InputError, match=f"p.{suffix} cannot be read"):
        load_prices(tmp_path / f"p.{suffix}")


def test_missing_data(tmp_path):
    for path in (tmp_path, tmp_path / "none.csv", tmp_path / "*.csv"):
        with pytest.raises(MissingDataError):
            source_files(path)


def test_sizes_past_the_limits_are_refused():
    def diagonal(size):
        return pl.select(symbol=pl.int_range(size), date=pl.int_range(size).cast(pl.Date), close=1.0)

    with pytest.raises(InputError, match="50,001 symbols"):
        load_prices(diagonal(50_001))
    with pytest.raises(InputError, match="dates × symbols"):
        load_prices(diagonal(30_000))


def test_scores_long_and_wide(read):
    long = read("date,ticker,pred\n2024-03-04,B,NaN\n2024-03-04,A,(0.5)\n2024-03-04,C,inf\n", load_scores)
    assert long.table.rows() == [(MARCH_4, "A", -0.5), (MARCH_4, "B", None), (MARCH_4, "C", None)]
    assert read("date,A,B\n2024-03-04,-50%,\n", load_scores).table.rows() == [(MARCH_4, "A", -0.5)]


def test_features(read):
    reading = read(
        "date,ticker,P/E,sector,big\n2024-03-04,A,inf,tech,true\n2024-03-15,A,2,tech,false", load_features
    )
    assert reading.table.columns == ["timestamp", "symbol", "P/E", "big"]
    assert reading.table.rows() == [(MARCH_4, "A", None, 1), (MARCH_15, "A", 2, 0)]
    assert "sector" in kinds(reading)["text_columns"].message
    with pytest.raises(InputError, match="line 3, column 'x': 'oops'"):
        read("date,x\n2024-03-04,1\n2024-03-05,oops\n2024-03-06,2\n", load_features)


def test_a_monthly_figure_is_dated_at_the_months_end(read):
    assert read("month,cpi\n202402,1.5\n", load_features).table.rows() == [(date(2024, 2, 29), 1.5)]


@pytest.mark.parametrize(
    "text",
    [
        "ticker,from,to\nB,2024-03-04,2024-03-14\nA,2024-03-04,2024-03-09\nA,2024-03-08,\n",
        "ticker,start,end\nB,2024-03-04,2024-03-14\nA,2024-03-04,9999-12-31\n",
        "date,symbol\n2024-03-04,A\n2024-03-04,B\n2024-03-15,A\n",
        'date,tickers\n2024-03-04,"A,B"\n2024-03-15,A\n',
        "date,A,B\n2024-03-04,1,1\n2024-03-15,1,0\n",
    ],
)
def test_spellings_of_one_membership(read, text):
    assert read(text, load_members).table.rows() == [("A", MARCH_4, None), ("B", MARCH_4, date(2024, 3, 14))]


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("symbol,start,end\nA,2024-03-04,2024-03-01\n", "ends before it starts for A"),
        ("symbol,start,left\nA,2024-03-04,2024-03-05\n", "no end column"),
        ("date,symbol,action\n2024-03-04,A,remove\n", "log of additions"),
    ],
)
def test_bad_membership(read, text, complaint):
    with pytest.raises(InputError, match=complaint):
        read(text, load_members)


def test_a_declared_schema_with_keys_of_its_own(read):
    columns = (
        TIMESTAMP,
        SYMBOL,
        Column("expiration", "date", "expiry"),
        Column("strike"),
        Column("right", "text"),
    )
    keys = tuple(column.name for column in columns)
    chain = Schema("options", (*columns, Column("bid")), keys, tuple((key,) for key in keys))
    text = (
        "date,ticker,expiry,strike,right,bid\n2024-03-04,A,20240315,100,P,1\n2024-03-04,A,20240315,95,P,2\n"
    )
    table = read(text, lambda path, layout: load_table(path, chain, layout)).table
    assert table.rows() == [(MARCH_4, "A", MARCH_15, 95, "P", 2), (MARCH_4, "A", MARCH_15, 100, "P", 1)]


HEADERS = [
    "date",
    "symbol",
    "close",
    "adj close",
    "score",
    "start",
    "end",
    "split",
    "dividend",
    "prc",
    "ret",
    "",
    "X",
]
CELLS = st.sampled_from(
    ["2024-03-04", "2024-03-05", "1/2/24", "A", "1", "2.5", "1,5", "0", "", '"', "1e308", "٣"]
)
LOADERS = st.sampled_from([load_prices, load_scores, load_features, load_members])


@settings(max_examples=100)
@given(
    st.lists(st.sampled_from(HEADERS), max_size=4),
    st.lists(st.lists(CELLS | st.text(max_size=4), min_size=4, max_size=4), max_size=4),
    st.sampled_from(",;\t "),
    LOADERS,
)
def test_any_text_is_read_or_refused(tmp_path_factory, headers, rows, separator, load):
    path = tmp_path_factory.getbasetemp() / "fuzz.csv"
    lines = [
        ["date", *headers],
        *([f"2024-03-0{day + 1}", *row[: len(headers)]] for day, row in enumerate(rows)),
    ]
    path.write_bytes("\n".join(map(separator.join, lines + rows[3:])).encode())
    try:
        table = load(path).table
    except InputError as error:
        assert "fuzz.csv" in str(error)
    else:
        assert all(column.is_finite().all() for column in table if column.dtype == pl.Float64)


VALUES = [
    [MARCH_4, MARCH_15],
    ["A", None],
    [1.5, float("nan")],
    [1, 2],
    [True, False],
    [None, None],
    [[1], [2]],
    [b"a", b"\xff"],
]


@settings(max_examples=60)
@given(st.dictionaries(st.sampled_from(HEADERS), st.sampled_from(VALUES), max_size=3), LOADERS)
def test_any_frame_is_read_or_refused(columns, load):
    try:
        table = load(
            pl.DataFrame({"date": VALUES[0], "symbol": "A", "close": 1.0, "score": 1.0} | columns)
        ).table
    except InputError as error:
        assert "data frame" in str(error)
    else:
        assert set(table.dtypes) <= {pl.Date(), pl.String(), pl.Float64()}
