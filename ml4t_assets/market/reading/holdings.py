"""What a user holds now, as a broker exports it."""

import polars as pl

from ml4t_assets.errors import InputError
from ml4t_assets.market.reading.formats import Source, source_name
from ml4t_assets.market.reading.result import Reading, first_cases
from ml4t_assets.market.reading.schema import SYMBOL, Column, Schema
from ml4t_assets.market.reading.settings import Layout
from ml4t_assets.market.reading.table import load_table

HOLDINGS = Schema(
    "holdings",
    (
        SYMBOL,
        Column("shares", aliases="quantity qty units numberofshares position"),
        Column("value", aliases="marketvalue currentvalue positionvalue mktval notional"),
        Column("side", "text", "longshort direction"),
    ),
    keys=("symbol",),
    required=(("symbol",), ("shares", "value")),
)
_SHORT, _LONG = ["short", "s", "sell"], ["long", "l", "buy", "b"]


def load_holdings(source: Source, layout: Layout = Layout()) -> Reading:  # noqa: B008
    """`symbol, shares, value`, negative for a short. Each row has at least one of the two amounts."""
    name, read = source_name(source), load_table(source, HOLDINGS, layout)
    # Two equal lots are twice the position, so a repeated row cannot be read once.
    if repeats := [finding for finding in read.findings if finding.kind == "duplicate_rows"]:
        raise InputError(f"{name}: a symbol is listed twice ({repeats[0].count} in all). Give each one row.")
    table = read.table.with_columns(
        pl.lit(None, pl.Float64).alias(amount) for amount in ("shares", "value") if amount not in read.table
    )
    if (blank := table.filter(pl.col("shares").is_null() & pl.col("value").is_null())).height:
        raise InputError(f"{name} has neither shares nor a value for {first_cases(blank)}. Fill one in.")
    if "side" in table.columns:
        side, amounts = pl.col("side").str.to_lowercase(), pl.col("shares", "value")
        if (odd := table.filter(~side.is_in(_SHORT + _LONG))).height:
            raise InputError(f"{name}: the side of {first_cases(odd)} is neither long nor short. Correct it.")
        table = table.with_columns(pl.when(side.is_in(_SHORT)).then(-amounts.abs()).otherwise(amounts))
    return Reading(table.select("symbol", "shares", "value"), read.findings)
