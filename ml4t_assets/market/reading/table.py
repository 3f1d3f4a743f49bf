"""The one reader: any source, read as a declared schema, into a typed and sorted table with unique keys."""

from collections.abc import Callable
from dataclasses import dataclass

import polars as pl

from ml4t_assets.errors import InputError
from ml4t_assets.findings import Finding
from ml4t_assets.market.reading.cells import CellError, refuse_any, trimmed
from ml4t_assets.market.reading.columns import Part, cut_into_parts
from ml4t_assets.market.reading.dates import parse_dates
from ml4t_assets.market.reading.formats import Source, open_sheets, source_name
from ml4t_assets.market.reading.limits import MAX_ROWS, MAX_SYMBOLS, check_limit
from ml4t_assets.market.reading.numbers import holds_numbers, parse_numbers
from ml4t_assets.market.reading.result import Reading, first_cases
from ml4t_assets.market.reading.schema import Schema, plain
from ml4t_assets.market.reading.settings import Layout, how_to_map
from ml4t_assets.market.reading.sheet import Sheet
from ml4t_assets.market.reading.spellings import with_one_spelling
from ml4t_assets.market.wording import some

_TYPES = {"date": pl.Date, "text": pl.String, "number": pl.Float64, "ratio": pl.Float64}


@dataclass
class TableReading(Reading):
    """`headers` gives the plain header that each column came from, and `all_headers` every one in the source.
    `wide` says that columns were symbols."""

    headers: dict[str, str]
    all_headers: set[str]
    wide: bool


def load_table(
    source: Source, schema: Schema, layout: Layout, prepare: Callable[[Sheet], Sheet] | None = None
) -> TableReading:
    """Read the schema's columns that the source has, as Date, String and Float64 (null for NaN and infinity).

    Rows that repeat in every column are read once. Rows that share their keys and differ are refused.
    `prepare` sees each sheet before its columns are matched.
    """
    name = source_name(source)
    known = schema.headers | {plain(given) for given in layout.columns.values() if isinstance(given, str)}
    opened = open_sheets(source, known, layout.sheet, schema.statement)
    opened = [prepare(sheet) if prepare and sheet.height else sheet for sheet in opened]
    sheets = [sheet for sheet in opened if sheet.height]
    if not sheets and schema.may_be_empty and any(sheet.headers for sheet in opened):
        types = {column.name: _TYPES[column.kind] for column in schema.columns}
        return TableReading(pl.DataFrame(schema=types), [], {}, set(), False)
    if not sheets:
        raise InputError(f"{name} has no rows of data. Expected a header and rows of {schema.what} under it.")
    findings = [finding for sheet in sheets for finding in sheet.findings]
    if empty := [sheet.name for sheet in opened if not sheet.height]:
        findings.append(Finding("empty_files", len(empty), f"Files without rows: {some(empty)}."))
    parts = [part for sheet in sheets for part in cut_into_parts(sheet, schema, layout)]
    check_limit(name, sum(part.sheet.height for part in parts), MAX_ROWS, "rows")
    _refuse_unlike_keys(parts, schema)
    table, parts, texts = _parse_parts(parts, schema, layout)
    if texts:
        message = f"{name}: left out columns that hold no numbers: {', '.join(texts)}."
        findings.append(Finding("text_columns", len(texts), message))
    if "symbol" in table.columns:
        table = with_one_spelling(table, findings)
    keys = [key for key in schema.keys if key in table.columns]
    unique, repeats = (table, []) if schema.statement else _sort_and_deduplicate(table, keys, parts, name)
    if wide := [part.symbol or "" for part in parts if part.wide]:
        message = f"Read each column as one symbol's {schema.wide}: {some(wide)}."
        findings.append(Finding("wide_layout", len(wide), message))
    headers = {
        column: plain(part.header(column)) for part in parts for column in part.positions if not part.wide
    }
    seen = {plain(header) for sheet in sheets for header in sheet.headers or () if not wide}
    return TableReading(unique, findings + repeats, headers, seen, bool(wide))


