"""Sectors, industries and other groups, by symbol and perhaps by date."""

import polars as pl

from ml4t_assets.errors import InputError
from ml4t_assets.findings import Finding
from ml4t_assets.market.reading.cells import BLANKS
from ml4t_assets.market.reading.dates import EARLIEST, looks_like_date
from ml4t_assets.market.reading.formats import Source, source_name
from ml4t_assets.market.reading.result import Reading
from ml4t_assets.market.reading.schema import SYMBOL, TIMESTAMP, Column, Schema, plain
from ml4t_assets.market.reading.settings import Layout
from ml4t_assets.market.reading.table import load_table

_FROM = "start startdate from fromdate validfrom effective effectivedate since indfrom indate"
GROUPS = Schema(
    "groups",
    (
        Column("timestamp", "date", f"{_FROM} {TIMESTAMP.aliases}"),
        SYMBOL,
        Column("end", "date", "enddate to todate validto thru until indthru outdate", blanks=("present",)),
    ),
    keys=("symbol", "timestamp"),
    required=(("symbol",),),
    may_be_blank=("timestamp", "end"),
    others="text",
)
# NA is North America, and ND is North Dakota.
_NO_GROUP = [*(blank for blank in BLANKS if blank not in ("na", "nd")), "null", "none"]
_NOTES = (
    "name",
    "company",
    "companyname",
    "security",
    "description",
    "note",
    "notes",
    "remarks",
    "comment",
    "comments",
)
_FEWEST_TO_TELL = 20


def load_groups(source: Source, layout: Layout = Layout()) -> Reading:  # noqa: B008
    """`timestamp, symbol` and a text column for each way of grouping, null where a symbol has no group.

    A row holds from its timestamp on. One without a date holds throughout.
    """
    name, read = source_name(source), load_table(source, GROUPS, layout)
    table = read.table if "timestamp" in read.table.columns else read.table.with_columns(timestamp=EARLIEST)
    given = [
        _unified(table[column]) for column in table.columns if column not in ("timestamp", "symbol", "end")
    ]
    kept = [cells for cells in given if _holds_groups(cells, table["symbol"].n_unique())]
    if not kept:
        raise InputError(f"{name} has no column of groups beside the symbol. Add one, such as sector.")
    if unused := [cells.name for cells in given if not any(cells is other for other in kept)]:
        message = f"{name}: left out columns that hold no groups: {', '.join(unused)}."
        read.findings.append(Finding("other_columns", len(unused), message))
    rows = table.select(pl.col("timestamp").fill_null(EARLIEST), "symbol", *kept)
    if "end" in table.columns:
        rows = pl.concat([rows, _leavings(table)], how="diagonal")
    return Reading(rows.sort("symbol", "timestamp"), read.findings)


def _unified(cells: pl.Series) -> pl.Series:
    """Null for "n/a" and its like, and one spelling for names that differ only in case or spacing."""
    text = pl.col("text").str.replace_all(r"\s+", " ").str.replace(r"^(\d+)\.0$", "${1}")
    key = text.str.to_lowercase()
    unified = pl.when(~key.is_in(_NO_GROUP)).then(text.mode().min().over(key))
    return cells.to_frame("text").select(unified.alias(cells.name)).to_series()


def _holds_groups(cells: pl.Series, symbols: int) -> bool:
    """Not notes, amounts, dates, or what each symbol has of its own, such as a company's name."""
    values = cells.drop_nulls().unique()
    if plain(cells.name) in _NOTES or not len(values):
        return False
    if values.str.contains(r"^-?\d*[.,]\d+$").any() or all(map(looks_like_date, values)):
        return False
    return symbols < _FEWEST_TO_TELL or len(values) < 0.9 * symbols


def _leavings(table: pl.DataFrame) -> pl.DataFrame:
    """A row without groups on the day after each spell that no other follows at once."""
    after, following = pl.col("end") + pl.duration(days=1), pl.col("timestamp").shift(-1).over("symbol")
    return table.filter(pl.col("end").is_not_null(), (following > after).fill_null(True)).select(
        "symbol", timestamp=after
    )
