"""One table as a file holds it, and how to find it in a grid of text among titles and footnotes."""

import re
from dataclasses import dataclass, field

import polars as pl

from ml4t_assets.findings import Finding
from ml4t_assets.market.reading.dates import looks_like_date
from ml4t_assets.market.reading.schema import SYMBOL, plain

HEAD_ROWS = 100
Rows = list[list[str]]

_NUMBER = re.compile(r"[-+$€£]?[\d.,]*\d")
_SUMMARY = re.compile(r"(?:grand )?(?:totals?|sum|average|mean|count|rows)\b", re.IGNORECASE)


@dataclass
class Sheet:
    """Columns as stored, under the file's own headers.

    `headers` is None for a file without any. `tickers` is a second header that gives each column's symbol.
    `lines` holds each row's line in the file; without it rows count from 1. `symbol` is the one that the
    name of the file or sheet implies.
    """

    name: str
    columns: list[pl.Series]
    headers: list[str] | None
    tickers: list[str] | None = None
    lines: pl.Series | None = None
    symbol: str | None = None
    separator: str | None = None
    findings: list[Finding] = field(default_factory=list)

    @property
    def height(self) -> int:
        return len(self.columns[0]) if self.columns else 0

    def place(self, row: int) -> str:
        unit = "line" if self.separator else "row"
        return f"{self.name}, {unit} {row + 1 if self.lines is None else self.lines[row]}"


@dataclass(frozen=True)
class Header:
    """The header rows of a grid, and the row at which its data starts."""

    names: list[str] | None
    tickers: list[str] | None
    data_start: int


def has_date(row: list[str]) -> bool:
    return any(map(looks_like_date, row))


def extent(row: list[str]) -> int:
    """The number of cells up to the last filled one."""
    return max((position + 1 for position, cell in enumerate(row) if cell), default=0)


def text_rows(grid: pl.DataFrame) -> Rows:
    return [[(cell or "").strip() for cell in row] for row in grid.rows()]


def find_header(rows: Rows, known: set[str]) -> Header:
    """The row that names the most known columns; failing that, the row of words above the first date."""
    dated = [has_date(row) for row in rows]
    ranks = [
        (len(known.intersection(map(plain, row))), sum(map(bool, row)), -number)
        for number, row in enumerate(rows)
        if not dated[number] and extent(row) > 1
    ]
    if ranks and max(ranks)[0]:
        return _with_second_header(rows, -max(ranks)[2])
    filled = [number for number, row in enumerate(rows) if extent(row) > 1]
    if not filled:
        return Header(None, None, len(rows))
    first = next((number for number in filled if dated[number]), filled[0])
    if _is_words(rows[first]):
        return Header(rows[first], None, first + 1)
    above = [rows[number] for number in filled if number < first]
    if above and extent(above[-1]) >= extent(rows[first]) and not above[-1][0][:1].isdigit():
        return Header(above[-1], None, first)
    return Header(None, None, first)


def _with_second_header(rows: Rows, at: int) -> Header:
    """pandas writes two levels of columns as two rows, and the name of the index as a third."""
    names = rows[at]
    repeats = len(set(names[1 : extent(names)])) < extent(names) - 1
    for other in (at + 1, at - 1):
        if not 0 <= other < len(rows) or has_date(rows[other]) or extent(rows[other]) < 2:
            continue
        start = max(at, other) + 1
        index_named = start < len(rows) and extent(rows[start]) == 1 and not has_date(rows[start])
        labelled = plain(rows[other][0]) in SYMBOL.headers and extent(rows[other]) == extent(names)
        if (index_named and (labelled or not rows[other][0])) or (repeats and labelled):
            return Header(["timestamp", *names[1:]], ["", *rows[other][1:]], start + index_named)
    return Header(names, None, at + 1)


def sheet_from_grid(name: str, grid: pl.DataFrame, header: Header, separator: str | None = None) -> Sheet:
    """The data in the rows under a header: no blank rows, comments, repeated headers or footnotes."""
    grid = grid.with_row_index("line", header.data_start + 1)
    first = pl.nth(1).fill_null("").str.strip_chars()
    names = (header.names or [""])[: extent(header.names or [])]
    suspects = grid.filter(first.is_in(["", "\x1a", *names[:1]]) | first.str.starts_with("# "))
    if suspects.height:
        cells = [pl.nth(position).fill_null("").str.strip_chars() for position in range(1, grid.width)]
        idle = pl.all_horizontal(cell.is_in(["", "\x1a"]) for cell in cells) | first.str.starts_with("# ")
        if names:
            idle |= pl.all_horizontal(cell == text for cell, text in zip(cells, names, strict=False))
        grid = grid.filter(~pl.col("line").is_in(suspects.filter(idle)["line"].implode()))
    findings = []
    if notes := _count_footnotes(grid.drop("line"), len(names)):
        message = f"{name}: left out the text under the table, from line {grid['line'][-notes]} on."
        findings.append(Finding("footnotes", notes, message))
    lines, *columns = grid.head(grid.height - notes).get_columns()
    headers, tickers = (
        row and (row + [""] * len(columns))[: len(columns)] for row in (header.names, header.tickers)
    )
    return Sheet(name, columns, headers, tickers, lines, separator=separator, findings=findings)


def _count_footnotes(grid: pl.DataFrame, width: int) -> int:
    """In a table of words alone, such as sectors, "BRK B" or "SUM" beside another word is a row like any other."""
    of_words, notes = all(map(_is_words, text_rows(grid.head(1)))), 0
    while notes < min(grid.height - 1, HEAD_ROWS):
        row = text_rows(grid[-1 - notes])[0]
        if not is_footnote(row) or (of_words and _is_words(row) and 1 < extent(row) <= width):
            break
        notes += 1
    return notes


def _is_words(row: list[str]) -> bool:
    return not has_date(row) and not any(map(_NUMBER.fullmatch, row))


def is_footnote(row: list[str]) -> bool:
    words = [cell for cell in row if cell]
    if not words or has_date(row):
        return False
    return bool(_SUMMARY.match(words[0])) or (" " in words[0] and _is_words(words))
