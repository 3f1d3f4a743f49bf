"""What a user holds now, as a broker exports it."""

import polars as pl

from ml4t_assets.errors import InputError
from ml4t_assets.findings import Finding
from ml4t_assets.market.reading.formats import Source, source_name
from ml4t_assets.market.reading.result import Reading, first_cases, found
from ml4t_assets.market.reading.schema import SYMBOL, Column, Schema
from ml4t_assets.market.reading.settings import Layout
from ml4t_assets.market.reading.table import load_table

CASH = "$CASH"
HOLDINGS = Schema(
    "holdings",
    (
        Column("symbol", "text", f"{SYMBOL.aliases} financialinstrument"),
        Column("shares", aliases="quantity qty qtyquantity units numberofshares sharesheld position"),
        Column(
            "value",
            aliases="marketvalue currentvalue positionvalue totalvalue mktval mktvalmarketvalue notional",
        ),
        Column("side", "text", "longshort direction"),
        Column("as_of", "text", "asofdate reportdate date timestamp"),
    ),
    keys=("symbol",),
    required=(("symbol",), ("shares", "value")),
    may_be_empty=True,
    statement=True,
)
_SHORT, _LONG = ["short", "s", "sell"], ["long", "l", "buy", "b"]
# Schwab's and others' rows of cash, and Fidelity's core position, which has two stars after it.
_CASH_ROW = r"(?i)^cash (?:&|and) |^cash balance$|^(?:futures|usd) cash$|^[A-Z]{4,5}\*\*$"


def load_holdings(source: Source, layout: Layout = Layout()) -> Reading:  # noqa: B008
    """`symbol, shares, value`, negative for a short, with a symbol's lots and accounts added up.

    Each row has at least one of the two amounts. A broker's rows of cash are called `$CASH`.
    """
    name, read = source_name(source), load_table(source, HOLDINGS, layout)
    table, findings = read.table, read.findings
    table = table.with_columns(
        pl.lit(None, pl.Float64).alias(amount) for amount in ("shares", "value") if amount not in table
    )
    if (blank := table.filter(pl.col("shares").is_null() & pl.col("value").is_null())).height:
        raise InputError(f"{name} has neither shares nor a value for {first_cases(blank)}. Fill one in.")
    if "side" in table.columns:
        side, amounts = pl.col("side").str.to_lowercase(), pl.col("shares", "value")
        if (odd := table.filter(~side.is_in([*_SHORT, *_LONG, "--"]))).height:
            raise InputError(f"{name}: the side of {first_cases(odd)} is neither long nor short. Correct it.")
        table = table.with_columns(pl.when(side.is_in(_SHORT)).then(-amounts.abs()).otherwise(amounts))
    if "as_of" in table.columns:
        _refuse_several_days(table, name, read.headers["as_of"] if table.height else "")
    symbol = pl.col("symbol")
    table = table.with_columns(
        symbol=pl.when(symbol.str.contains(_CASH_ROW)).then(pl.lit(CASH)).otherwise(symbol)
    )
    return Reading(_added_up(table, name, findings), findings)


def _refuse_several_days(table: pl.DataFrame, name: str, header: str) -> None:
    """The same position on two days must not be counted twice."""
    if (twice := table.filter(pl.col("as_of").n_unique().over("symbol") > 1)).height:
        raise InputError(
            f"{name} lists {twice['symbol'][0]} under several dates in the column '{header}'. Keep the latest day's "
            "positions or, if these are lots by their day of purchase, set `--columns as_of=null`."
        )


def _added_up(table: pl.DataFrame, name: str, findings: list[Finding]) -> pl.DataFrame:
    is_cash = pl.col("symbol") == CASH
    table = table.with_columns(value=pl.when(is_cash).then(pl.coalesce("value", "shares")).otherwise("value"))
    whole = (pl.when(~pl.col(amount).has_nulls()).then(pl.sum(amount)) for amount in ("shares", "value"))
    totals = table.group_by("symbol").agg(*whole, rows=pl.len()).sort("symbol")
    if (mixed := totals.filter(pl.col("shares").is_null() & pl.col("value").is_null())).height:
        raise InputError(
            f"{name} gives shares on one row of {first_cases(mixed)} and a value on another. Give shares."
        )
    findings += found("added_lots", totals.filter(pl.col("rows") > 1), "Positions on several rows, added up")
    return totals.drop("rows")