def _refuse_unlike_keys(parts: list[Part], schema: Schema) -> None:
    for key in set(schema.keys) - set(schema.may_be_blank):
        has = {
            key in part.positions or (key == "symbol" and bool(part.symbol)): part.sheet.name
            for part in parts
        }
        if len(has) > 1:
            raise InputError(
                f"{has[True]} has a {key} column and {has[False]} has none. Read them separately."
            )


def _parse_parts(
    parts: list[Part], schema: Schema, layout: Layout
) -> tuple[pl.DataFrame, list[Part], list[str]]:
    """The table, the parts in the order of its rows, and the columns of text that it leaves out.

    Like parts are parsed together, so that one file's 13/01 settles another's 01/02.
    """
    groups: dict[object, list[tuple[Part, pl.DataFrame]]] = {}
    for part in parts:
        cells = part.cells()
        groups.setdefault((part.sheet.separator, *cells.schema.items()), []).append((part, cells))
    declared = [column.name for column in schema.columns]
    tables, ordered = [], []
    texts: dict[str, None] = {}
    for group in groups.values():
        members, cells = [part for part, _ in group], pl.concat([cells for _, cells in group])
        others = [name for name in cells.columns if name not in declared]
        text = [name for name in others if schema.others == "number" and not holds_numbers(cells[name])]
        if schema.others == "text":
            cells = cells.with_columns(pl.selectors.by_name(others).cast(pl.String))
        try:
            tables.append(
                _parse(cells.drop(pl.selectors.by_name(text)), schema, layout, members[0].sheet.separator)
            )
        except CellError as error:
            part, row = _locate(members, error.row)
            value = _spell(cells[error.column].slice(error.row, 1))
            place = f"{part.sheet.place(row)}, column '{part.header(error.column)}'"
            raise InputError(f"{place}: {value} {error.problem}") from None
        ordered += members
        texts |= dict.fromkeys(text)
    table = pl.concat(tables, how="diagonal")
    order = dict.fromkeys([name for name in declared if name in table.columns] + table.columns)
    return pl.DataFrame([table[name] for name in order]), ordered, list(texts)


def _spell(cell: pl.Series) -> str:
    if cell.has_nulls():
        return "an empty cell"
    # Python's dates end at the year 9999.
    return repr(str(cell.cast(pl.String)[0] if cell.dtype in (pl.Date, pl.Datetime) else cell[0])[:60])


def _parse(cells: pl.DataFrame, schema: Schema, layout: Layout, separator: str | None) -> pl.DataFrame:
    parsed, numeric = [], []
    for column in map(schema.column, cells.columns):
        if column.kind == "date":
            open_ended = column.name in schema.may_be_blank
            parsed.append(parse_dates(cells[column.name], column, layout.date_format, open_ended))
        elif column.spellings:
            parsed.append(_parse_choice(cells[column.name], dict(column.spellings)))
        elif column.kind == "text":
            parsed.append(_parse_text(cells[column.name]))
        else:
            numeric.append(column)
    table = pl.DataFrame([*parsed, *parse_numbers(cells, numeric, layout.decimal, separator)])
    for key in schema.keys:
        if key in table.columns and key not in schema.may_be_blank:
            refuse_any(key, table[key].is_null(), f"is no {key}. Fill it in, or remove the row.")
    return table


def _parse_text(cells: pl.Series) -> pl.Series:
    """Trimmed, null if empty. NA and NULL are tickers, so no word stands for a missing value here."""
    if cells.dtype.is_float():
        problem = f"is no {cells.name}. Choose the column, as in {how_to_map(**{cells.name: 'HEADER'})}."
        refuse_any(cells.name, cells.fill_nan(0) % 1 != 0, problem)
        cells = cells.cast(pl.Int64, strict=False)
    if not (cells.dtype.is_numeric() or cells.dtype in (pl.String, pl.Null)):
        raise CellError(cells.name, 0, f"is of type {cells.dtype}. Store text in this column.")
    cells = cells.cast(pl.String)
    distinct = cells.unique()
    clean = trimmed(distinct).str.normalize("NFKC").replace("", None)
    if clean.str.contains("\n").any():
        refuse_any(cells.name, cells.str.contains("\n"), "runs over several lines. Close its quote.")
    return cells if clean.equals(distinct) else cells.replace_strict(distinct, clean, return_dtype=pl.String)


