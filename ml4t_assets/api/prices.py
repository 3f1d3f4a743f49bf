"""Reading prices as people have them."""

from pathlib import Path
from typing import Any

import polars as pl

from ml4t_assets.errors import InputError
from ml4t_assets.market.download import download_prices
from ml4t_assets.market.quality import inspect_prices
from ml4t_assets.market.reading import Layout, Reading, Source, load_prices
from ml4t_assets.market.wording import counted
from ml4t_assets.study.definition import Definition
from ml4t_assets.study.validation import validate


def read_prices(source: Source, **settings: Any) -> pl.DataFrame:
    """The table that `ml4t read` prints.

    It has `timestamp`, `symbol` and `close`, and whichever of `open`, `high`, `low`, `adj_close`, `volume`
    and `delisting_return` exist. It is sorted by symbol and date. `close` is as traded wherever the source tells.

    Args:
        source: a file, a folder, a glob, or a polars or pandas frame.
        settings: for an ambiguous source, `columns`, `date_format`, `decimal`, `symbol`, `sheet` or `adjusted`.

    Example:
        >>> bars = pl.DataFrame({"Date": ["2024-03-04", "2024-03-05"], "Px": [10.0, 10.5]})
        >>> read_prices(bars, symbol="AAPL", columns={"close": "Px"})["close"].to_list()
        [10.0, 10.5]
    """
    return load_prices(source, validate(Layout, settings, "read_prices")).table


def examine_prices(source: Source, layout: Layout) -> Reading:
    """The table, with every finding on it."""
    reading = load_prices(source, layout)
    return Reading(reading.table, [*reading.findings, *inspect_prices(reading.table)])


def download_study(study: Definition, start: str | None, force: bool) -> tuple[Path, Reading]:
    """Fetch the study's tickers into its price file."""
    entry = study.spec.prices
    if not entry.tickers:
        raise InputError(
            f"The study '{study.name}' lists no tickers. Write prices: {{file: prices.parquet, tickers: [SPY, TLT]}}."
        )
    path = study.path(entry.file)
    return path, download_prices(entry.tickers, path, start, force=force)


def extent(table: pl.DataFrame) -> str:
    """A table's size and span, in words."""
    symbols, days = table["symbol"].n_unique(), table["timestamp"]
    return f"{len(table):,} rows of {counted(symbols, 'symbol')} from {days.min()!s} to {days.max()!s}"
