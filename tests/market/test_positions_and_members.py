from datetime import date

import polars as pl
import pytest

from ml4t_assets.errors import InputError
from ml4t_assets.market.reading import Layout, load_members
from ml4t_assets.market.reading.holdings import load_holdings

SCHWAB = """"Positions for account Example XXXX-0000 as of 04:00 PM ET, 08/11/2023"

"Symbol","Description","Qty (Quantity)","Price","Mkt Val (Market Value)","Cost Basis","Security Type",
"AAA","AAA CORP","4","$50.00","$200.00","$150.00","Equity",
"Cash & Cash Investments","--","--","--","$30.00","--","Cash and Money Market",
"Account Total","--","--","--","$230.00",

"Example XXXX-0001"
"Symbol","Description","Qty (Quantity)","Price","Mkt Val (Market Value)","Cost Basis","Security Type",
"AAA","AAA CORP","6","$50.00","$300.00","$250.00","Equity",
"Cash & Cash Investments","--","--","--","$70.00","--","Cash and Money Market",
"Account Total","--","--","--","$370.00",
"""
FIDELITY = """Account Number,Account Name,Symbol,Description,Quantity,Last Price,Current Value,Type
X1,Individual,SPAXX**,HELD IN MONEY MARKET,,,$100.00,Cash,
X1,Individual,AAA,AAA CORP,10,$50.00,$500.00,Cash,
X1,Individual,Pending Activity,,,,$0.00,,

"Invented small print, with a comma."

"Date downloaded 08/11/2023 4:00 PM ET"
"""
VANGUARD = """Account Number,Investment Name,Symbol,Shares,Share Price,Total Value,
1,AAA CORP,AAA,10,50,500,


Account Number,Trade Date,Transaction Type,Investment Name,Symbol,Shares,Share Price,
1,2023-03-01,Buy,AAA CORP,AAA,10,45,
"""
FLEX = """"BOF","U0","Example","2","20230101","20230811"
"BOS","CRTT","Cash Report"
"ClientAccountID","CurrencyPrimary","EndingCash"
"U0","USD","100"
"EOS","CRTT","1"
"BOS","POST","Position"
"ClientAccountID","Symbol","Quantity","PositionValue","Side","LevelOfDetail"
"U0","AAA","10","500","Long","SUMMARY"
"U0","AAA","10","500","Long","LOT"
"EOS","POST","1"
"BOS","TRNT","Trades"
"ClientAccountID","Symbol","TradeDate","Quantity","TradePrice"
"U0","AAA","20230301","10","45"
"EOS","TRNT","1"
"EOF","U0"
"""
ACTIVITY = """Statement,Header,Field Name,Field Value
Statement,Data,Title,Activity Statement
Transfers,Header,Asset Category,Symbol,Qty
Transfers,Data,Stocks,AAA,3
Open Positions,Header,DataDiscriminator,Asset Category,Currency,Symbol,Quantity,Value,Code
Open Positions,Data,Summary,Stocks,USD,AAA,10,500,
Open Positions,Total,,Stocks,USD,,,500,
Codes,Header,Code,Meaning
Codes,Data,O,Opening trade
"""


@pytest.fixture
def read(tmp_path):
    def read(text, load, **layout):
        (tmp_path / "file.csv").write_text(text, encoding="utf-8")
        return load(tmp_path / "file.csv", Layout(**layout)).table.rows()

    return read


@pytest.mark.parametrize(
    ("text", "cash"),
    [(SCHWAB, True), (FIDELITY, True), (VANGUARD, False), (FLEX, False), (ACTIVITY, False)],
    ids=["Schwab", "Fidelity", "Vanguard", "Flex", "activity"],
)
def test_brokers_exports(read, text, cash):
    assert read(text, load_holdings) == [("$CASH", None, 100)] * cash + [("AAA", 10, 500)]


def test_a_position_on_several_rows_is_added_up(read):
    text = "symbol,shares,side\nA,5,long\nB,2,long\nA,5,long\nB,3,short\nTotal,9,\n"
    assert read(text, load_holdings) == [("A", 10, None), ("B", -1, None)]
    assert load_holdings(pl.DataFrame({"symbol": ["A", "A"], "value": [1, 2]})).table.rows() == [
        ("A", None, 3)
    ]
    assert read("symbol,shares\n", load_holdings) == []


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("date,symbol,shares\n2024-03-04,A,5\n2024-03-05,A,5\n", "A under several dates"),
        ("symbol,shares,value\nA,5,\nA,,100\n", "shares on one row of A"),
        ("symbol,shares,value\nA,1,000,5\n", "line 2: more cells"),
        ("symbol,shares,value\nA,5,50\nB,5\n", "line 3: fewer cells"),
        ("symbol,shares\nA,5\nB\n", "line 3: fewer cells"),
    ],
)
def test_positions_that_cannot_be_added_up_are_refused(read, text, cause):
    with pytest.raises(InputError, match=cause):
        read(text, load_holdings)


def test_a_table_of_listings_is_spells_and_never_snapshots(read):
    text = ",ts_code,name,list_date,delist_date\n0,A,Firm,19910403,\n1,B,Other,20100104,20200102\n"
    assert read(text, load_members) == [
        ("A", date(1991, 4, 3), None),
        ("B", date(2010, 1, 4), date(2020, 1, 2)),
    ]
    with pytest.raises(InputError, match="start=HEADER,end=HEADER"):
        read("ticker,quoted_since\nA,1991-04-03\nB,2010-01-04\n", load_members)


@pytest.mark.parametrize(
    "header", ["date,add,remove", "Date,Added Ticker,Removed Ticker", "date,added,removed"]
)
def test_a_log_of_changes_is_named_as_one(read, header):
    with pytest.raises(InputError, match="log of additions and removals"):
        read(f'{header}\n2022-03-18,"AAA","BBB"\n2022-06-17,"CCC","DDD"\n', load_members)


@pytest.mark.parametrize(("word", "told"), [("TOTAL", ["total_row"]), ("Total", [])])
def test_a_total_that_could_be_a_ticker_is_not_left_out_in_silence(tmp_path, word, told):
    (tmp_path / "held.csv").write_text(f"symbol,shares\nAAPL,10\n{word},25\nSUM,3\n")
    read = load_holdings(tmp_path / "held.csv")
    assert read.table["symbol"].to_list() == ["AAPL", "SUM"]
    assert [finding.kind for finding in read.findings] == told
