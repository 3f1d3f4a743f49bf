"""Feature files, dated by when each row became known, and files of factor returns."""

import re
from dataclasses import replace
from functools import partial

import polars as pl

from ml4t_assets.errors import InputError
from ml4t_assets.findings import Finding
from ml4t_assets.market.reading.columns import holds_dates
from ml4t_assets.market.reading.formats import Source, source_name
from ml4t_assets.market.reading.result import Reading, found
from ml4t_assets.market.reading.schema import SYMBOL, TIMESTAMP, Column, Schema, plain
from ml4t_assets.market.reading.settings import FeatureLayout, Layout
from ml4t_assets.market.reading.sheet import Sheet
from ml4t_assets.market.reading.stacked import MISSING_CODES
from ml4t_assets.market.reading.table import TableReading, load_table

PUBLISHED, PERIOD = "publication_date", "period_end"
_KEYS = ("symbol", "timestamp", PUBLISHED, PERIOD)
FEATURES = Schema(
    "features",
    (Column(PUBLISHED, "date"), Column(PERIOD, "date"), TIMESTAMP, SYMBOL),
    keys=_KEYS,
    required=(("timestamp", PUBLISHED, PERIOD),),
    may_be_blank=(PUBLISHED, PERIOD),
    others="number",
)
FACTORS = Schema(
    "factor returns",
    (TIMESTAMP, SYMBOL),
    keys=("symbol", "timestamp"),
    required=(("timestamp",),),
    others="number",
)

# Plain headers of columns of dates, the best first. A "report date" is the period's end, unless that has a column.
_HEADERS = {
    PERIOD: (
        r"datadate|statdate|accper|end(?:date|dt)?|报告期|截止日期|observationdate"
        r"|(?!.*(?:start|begin|publi|fil|releas)).*(?:period|fiscal|quarter|qtr|yearend).*",
        "reportdate",
        "calendardate",
    ),
    PUBLISHED: (
        "fanndate|actpubtime",
        r"rdq|datekey|anndats|annodt|declaredate|realtimestart|公告日期?|披露日期?|(?:pub|ann|notice)(?:date|dt)"
        r"|(?!.*(?:next|expected)).*(?:publi|fill?ing|filed|announc|releas|reported|accept|availab|disclos|known).*",
        "fdateq?|pdateq?|reportdate|vintage(?:date)?",
    ),
}
_IDENTIFIER = re.compile(
    r"gvkey|l?perm(?:no|co)|cik|n?cusip|sedol|isin|iid|secid|simfinid|permaticker|sic(?:cd|h)?|naicsh?|exch(?:cd|g)"
    r"|shrcd|g(?:sector|group|ind|subind)|(?:fiscal|calendar|report|f)?(?:year|quarter|month|period)|fyearq|fqtr|fyrc?"
    r"|fy|reporttype|comptype|endtype|updateflag"
)
_IDENTIFIER_WORD = re.compile(r"(?i:(?:^|[\W_])(?:id|code|key))$|[a-z](?:Id|ID|Code|Key)$")
_LONGEST_WEEKEND = 4  # days


def load_features(source: Source, layout: Layout = Layout()) -> Reading:  # noqa: B008
    """`timestamp`, `symbol` and `period_end` as far as the source has them, and each feature under its name.

    `timestamp` is the day of publication. A file that is dated only by the periods that it describes is refused
    unless its layout gives a `lag`. Identifiers and dates are left out, unless `columns` names them.
    """
    spare: list[str] = []
    read = load_table(source, FEATURES, layout, partial(_with_date_headers, layout=layout, spare=spare))
    name = source_name(source)
    table = _dated_when_known(read, name, layout, spare)
    candidates = [column for column in table.columns if column not in _KEYS]
    if unused := [c for c in candidates if c not in layout.columns and _is_identifier_or_date(table[c])]:
        message = f"{name}: left out identifiers and dates, which are no features: {', '.join(unused)}."
        read.findings.append(Finding("identifier_columns", len(unused), message))
    if len(unused) == len(candidates):
        raise InputError(f"{name} has no column of numbers. Add one for each feature.")
    if any(header.startswith("restate") for header in read.all_headers):
        message = (
            f"{name} has dates of restatement. If its figures are the restated ones, they were not known when "
            "first published: prefer a file of figures as first reported."
        )
        read.findings.append(Finding("restated_figures", 1, message))
    table = table.drop(pl.selectors.by_name(unused))
    french = read.all_headers & {"mktrf", "smb", "hml", "mom", "nodur", "agric"}
    return Reading(_without_missing_codes(table) if french else table, read.findings)


def load_factors(source: Source, layout: Layout = Layout()) -> Reading:  # noqa: B008
    """`timestamp` and a column of returns for each factor. French's codes for a missing return are null."""
    read = load_table(source, FACTORS, layout)
    if set(read.table.columns) <= set(FACTORS.keys):
        raise InputError(f"{source_name(source)} has no column of numbers. Add one for each factor.")
    return Reading(_without_missing_codes(read.table), read.findings)


def _without_missing_codes(table: pl.DataFrame) -> pl.DataFrame:
    return table.with_columns(pl.selectors.float().replace(list(MISSING_CODES), None))


