import io
import json
import os
import re
import shlex
import subprocess
import sys

import polars as pl
import pytest

from ml4t_assets import read_prices
from ml4t_assets.cli.layout import layout_from
from ml4t_assets.errors import InputError
from tests.in_process import invoke
from tests.markets import random_prices


def printed(done):
    assert done.status == 0, done.err
    return pl.read_csv(
        io.StringIO(done.out), schema_overrides={"symbol": pl.String}, infer_schema_length=None
    )


def test_every_vendor_file_reads_unaided_or_through_the_option_that_its_error_names(market_data):
    folder = market_data / "formats"
    for entry in json.loads((folder / "index.json").read_text(encoding="utf-8"))["files"]:
        name, options = entry["file"], [] if entry["symbol_in_file"] else ["--symbol", entry["check_symbol"]]
        done = invoke("read", folder / name, *options)
        assert (done.status == 2) == isinstance(entry["close_column"], int), name
        if done.status:
            done = invoke(
                "read", folder / name, *options, *shlex.split(re.search(r"\((--.*?)\)", done.err)[1])
            )
        table = printed(done)
        assert table.columns[:2] == ["timestamp", "symbol"] and table.equals(
            table.sort("symbol", "timestamp")
        )
        assert (len(table), table["symbol"].unique().sort().to_list()) == (entry["rows"], entry["symbols"]), (
            name
        )
        assert (table["timestamp"].min(), table["timestamp"].max()) == (
            entry["first_date"],
            entry["last_date"],
        )
        for column in ("close", "adj_close"):
            if f"first_{column}" in entry:
                ends = table.filter(symbol=entry["check_symbol"])[column][[0, -1]].to_list()
                assert ends == [entry[f"first_{column}"], entry[f"last_{column}"]], name


def test_the_table_goes_to_standard_output_and_the_findings_to_standard_error(tmp_path):
    (tmp_path / "p.csv").write_text("Date,Ticker,Close\n2024-03-05,A,0\n2024-03-04,A,10\n2024-03-06,A,11\n")
    done = invoke("read", tmp_path / "p.csv")
    assert done.out == "timestamp,symbol,close\n2024-03-04,A,10.0\n2024-03-06,A,11.0\n"
    assert "Read 2 rows of 1 symbol from 2024-03-04 to 2024-03-06." in done.err
    assert "A on 2024-03-05" in done.err

    result = invoke("read", tmp_path / "p.csv", "--json").json()
    assert result["rows"][1] == {"timestamp": "2024-03-06", "symbol": "A", "close": 11}
    assert result["findings"][0]["kind"] == "non_positive_prices"


def test_the_options_settle_an_ambiguous_file(tmp_path):
    (tmp_path / "p.csv").write_text("Tag;Px, USD;Open\n01/02/2024;1.234;7\n02/02/2024;1.250;7\n")
    options = ["--columns", "timestamp=0,close=Px, USD,open=null", "--symbol", "007", "--decimal", ","]
    refused = invoke("read", tmp_path / "p.csv", *options)
    assert refused.status == 2 and "--date-format" in refused.err and not refused.out
    table = printed(invoke("read", tmp_path / "p.csv", *options, "--date-format", "%d/%m/%Y"))
    assert table.rows() == [("2024-02-01", "007", 1234), ("2024-02-02", "007", 1250)]


@pytest.mark.parametrize(("option", "change"), [("--raw", 0.02), ("--adjusted", -0.49)])
def test_raw_and_adjusted_say_whether_a_split_is_in_the_close(tmp_path, option, change):
    (tmp_path / "A.csv").write_text("date,close,split\n2024-03-04,100,1\n2024-03-05,51,2\n")
    closes = printed(invoke("read", tmp_path / "A.csv", option))[:, -1]
    assert closes[1] / closes[0] - 1 == pytest.approx(change)


def test_columns_may_be_repeated_and_are_checked():
    assert layout_from(["timestamp=0", "close=2024 Px"]).columns == {"timestamp": 0, "close": "2024 Px"}
    for text, message in (("close", "NAME=HEADER"), ("close=", "NAME=HEADER"), ("close=1,close=2", "twice")):
        with pytest.raises(InputError, match=message):
            layout_from([text])


def test_a_missing_file_has_its_own_status(tmp_path):
    assert invoke("read", tmp_path / "absent.csv").status == 3


def test_python_reads_paths_and_both_kinds_of_frame_alike(tmp_path):
    prices = random_prices(3, 10)
    prices.write_csv(tmp_path / "p.csv")
    for source in (
        tmp_path / "p.csv",
        str(tmp_path),
        prices.reverse(),
        prices.to_pandas().set_index("timestamp"),
    ):
        assert read_prices(source).equals(prices)
    assert read_prices(prices.rename({"close": "px"}), columns={"close": "px"}).equals(prices)
    with pytest.raises(InputError, match="Did you mean 'date_format'"):
        read_prices(prices, dateformat="%Y")


def test_an_accented_symbol_prints_in_an_ascii_locale(tmp_path):
    (tmp_path / "p.csv").write_text("date,symbol,close\n2024-03-04,NESTLÉ,10\n", encoding="utf-8")
    ascii_only = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    command = [sys.executable, "-m", "ml4t_assets", "read", tmp_path / "p.csv"]
    assert (
        "NESTLÉ" in subprocess.run(command, env=ascii_only, capture_output=True, check=True).stdout.decode()
    )
