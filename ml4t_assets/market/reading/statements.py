"""Brokers' statements: several tables in one file, among titles, totals and notes."""

import re
from collections.abc import Iterator

import polars as pl

from ml4t_assets.errors import InputError
from ml4t_assets.findings import Finding
from ml4t_assets.market.reading.schema import SYMBOL, plain
from ml4t_assets.market.reading.sheet import Rows, Sheet, extent, is_footnote

# Interactive Brokers' Flex files open and close the file, each account and each section with these.
_MARKERS = {"BOF", "EOF", "BOA", "EOA", "BOS", "EOS"}
_TRADE_HEADERS = {
    "tradedate",
    "tradeprice",
    "tprice",
    "transactiontype",
    "settlementdate",
    "proceeds",
    "rundate",
}
_TOTAL = re.compile(
    r"(?:(?:account|grand|positions?|portfolio|sub) ?totals?|totals?(?: .*)?|pending activity):?",
    re.IGNORECASE,
)

_Lines = list[tuple[int, list[str]]]


def read_statement(rows: Rows, name: str, known: set[str], separator: str | None) -> list[Sheet]:
    """The tables of positions, one for each account or section. Empty if no row is a header of positions."""
    tables = list(_tables(rows, known))
    # An activity statement has many tables with a symbol and a quantity, and names each in its first cell.
    named = [table for table in tables if table[0][1][0] == "Open Positions"]
    held = named or [table for table in tables if _lists_positions(table[0][1], known)]
    sheets = [_sheet(name, table, separator) for table in held]
    if sheets and (others := len(tables) - len(held)):
        message = f"{name}: read the positions, and left out the other sections ({others})."
        sheets[0].findings.append(Finding("other_sections", others, message))
    return sheets


def _lists_positions(header: list[str], known: set[str]) -> bool:
    names = set(map(plain, header))
    return _is_header(header, known) and not names & _TRADE_HEADERS


def _is_header(row: list[str], known: set[str]) -> bool:
    names = set(map(plain, row))
    if any(map(str.isdecimal, names)):
        return False
    return bool(names & known & set(SYMBOL.headers)) and bool(names & known - set(SYMBOL.headers))


def _tables(rows: Rows, known: set[str]) -> Iterator[_Lines]:
    """Each header with the rows under it, by line number."""
    table: _Lines = []
    flex, opened = {"BOS", "EOS"} <= {row[0] for row in rows if row}, False
    for number, row in enumerate(rows, 1):
        if not any(row):
            continue
        marker = flex and row[0] in _MARKERS
        header = opened or _is_header(row, known) or row[1:2] == ["Header"] or row[0] == "HEADER"
        if table and (marker or header):
            yield table
            table = []
        opened = marker and row[0] == "BOS"
        if not marker and (header or table):
            table.append((number, row))
    if table:
        yield table


def _sheet(name: str, table: _Lines, separator: str | None) -> Sheet:
    (_, header), *lines = table
    width, names = extent(header), list(map(plain, header))
    findings = [
        Finding(
            "total_row",
            1,
            f"{name}, line {number}: TOTAL is read as a total. "
            "If you hold a security of that name, rename it here and in the prices.",
        )
        for number, row in lines
        if _symbol(row, names) == "TOTAL"
    ]
    lines = [(number, row) for number, row in lines if not _is_remark(row, names)]
    # A summary repeats the sum of its lots.
    for level in {"levelofdetail", "datadiscriminator"} & set(names):
        summaries = [(number, row) for number, row in lines if plain(row[names.index(level)]) == "summary"]
        lines = summaries or lines
    for number, row in lines:
        if extent(row) > width or len(row) < width:
            raise InputError(
                f"{name}, line {number}: {'more' if len(row) > width else 'fewer'} cells than the header's {width}. "
                f"Give each column one, with quotes around a value that holds a {separator!r}."
            )
    columns = [pl.Series([row[at] or None for _, row in lines], dtype=pl.String) for at in range(width)]
    numbers = pl.Series([number for number, _ in lines], dtype=pl.Int64)
    return Sheet(name, columns, header[:width], lines=numbers, separator=separator, findings=findings)


def _symbol(row: list[str], names: list[str]) -> str:
    cells = (
        row[at] for header in SYMBOL.headers for at, name in enumerate(names[: len(row)]) if name == header
    )
    return next(cells, "")


def _is_remark(row: list[str], names: list[str]) -> bool:
    """A total, an account's title or a note."""
    symbol = _symbol(row, names)
    words = [cell for cell in row if cell]
    total = _TOTAL.fullmatch(symbol) or (symbol in ("", "--") and any(map(_TOTAL.fullmatch, words)))
    title = len(words) == 1 and (" " in words[0] or words[0].startswith(("#", "\x1a")))
    return bool(
        total
        or title
        or row[1:2] in (["Total"], ["SubTotal"], ["Notes"])
        or (len(row) < len(names) and is_footnote(row))
    )