def _with_date_headers(sheet: Sheet, layout: Layout, spare: list[str]) -> Sheet:
    """Give our names to the period's end and the day of publication, and list the other dates in `spare`."""
    if not sheet.headers:
        return sheet
    headers, chosen = list(sheet.headers), {plain(str(given)) for given in layout.columns.values()}
    free = [at for at, header in enumerate(headers) if not {plain(header), str(at)} & chosen]
    for name, patterns in _HEADERS.items():
        fitting = [at for pattern in patterns for at in free if re.fullmatch(pattern, plain(headers[at]))]
        dated = [at for at in fitting if holds_dates(sheet.columns[at]) or _counts_days(sheet, at)]
        if dated and name not in layout.columns and name not in headers:
            headers[dated[0]] = name
    spare += [
        headers[at]
        for at in free
        if plain(headers[at]) not in FEATURES.headers and holds_dates(sheet.columns[at])
    ]
    return replace(sheet, headers=headers)


def _counts_days(sheet: Sheet, at: int) -> bool:
    """Whether a column headed as a date holds a spreadsheet's day counts, or seconds since 1970."""
    first = sheet.columns[at].drop_nulls().head(1).to_list()
    return bool(
        re.search("(?:date|rdq|time)$", plain((sheet.headers or [])[at])) and re.match(r"\d{5}", str(*first))
    )


def _stamped_by_period(read: TableReading, table: pl.DataFrame, layout: Layout, spare: list[str]) -> bool:
    """Whether `timestamp` holds the periods' ends, by its header or by the dates beside it."""
    stamp = pl.col("timestamp")
    if any(re.fullmatch(pattern, read.headers["timestamp"]) for pattern in _HEADERS[PERIOD]):
        # Beside a period's end, a "report date" that the user has chosen is the day of publication.
        return PERIOD not in table.columns or not _mostly(table, stamp > pl.col(PERIOD) + pl.duration(days=7))
    if "timestamp" in layout.columns:
        return False
    if PUBLISHED in table.columns:
        return _mostly(table, stamp < pl.col(PUBLISHED))
    if PERIOD in table.columns:
        return _mostly(table, stamp == pl.col(PERIOD))
    return bool(spare) and _mostly(table, (stamp.dt.month() % 3 == 0) & (stamp.dt.day() > 27))


def _mostly(table: pl.DataFrame, condition: pl.Expr) -> bool:
    return bool(table.select(condition.mean() > 0.5).item())


def _dated_when_known(read: TableReading, name: str, layout: Layout, spare: list[str]) -> pl.DataFrame:
    table = read.table
    if PUBLISHED in table.columns and (
        not table[PUBLISHED].count()
        or (PERIOD in table.columns and _mostly(table, pl.col(PUBLISHED) == pl.col(PERIOD)))
    ):
        table = table.drop(PUBLISHED)
    if "timestamp" in table.columns and _stamped_by_period(read, table, layout, spare):
        table = table.drop(PERIOD, strict=False).rename({"timestamp": PERIOD})
    known = next(column for column in ("timestamp", PUBLISHED, PERIOD) if column in table.columns)
    if known == PERIOD and _is_slow(table) and not (isinstance(layout, FeatureLayout) and layout.lag):
        raise InputError(
            f"{name} is dated by the periods that it describes, and its figures were published later. Give the "
            "delay in bars, as in `lag: 63` for three months of daily bars, or name the column with the day of "
            f"publication, as in `columns: {{{PUBLISHED}: {spare[0] if spare else 'HEADER'}}}`."
        )
    table = table.with_columns(timestamp=known).drop(PUBLISHED, strict=False)
    if table["timestamp"].has_nulls():
        undated = table.filter(pl.col("timestamp").is_null()).drop("timestamp")
        undated = undated.rename({PERIOD: "timestamp"}, strict=False)
        read.findings += found(
            "unpublished_rows", undated, f"{name}: rows without a day of publication, left out"
        )
        table = table.drop_nulls("timestamp")
    keys = [key for key in _KEYS if key in table.columns]
    table = table if known == "timestamp" else table.sort(keys)
    first = [column for column in ("timestamp", "symbol", PERIOD) if column in keys]
    return pl.DataFrame([table[column] for column in dict.fromkeys([*first, *table.columns])])


def _is_slow(table: pl.DataFrame) -> bool:
    """Whether rows describe weeks or longer. A day's figure is taken to be known at its close."""
    gap = pl.col(PERIOD).diff().dt.total_days()
    usual = table.select((gap.over("symbol") if "symbol" in table.columns else gap).median()).item()
    return usual is None or usual > _LONGEST_WEEKEND


def _is_identifier_or_date(cells: pl.Series) -> bool:
    """Whole numbers under an identifier's header, or ones that all spell days, as 20221231 does."""
    values = cells.drop_nulls()
    if (values.head(1000) % 1 != 0).any():
        return False
    header = plain(cells.name)
    if _IDENTIFIER.fullmatch(header) or _IDENTIFIER_WORD.search(cells.name):
        return True
    if not values.is_between(10_000, 1e19).all():
        return False
    spelled = values.head(1000).cast(pl.Int64, strict=False).cast(pl.String)
    days = spelled.str.contains(r"^(?:19|20)\d\d(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])$").all()
    return (days and len(values) > 0) or header.endswith(("date", "timestamp", "yyyymm"))
