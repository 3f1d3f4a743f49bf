"""Every command and snippet of the README and the guides runs, and does what its page says."""

import contextlib
import re
import shutil
from datetime import date
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from ml4t_assets import Study, sql
from tests.docs.pages import ROOT, Reader
from tests.in_process import invoke
from tests.markets import random_prices

SECTORS = ["Energy", "Finance", "Technology"]
# Followed by tests/plugins/test_documented_study.py, which also checks its numbers.
EXTENDING = "docs/extending.md"


def sectors_of(symbols):
    return pl.DataFrame({"symbol": symbols, "sector": np.resize(SECTORS, len(symbols))})


@pytest.fixture(scope="module")
def first_study(tmp_path_factory):
    """The folder in which the first guide was followed, and its reader."""
    folder = tmp_path_factory.mktemp("first_study")
    prices = random_prices(32, 420).with_columns(pl.col("symbol").replace({"S000": "AAPL", "S001": "XOM"}))
    symbols = prices["symbol"].unique().sort()
    files = {
        "prices": prices,
        "members": pl.DataFrame({"symbol": symbols, "start": date(2010, 1, 1), "end": None}),
        "sectors": sectors_of(symbols),
        "index": prices.group_by("timestamp").agg(pl.col("close").mean()).sort("timestamp"),
        "scores": prices.select("timestamp", "symbol", score="volume"),
    }
    for name, table in files.items():
        table.write_csv(folder / f"{name}.csv")
    with contextlib.chdir(folder):
        return folder, Reader().follow("docs/first-study.md")


@pytest.fixture
def follow(first_study, tmp_path, monkeypatch):
    """Follows a page from where the first guide ends."""
    shutil.copytree(first_study[0], tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return Reader().follow


def test_every_guide_that_the_readme_lists_is_followed():
    listed = (ROOT / "README.md").read_text(encoding="utf-8").partition("## Guides")[2].partition("\n## ")[0]
    followed = re.findall(r'follow\("(docs/\S+)"\)', Path(__file__).read_text(encoding="utf-8"))
    assert set(re.findall(r"\((docs/\S+)\)", listed)) == {*followed, EXTENDING}


def test_the_readme(follow):
    Path("study.yaml").unlink()
    assert "Target weights" in follow("README.md").printed["score"]


def test_a_first_study_ends_as_its_sample_does_after_one_look_at_the_holdout(first_study):
    folder, reader = first_study
    sample = (
        (ROOT / "docs/first-study.md").read_text(encoding="utf-8").split("```text")[2].partition("```")[0]
    )
    headings = [
        re.findall(r"^([A-Z][a-z-]+)  ", text, re.MULTILINE) for text in (sample, reader.printed["run"])
    ]
    assert headings[0] == headings[1] and "Verdict" in headings[0]
    assert sql("SELECT holdout_attempts FROM selections", workspace=folder / "storage").rows() == [(1,)]


def test_building_a_book_leaves_the_holdout_alone_and_a_new_portfolio_refits_nothing(follow):
    printed = follow("docs/book.md").printed
    assert " 0 fits run" in printed["run"] and len(printed["sql"].splitlines()) == 1 + 3
    assert sql("SELECT holdout_attempts FROM selections").rows() == [(1,)]
    assert pl.read_csv("targets.csv").group_by("timestamp").len()["len"].unique().to_list() == [10]


def test_the_report_has_the_sections_that_its_guide_names(follow):
    path = follow("docs/report.md").printed["run"].split()[-1]
    shown = re.findall(r"<h2[^>]*>([^<]+)", Path(path).read_text(encoding="utf-8"))
    table = (ROOT / "docs/report.md").read_text(encoding="utf-8").partition("| Open |")[2]
    named = re.findall(r"\| (\w+) \|\n", table)
    assert len(named) > 5 and set(named) - set(shown) == {"Causal"}


def test_daily_use(follow):
    printed = follow("docs/daily-use.md").printed
    assert pl.read_csv("orders.csv").columns[:3] == ["timestamp", "symbol", "shares"]
    assert "AAPL at the close" in printed["explain"] and "1 published day" in printed["track"]


def test_the_dagster_ui(follow):
    follow("docs/dagster.md")
    assert Study.load("study.yaml").definition.spec.live.timezone == "America/New_York"


def test_python_and_notebooks(follow):
    names = follow("docs/python.md").names
    assert all(
        len(names[frame]) for frame in ("features", "forecasts", "ridge", "nav", "positions", "trades")
    )
    assert names["found"].changed == {"backtest.cost_bps": [10, 25]} and names["today"].deployed


def write_generated_stocks(folder, request):
    """From 2011 to early 2018, with statements as SimFin writes them."""
    prices = random_prices(24, 1850).with_columns(pl.col("timestamp") - pl.duration(weeks=4 * 52))
    symbols, random = prices["symbol"].unique().sort(), np.random.default_rng(0)
    rows = [
        {
            "Ticker": symbol,
            "Fiscal Year": year,
            "Report Date": date(year, 12, 31),
            "Publish Date": date(year + 1, 2, 20),
            "Restated Date": date(year + 3, 2, 20),
            "Shares (Basic)": random.integers(1e8, 1e9),
            "Net Income/Starting Line": random.integers(-1e8, 1e9),
            "Net Cash from Operating Activities": random.integers(-1e8, 1e9),
        }
        for symbol in symbols
        for year in range(2009, 2018)
    ]
    pl.DataFrame(rows).write_csv(folder / "us_fundamentals.csv", separator=";")
    sectors_of(symbols).with_columns(industry=pl.col("sector") + " services").write_csv(
        folder / "us_sectors.csv"
    )
    prices.write_parquet(folder / "us_equities/part-0.parquet")


def write_real_stocks(folder, request):
    real = request.getfixturevalue("market_data")
    for name in ("us_fundamentals.csv", "us_sectors.csv"):
        shutil.copyfile(real / name, folder / name)
    few = pl.read_csv(real / "us_sectors.csv")["symbol"][:60].to_list()
    cut = pl.col("symbol").is_in(few) & pl.col("timestamp").dt.year().is_between(2011, 2018)
    pl.scan_parquet(real / "us_equities").filter(cut).sink_parquet(folder / "us_equities/part-0.parquet")


@pytest.mark.parametrize("write_stocks", [write_generated_stocks, write_real_stocks])
def test_an_idea_becomes_a_deployed_book_that_is_neutral_in_each_sector(
    write_stocks, request, tmp_path, monkeypatch
):
    (tmp_path / "us_equities").mkdir()
    write_stocks(tmp_path, request)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ML4T_DATA", str(tmp_path))
    Reader().follow("docs/ideas.md")
    assert sql("SELECT n_ideas, holdout_attempts FROM selections").rows() == [(2, 1)]
    today = invoke("score", "accruals.yaml", "--json").json()
    book = pl.DataFrame(list(today["weights"].items()), ["symbol", "weight"], orient="row")
    sectors = book.join(pl.read_csv("us_sectors.csv"), on="symbol").group_by("sector")
    assert today["deployed"] and book["weight"].abs().sum() > 0.1
    assert sectors.agg(pl.sum("weight"))["weight"].abs().max() == pytest.approx(0, abs=1e-3)
