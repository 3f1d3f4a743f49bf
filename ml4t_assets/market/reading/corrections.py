"""The user's word on price jumps that the prices cannot explain."""

from dataclasses import replace

import polars as pl

from ml4t_assets.errors import InputError
from ml4t_assets.market.reading.formats import Source, source_name
from ml4t_assets.market.reading.result import Reading, first_cases
from ml4t_assets.market.reading.schema import SYMBOL, TIMESTAMP, Column, Schema, plain
from ml4t_assets.market.reading.settings import Layout
from ml4t_assets.market.reading.sheet import Sheet
from ml4t_assets.market.reading.table import load_table

KINDS = ("real", "bad_print", "split", "new_security")
CORRECTIONS = Schema(
    "corrections",
    (
        TIMESTAMP,
        SYMBOL,
        Column(
            "kind",
            "text",
            "correction what was type action event verdict cause jump",
            spellings=tuple((kind, kind) for kind in KINDS),
        ),
        Column("ratio", "ratio", "splitratio"),
    ),
    keys=("symbol", "timestamp"),
    required=(("timestamp",), ("symbol",), ("kind",)),
    may_be_empty=True,
)


def load_corrections(source: Source, layout: Layout = Layout()) -> Reading:  # noqa: B008
    """`symbol, timestamp, kind, ratio`. `kind` is one of `KINDS`; `ratio`, if given, is new shares for old."""
    read = load_table(source, CORRECTIONS, layout, None if "kind" in layout.columns else _with_kind_header)
    table = read.table if "ratio" in read.table.columns else read.table.with_columns(ratio=None)
    table = table.select("symbol", "timestamp", "kind", pl.col("ratio").cast(pl.Float64))
    if (odd := table.filter(pl.col("ratio") <= 0)).height:
        raise InputError(
            f"{source_name(source)}: the ratio of {first_cases(odd)} is not above 0. Correct it."
        )
    return Reading(table, read.findings)


def _with_kind_header(sheet: Sheet) -> Sheet:
    """The column that holds the four words is the kind, whatever it is called."""
    words = set(map(plain, KINDS))
    counts = [
        sum(plain(cell) in words for cell in cells.drop_nulls()) if cells.dtype == pl.String else 0
        for cells in sheet.columns
    ]
    if not sheet.headers or not max(counts):
        return sheet
    headers = ["" if plain(header) == "kind" else header for header in sheet.headers]
    headers[counts.index(max(counts))] = "kind"
    return replace(sheet, headers=headers)
