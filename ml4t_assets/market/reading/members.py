"""Point-in-time membership, from spells or from snapshots."""

import re

import polars as pl

from ml4t_assets.errors import InputError
from ml4t_assets.market.reading.columns import holds_dates
from ml4t_assets.market.reading.dates import EARLIEST, LATEST
from ml4t_assets.market.reading.formats import Source, source_name
from ml4t_assets.market.reading.numbers import holds_numbers
from ml4t_assets.market.reading.result import Reading, first_cases, found
from ml4t_assets.market.reading.schema import SYMBOL, TIMESTAMP, Column, Schema, plain
from ml4t_assets.market.reading.settings import Layout, how_to_map
from ml4t_assets.market.reading.sheet import Sheet
from ml4t_assets.market.reading.table import load_table

MEMBERS = Schema(
    "membership",
    (
        SYMBOL,
        Column(
            "start",
            "date",
            "startdate from fromdate validfrom begin added dateadded entry indate mbrstartdt "
            "listdate listingdate listed listeddate ipodate firstpricedate firstdate firsttradedate 上市日期 纳入日期",
        ),
        Column(
            "end",
            "date",
            "enddate ending to todate validto thru until removed dateremoved exit outdate mbrenddt "
            "delistdate delistingdate delisted delisteddate lastpricedate lastdate lasttradedate 退市日期 剔除日期",
            blanks=("present", "current", "now"),
        ),
        TIMESTAMP,
        Column("member", aliases="ismember inindex inuniverse included"),
        Column("action", "text", "event change"),
    ),
    keys=("symbol", "start", "end", "timestamp"),
    required=(("symbol",), ("start", "timestamp")),
    may_be_blank=("start", "end"),
    wide="member",
)
_CHANGES = re.compile(r"(?:ticker|symbol)?(?:add|adds|added|additions?)(?:ticker|symbol)?s?")
_LOG = (
    "looks like a log of additions and removals. Give spells (symbol, start, end) or full snapshots "
    "(timestamp, symbol)"
)
_DAY = pl.duration(days=1)


def load_members(source: Source, layout: Layout = Layout()) -> Reading:  # noqa: B008
    """`symbol, start, end`: both days inclusive, a null `end` for a member that is still in.

    A symbol's spells neither overlap nor touch. A snapshot (`timestamp, symbol`) holds until the next one.
    """
    name, read = source_name(source), load_table(source, MEMBERS, layout, _refuse_log)
    table, findings = read.table, read.findings
    if "start" not in table.columns and "end" in table.columns:
        table = table.rename({"timestamp": "start"})
    if "start" not in table.columns:
        table = _spells_from_snapshots(table, name, read.wide or "timestamp" in layout.columns)
    elif "end" not in table.columns:
        raise InputError(
            f"{name} has start dates but no end column, so nothing would ever leave. Name the column, as in "
            f"{how_to_map(end='HEADER')}, or add an empty one."
        )
    if (backwards := table.filter(pl.col("end") < pl.col("start"))).height:
        raise InputError(
            f"{name}: membership ends before it starts for {first_cases(backwards)}. Correct the dates."
        )
    undated = table.filter(pl.col("start").is_null()).select("symbol")
    findings += found(
        "members_without_start", undated, "Members without a start, taken to be in from the first"
    )
    return Reading(_merge(table), findings)


def _refuse_log(sheet: Sheet) -> Sheet:
    """Columns of symbols that were added and removed tell nothing of those that were in from the start."""
    for header, cells in zip(sheet.headers or [], sheet.columns, strict=False):
        if _CHANGES.fullmatch(plain(header)) and not holds_dates(cells) and not holds_numbers(cells):
            raise InputError(f"{sheet.name} {_LOG}.")
    return sheet


def _spells_from_snapshots(table: pl.DataFrame, name: str, chosen: bool) -> pl.DataFrame:
    """`chosen` says that the layout leaves no doubt that the dates are those of snapshots."""
    if "action" in table.columns:
        raise InputError(f"{name} {_LOG}; if these are snapshots, set {how_to_map(action='null')}.")
    dates = table.select(start=pl.col("timestamp").unique().sort()).with_columns(
        end=pl.col("start").shift(-1) - _DAY
    )
    if "member" in table.columns:
        table = table.filter(pl.col("member") > 0)
    # A snapshot may list all its symbols in one cell.
    listed = table.select(pl.col("symbol").str.split(","), start="timestamp").explode("symbol")
    listed = listed.with_columns(pl.col("symbol").str.strip_chars()).filter(pl.col("symbol") != "")
    if dates.height > 1 and listed["symbol"].is_unique().all() and not chosen:
        raise InputError(
            f"{name} lists each symbol under one date, so as snapshots each date would end all earlier members. "
            f"If that is the day of listing, name the columns, as in {how_to_map(start='HEADER', end='HEADER')}; "
            f"if these are snapshots, set {how_to_map(timestamp='HEADER')}."
        )
    return listed.join(dates, on="start")


def _merge(spells: pl.DataFrame) -> pl.DataFrame:
    start, end = pl.col("start"), pl.col("end")
    spells = spells.select("symbol", start.fill_null(EARLIEST), end.fill_null(LATEST)).sort("symbol", "start")
    begins = (start > end.cum_max().shift().over("symbol") + _DAY).fill_null(True)
    merged = spells.group_by(begins.cum_sum().alias("spell"), maintain_order=True).agg(
        pl.col("symbol").first(), start.min(), end.max()
    )
    return merged.select("symbol", "start", pl.when(end < LATEST).then(end))
