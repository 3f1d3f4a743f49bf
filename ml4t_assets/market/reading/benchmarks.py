"""A benchmark's prices, or its weights."""

import polars as pl

from ml4t_assets.errors import InputError, suggest
from ml4t_assets.market.reading.dates import EARLIEST
from ml4t_assets.market.reading.formats import Source, source_name
from ml4t_assets.market.reading.prices import load_prices
from ml4t_assets.market.reading.result import Reading, first_cases
from ml4t_assets.market.reading.schema import SYMBOL, TIMESTAMP, Column, Schema
from ml4t_assets.market.reading.settings import Layout
from ml4t_assets.market.reading.table import load_table

WEIGHTS = Schema(
    "weights",
    (
        TIMESTAMP,
        Column("symbol", "text", f"concode constituent {SYMBOL.aliases}"),
        Column(
            "weight", aliases="weights indexweight benchmarkweight weightpct wgt wt 权重 marketcap mktcap"
        ),
    ),
    keys=("symbol", "timestamp"),
    required=(("symbol",), ("weight",)),
    wide="weight",
)


def load_benchmark(source: Source, layout: Layout = Layout()) -> Reading:  # noqa: B008
    """One symbol's `timestamp, symbol, close` and perhaps `adj_close`. `layout.symbol` picks it among several."""
    name, read = source_name(source), load_prices(source, layout)
    symbols = read.table["symbol"].unique(maintain_order=True).to_list()
    if layout.symbol is None and len(symbols) > 1:
        raise InputError(
            f"{name} has {len(symbols):,} symbols, and a benchmark is one. "
            f"Choose it, as in `benchmark: {{file: FILE, symbol: {'SPY' if 'SPY' in symbols else symbols[0]}}}`."
        )
    wanted = layout.symbol or symbols[0]
    if wanted not in symbols:
        raise InputError(f"{name} has no prices for the benchmark '{wanted}'. {suggest(wanted, symbols)}")
    columns = [column for column in ("timestamp", "symbol", "close", "adj_close") if column in read.table]
    # What was found in a larger file is mostly about its other symbols.
    return Reading(read.table.filter(symbol=wanted).select(columns), read.findings * (len(symbols) == 1))


def load_weights(source: Source, layout: Layout = Layout()) -> Reading:  # noqa: B008
    """`timestamp, symbol, weight`, in any unit. Weights without a date are those of the first bar."""
    name, read = source_name(source), load_table(source, WEIGHTS, layout)
    table = read.table if "timestamp" in read.table.columns else read.table.with_columns(timestamp=EARLIEST)
    if (short := table.filter(pl.col("weight") < 0)).height:
        cases = first_cases(short.select(read.table.columns))
        raise InputError(f"{name}: a benchmark's weights cannot be negative ({cases}). Correct them.")
    table = table.filter(pl.col("weight") > 0).select("timestamp", "symbol", "weight")
    if not table.height:
        raise InputError(f"{name} has no weight above 0. Check the weight column.")
    return Reading(table, read.findings)