def _parse_choice(cells: pl.Series, spellings: dict[str, str]) -> pl.Series:
    text = _parse_text(cells).str.to_lowercase().str.replace_all(r"[\s_-]", "")
    meanings = {plain(spelling): meaning for spelling, meaning in spellings.items()}
    unknown = ~text.is_in(list(meanings)).fill_null(False)
    refuse_any(cells.name, unknown, f"is none of {', '.join(spellings)}. Correct the cell.")
    return text.replace(meanings)


def _locate(parts: list[Part], row: int) -> tuple[Part, int]:
    for part in parts:
        if row < part.sheet.height:
            break
        row -= part.sheet.height
    return part, row


def _sort_and_deduplicate(
    table: pl.DataFrame, keys: list[str], parts: list[Part], name: str
) -> tuple[pl.DataFrame, list[Finding]]:
    by = [pl.col(key) for key in keys]
    if "symbol" in keys:
        symbols = table["symbol"].unique().sort()
        check_limit(name, len(symbols), MAX_SYMBOLS, "symbols")
        by[keys.index("symbol")] = pl.col("symbol").cast(pl.Enum(symbols)).to_physical()
    ordered = table if table.is_sorted(*keys) else table.sort(by)
    repeated = _equals_previous(ordered.select(keys))
    if not repeated.any():
        return ordered, []
    conflicts = ordered.filter(repeated & ~_equals_previous(ordered))
    if conflicts.height:
        raise _conflict(table, conflicts.select(keys), parts)
    count = int(repeated.sum())
    message = f"{count:,} rows repeat another and were read once: {first_cases(ordered.filter(repeated))}."
    return ordered.filter(~repeated), [Finding("duplicate_rows", count, message)]


def _equals_previous(table: pl.DataFrame) -> pl.Series:
    same = pl.repeat(True, table.height - 1, eager=True)
    for column in table:
        same &= column.slice(1).eq_missing(column.head(-1))
    return pl.concat([pl.Series([False]), same])


def _conflict(table: pl.DataFrame, conflicts: pl.DataFrame, parts: list[Part]) -> InputError:
    rows = table.select(pl.all_horizontal(pl.col(key.name).eq_missing(key.head(1)) for key in conflicts))
    at = rows.to_series().arg_true()
    other = at[int(_equals_previous(table[at]).slice(1).arg_min() or 0) + 1]
    (first, first_row), (second, second_row) = _locate(parts, at[0]), _locate(parts, other)
    column = next(cells for cells in table if cells[at[0]] != cells[other])
    if _clock(first, first_row) != _clock(second, second_row) and first.sheet is second.sheet:
        fix = "These look like intraday rows, and only daily or slower data is read: keep one row a day."
    elif "symbol" in first.positions or first.wide:
        fix = "Remove the wrong one."
    else:
        fix = f"Remove the wrong one or, if a column tells symbols apart, set {how_to_map(symbol='HEADER')}."
    return InputError(
        f"Duplicate rows for {first_cases(conflicts.head(1))} disagree: {column.name} is {column[at[0]]} in "
        f"{first.sheet.place(first_row)} and {column[other]} in {second.sheet.place(second_row)} "
        f"({conflicts.height:,} such in all). {fix}"
    )


def _clock(part: Part, row: int) -> list[object]:
    """The cells of a row that may hold its time of day."""
    headers = part.sheet.headers or [""] * len(part.sheet.columns)
    return [
        column[row]
        for at, (header, column) in enumerate(zip(headers, part.sheet.columns, strict=True))
        if at == part.positions.get("timestamp") or plain(header) == "time" or ":" in str(column[row])
    ]
