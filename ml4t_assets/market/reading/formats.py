"""Opens files and frames of every format as sheets."""

import csv
import re
import zipfile
import zlib
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, Union

import fastexcel
import polars as pl

from ml4t_assets.errors import InputError, suggest
from ml4t_assets.market.reading.dates import looks_like_date
from ml4t_assets.market.reading.delimited import read_delimited
from ml4t_assets.market.reading.limits import MAX_FILE_BYTES, MAX_ROWS, check_limit
from ml4t_assets.market.reading.schema import SYMBOL, TIMESTAMP, plain
from ml4t_assets.market.reading.settings import how_to_set
from ml4t_assets.market.reading.sheet import (
    HEAD_ROWS,
    Sheet,
    find_header,
    has_date,
    sheet_from_grid,
    text_rows,
)
from ml4t_assets.market.reading.sources import ARROW, EXCEL, PARQUET, bare_name, source_files
from ml4t_assets.market.reading.statements import read_statement

if TYPE_CHECKING:
    import pandas

Source: TypeAlias = Union[str, Path, pl.DataFrame, "pandas.DataFrame"]

_TICKER = re.compile(r"[A-Z0-9^][A-Z0-9.=^&_-]*")
_DAMAGE = (
    *(OSError, EOFError, csv.Error, zipfile.BadZipFile, zlib.error),
    *(fastexcel.FastExcelError, pl.exceptions.PolarsError, pl.exceptions.PanicException),
)


def source_name(source: Source) -> str:
    return str(source) if isinstance(source, str | Path) else "the data frame"


def open_sheets(source: Source, known: set[str], sheet_name: str | None, statement: bool) -> list[Sheet]:
    """`known` holds the headers by which a header row is told from a title. `statement` is as in `Schema`."""
    if isinstance(source, pl.DataFrame):
        return [_from_polars(source_name(source), source)]
    if not isinstance(source, str | Path):
        return [_from_pandas(source)]
    files, sheets, rows = source_files(source), [], 0
    for path in files:
        opened = _open_file(path, known, sheet_name, statement)
        for sheet in opened:
            if sheet.symbol is None or (len(files) > 1 and len(opened) == 1):
                sheet.symbol = bare_name(path)
            _add_partition_keys(sheet, path)
            rows += sheet.height
        check_limit(str(source), rows, MAX_ROWS, "rows")
        sheets += opened
    return sheets


def _open_file(path: Path, known: set[str], sheet_name: str | None, statement: bool) -> list[Sheet]:
    suffix = path.suffix.lower()
    try:
        check_limit(str(path), path.stat().st_size, MAX_FILE_BYTES, "bytes")
        if suffix in EXCEL:
            return _from_workbook(path, known, sheet_name, statement)
        if suffix in PARQUET:
            scan = pl.scan_parquet(path, glob=False, hive_partitioning=False)
            check_limit(str(path), scan.select(pl.len()).collect().item(), MAX_ROWS, "rows")
            return [_from_polars(str(path), scan.collect())]
        if suffix in ARROW:
            return [_from_polars(str(path), pl.read_ipc(path.read_bytes()))]
        return read_delimited(path, known, sheet_name, statement)
    except _DAMAGE as error:
        cause = str(error).strip().partition("\n")[0][:200]
        raise InputError(
            f"{path} cannot be read ({cause}). Check that it is complete, that its quotes are closed "
            "and that its extension matches its format."
        ) from None


def _add_partition_keys(sheet: Sheet, path: Path) -> None:
    """A partitioned data set keeps a key in its folders' names: symbol=AAPL/part-0.parquet."""
    for folder in path.parent.parts:
        key, _, value = folder.partition("=")
        if (
            value
            and sheet.headers
            and key not in sheet.headers
            and plain(key) in SYMBOL.headers + TIMESTAMP.headers
        ):
            sheet.headers.append(key)
            sheet.columns.append(pl.repeat(value, sheet.height, eager=True))


def _from_polars(name: str, frame: pl.DataFrame) -> Sheet:
    # pandas stores two levels of columns in Parquet as "('Close', 'AAPL')".
    pairs = [re.fullmatch(r"\('(.*)', '(.*)'\)", header) for header in frame.columns]
    levels = [
        pair.groups() if pair else (header, "") for pair, header in zip(pairs, frame.columns, strict=True)
    ]
    return _with_levels(name, frame.get_columns(), levels)


