"""Symbols of one file that differ only in letter case or a final period."""

import polars as pl

from ml4t_assets.findings import Finding
from ml4t_assets.market.reading.result import found


def with_one_spelling(table: pl.DataFrame, findings: list[Finding]) -> pl.DataFrame:
    """Read "aapl" and "AAPL." as AAPL, unless they have a row on the same day.

    Some vendors tell securities apart by case, as BCPC from BCpC. London's "BP." is not New York's BP.
    """
    symbol = pl.col("symbol")
    symbols = table.select(symbol.unique().sort()).with_columns(
        key=symbol.str.to_uppercase().str.strip_chars_end(".")
    )
    alike = symbols.filter(pl.col("key").is_duplicated())
    if not alike.height:
        return table
    typed = (symbol == symbol.str.to_lowercase()) | (symbol == symbol.str.to_titlecase())
    if day := next((name for name in ("timestamp", "period_end", "publication_date") if name in table), None):
        rows = table.select("symbol", timestamp=day).join(alike, on="symbol")
        apart = rows.filter(symbol.n_unique().over("key", "timestamp") > 1)["key"]
        typed = (typed | symbol.str.ends_with(".")) & ~pl.col("key").is_in(apart.implode())
    merged = alike.filter(typed, symbol != pl.col("key"), pl.col("key").is_in(symbols["symbol"].implode()))
    left = alike.join(merged, on="symbol", how="anti").filter(pl.col("key").is_duplicated())
    findings += found(
        "respelled_symbols", merged, "Symbols read as their twins in capitals, without a final period"
    )
    findings += found(
        "similar_symbols", left, "Symbols that differ only in case or a final period, read as different ones"
    )
    return table.with_columns(symbol.replace(merged["symbol"], merged["key"]))
