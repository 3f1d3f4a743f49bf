"""CSV and its relatives."""

import csv
import gzip
import re
import zipfile
from dataclasses import replace
from pathlib import Path

import polars as pl

from ml4t_assets.errors import InputError
from ml4t_assets.market.reading.limits import MAX_FILE_BYTES, check_limit
from ml4t_assets.market.reading.schema import plain
from ml4t_assets.market.reading.sheet import (
    HEAD_ROWS,
    Rows,
    Sheet,
    extent,
    find_header,
    has_date,
    sheet_from_grid,
)
from ml4t_assets.market.reading.stacked import one_table
from ml4t_assets.market.reading.statements import read_statement


def read_delimited(path: Path, known: set[str], title: str | None, statement: bool) -> list[Sheet]:
    """Every cell as text, so that symbol 000001 stays what it is."""
    text, findings = one_table(_text(path), str(path), title)
    skipped = len(text) - len(text.lstrip("\n"))
    text = text[skipped:]
    head = _head(text)
    separators = [mark for mark in "\t;|," if any(mark in line for line in head)]
    if not separators:
        text = re.sub(r" +", "\t", re.sub(r"(?m)^ +| +$", "", text))
        head, separators = _head(text), ["\t"]
    separator = max(separators, key=lambda mark: _table_likeness(_split(head, mark), known))
    if statement and (
        held := read_statement([[]] * skipped + _records(text, separator), str(path), known, separator)
    ):
        return held
    rows = _split(head, separator)
    header = find_header(rows, known)
    if not any(map(any, rows[header.data_start :])):
        return [Sheet(str(path), [], header.names)]
    width = max(map(len, rows[max(header.data_start - 3, 0) :])) + 1
    grid = pl.read_csv(
        text.encode(),
        has_header=False,
        separator=separator,
        skip_lines=header.data_start,
        schema={str(position): pl.String for position in range(width)},
        missing_columns="insert",
        extra_columns="ignore",
        truncate_ragged_lines=True,
    )
    sheet = sheet_from_grid(
        str(path), grid, replace(header, data_start=header.data_start + skipped), separator
    )
    sheet.findings += findings
    _refuse_ragged_lines(
        sheet, extent(header.names or rows[header.data_start]), "\n" * skipped + text, separator
    )
    return [sheet]


def _text(path: Path) -> str:
    try:
        if path.suffix.lower() == ".gz":
            with gzip.open(path, "rt", encoding="utf-8-sig") as file:
                return file.read()
        if path.suffix.lower() == ".zip":
            return _zipped_text(path)
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"{path}, line {line}: this is not UTF-8 text. Save the file with the encoding UTF-8 "
            "(in Excel, as 'CSV UTF-8'), or give it the extension of its format, such as .parquet or .xlsx."
        ) from None


def _zipped_text(path: Path) -> str:
    with zipfile.ZipFile(path) as archive:
        if len(members := archive.infolist()) != 1:
            raise InputError(f"{path} holds {len(members)} files, not one. Unpack it and give the folder.")
        check_limit(str(path), members[0].file_size, MAX_FILE_BYTES, "bytes")
        return zipfile.Path(archive, members[0].filename).read_text(encoding="utf-8-sig")


def _head(text: str) -> list[str]:
    return [line.group(1) for line, _ in zip(re.finditer(r"(.*)\n?", text), range(HEAD_ROWS), strict=False)]


def _split(lines: list[str], separator: str) -> Rows:
    # Line by line, so that a title's stray quote swallows nothing.
    lines = [line if separator in line else line[:1000] for line in lines]
    rows = (next(csv.reader([line], delimiter=separator, skipinitialspace=True)) for line in lines)
    return [[cell.strip() for cell in row] for row in rows]


def _records(text: str, separator: str) -> Rows:
    """A row for each line. Where a quoted cell spans lines, all but the last are empty."""
    reader = csv.reader(text.splitlines(keepends=True), delimiter=separator, skipinitialspace=True)
    rows: Rows = []
    for row in reader:
        rows += [[]] * (reader.line_num - len(rows) - 1) + [[cell.strip() for cell in row]]
    return rows


def _table_likeness(rows: Rows, known: set[str]) -> tuple[int, int, int]:
    split = [row for row in rows if len(row) > 1]
    undated = [row for row in split if not has_date(row)]
    named = max((len(known.intersection(map(plain, row))) for row in undated), default=0)
    return len(split) - len(undated), named, len(split)


def _refuse_ragged_lines(sheet: Sheet, width: int, text: str, separator: str) -> None:
    """A cell too many or too few would put values under the wrong headers."""
    for column in sheet.columns[width:] if sheet.headers else []:
        if (spills := column.str.strip_chars() != "").any():
            raise InputError(
                f"{sheet.place(spills.arg_true()[0])}: more cells than the header's {width}. "
                f"Put quotes around values that hold a {separator!r}, or give every column a header."
            )
    if sheet.lines is None or not sheet.columns[width - 1].has_nulls():
        return
    lines = pl.Series([text]).str.split("\n").explode()
    if (lines.str.count_matches('"', literal=True) % 2 == 1).any():
        return  # a quoted cell spans lines, so lines are not rows
    short = lines.gather(sheet.lines - 1).str.count_matches(separator, literal=True) < width - 1
    if short.any():
        raise InputError(
            f"{sheet.place(short.arg_true()[0])}: fewer cells than the table's {width}, so the line is cut "
            "short or a cell is lost. Complete the line, with empty cells where there is no value."
        )