def _from_pandas(frame: Any) -> Sheet:
    if not hasattr(frame, "iloc") or not hasattr(frame, "columns"):
        raise InputError(f"Expected a path, or a polars or pandas DataFrame, not {type(frame).__name__}.")
    labels, stored = [], []
    for level, name in enumerate(frame.index.names):
        values = frame.index.get_level_values(level)
        if name is None and frame.index.nlevels > 1 and len(values) and not looks_like_date(str(values[0])):
            name = "symbol"
        if name not in list(frame.columns):
            labels.append("" if name is None else name)
            stored.append(values.to_series())
    labels += list(frame.columns)
    stored += [values for _, values in frame.items()]
    columns = []
    for label, values in zip(labels, stored, strict=True):
        if hasattr(values.dtype, "freq"):
            values = values.dt.end_time.dt.normalize()
        elif getattr(values.dtype, "tz", None):
            values = values.dt.tz_localize(None)
        elif values.dtype == object:
            values = values.astype("string")
        try:
            columns.append(pl.Series("", values))
        except (TypeError, ValueError, NotImplementedError, pl.exceptions.PolarsError):
            raise InputError(
                f"The data frame's column '{label}' is of type {values.dtype}. Drop it."
            ) from None
    levels = [(*label, "")[:2] if isinstance(label, tuple) else (label, "") for label in labels]
    return _with_levels(source_name(frame), columns, levels)


def _with_levels(name: str, columns: list[pl.Series], levels: list[tuple[Any, ...]]) -> Sheet:
    headers, tickers = ([str(level[side]).strip() for level in levels] for side in (0, 1))
    if any(plain(ticker) in ("close", "adjclose", "score") for ticker in tickers):
        pairs = [
            (second, first) if second else (first, "") for first, second in zip(headers, tickers, strict=True)
        ]
        headers, tickers = [pair[0] for pair in pairs], [pair[1] for pair in pairs]
    columns = [
        column.cast(pl.String) if column.dtype in (pl.Categorical, pl.Enum) else column for column in columns
    ]
    return Sheet(name, columns, headers, tickers if any(tickers) else None)


def _from_workbook(path: Path, known: set[str], sheet_name: str | None, statement: bool) -> list[Sheet]:
    """The named sheet, the only one with dates in it, or one sheet per symbol."""
    book = fastexcel.read_excel(path)
    if sheet_name is not None and sheet_name not in book.sheet_names:
        raise InputError(f"{path} has no sheet '{sheet_name}'. {suggest(sheet_name, book.sheet_names)}")
    grids = {name: _grid(book, name) for name in ([sheet_name] if sheet_name else book.sheet_names)}
    heads = {name: text_rows(grid.head(HEAD_ROWS)) for name, grid in grids.items() if grid.height}
    tables = [name for name, head in heads.items() if sum(map(has_date, head)) > 1] or list(heads)
    if len(tables) > 1 and not all(map(_TICKER.fullmatch, tables)):
        raise InputError(
            f"{path} has tables on several sheets: {', '.join(tables)}. "
            f"Choose one, as in {how_to_set('sheet', tables[0])}."
        )
    sheets = []
    for name in tables:
        if statement and (
            held := read_statement(text_rows(grids[name]), f"{path}, sheet {name}", known, None)
        ):
            sheets += held
            continue
        header = find_header(heads[name], known)
        sheet = sheet_from_grid(f"{path}, sheet {name}", grids[name].slice(header.data_start), header)
        sheet.symbol = name if _TICKER.fullmatch(name) else None
        sheets.append(sheet)
    return sheets


def _grid(book: fastexcel.ExcelReader, name: str) -> pl.DataFrame:
    """Every cell as text. fastexcel rounds the numbers that it spells out, so those are spelled again."""
    text = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string").to_polars()
    numbers = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="float").to_polars()
    return pl.DataFrame(
        exact.cast(pl.String).zip_with(
            (exact != cells.cast(pl.Float64, strict=False)).fill_null(False), cells
        )
        for cells, exact in zip(text, numbers, strict=True)
    )
