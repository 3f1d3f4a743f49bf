"""Decides which column of a sheet is which, and cuts long, wide and two-level sheets into like parts."""

import re
from dataclasses import dataclass

import polars as pl

from ml4t_assets.errors import InputError, suggest
from ml4t_assets.market.reading.dates import looks_like_date
from ml4t_assets.market.reading.numbers import holds_numbers
from ml4t_assets.market.reading.schema import Schema, plain
from ml4t_assets.market.reading.settings import Layout, how_to_map, how_to_set
from ml4t_assets.market.reading.sheet import HEAD_ROWS, Sheet

_ROW_NUMBERS = re.compile(r"|unnamed\d+|index|indexlevel\d+")


@dataclass(frozen=True)
class Part:
    """Rows of a sheet in long form: the position of each of our columns, and a symbol if none holds it."""

    sheet: Sheet
    positions: dict[str, int]
    symbol: str | None = None
    wide: bool = False

    def cells(self) -> pl.DataFrame:
        cells = pl.DataFrame({name: self.sheet.columns[at] for name, at in self.positions.items()})
        return cells if self.symbol is None else cells.with_columns(symbol=pl.lit(self.symbol))

    def header(self, name: str) -> str:
        at = self.positions.get(name)
        if at is None:
            return name
        return (self.sheet.headers[at] if self.sheet.headers else "") or str(at)


def cut_into_parts(sheet: Sheet, schema: Schema, layout: Layout) -> list[Part]:
    if sheet.tickers:
        shared = [at for at, ticker in enumerate(sheet.tickers) if not ticker]
        own: dict[str, list[int]] = {}
        for at, ticker in enumerate(sheet.tickers):
            if at not in shared:
                own.setdefault(ticker, []).append(at)
        return [_long(sheet, _match(sheet, shared + own[name], schema, layout), name, schema) for name in own]
    positions = _match(sheet, list(range(len(sheet.columns))), schema, layout)
    if schema.wide and _is_wide(sheet, positions, schema, layout):
        dates = positions["timestamp"]
        symbols = {at: name for at, name in _named(sheet).items() if at != dates}
        return [
            Part(
                sheet,
                {"timestamp": dates, schema.wide: at},
                (len(symbols) == 1 and layout.symbol) or name,
                True,
            )
            for at, name in symbols.items()
        ]
    implied = layout.symbol or (sheet.symbol if schema.symbol_from_name else None)
    return [_long(sheet, positions, None if "symbol" in positions else implied, schema)]


def _named(sheet: Sheet) -> dict[int, str]:
    """The headers by position, other than those of row numbers."""
    headers = enumerate(sheet.headers or [])
    return {at: name for at, name in headers if name == "INDEX" or not _ROW_NUMBERS.fullmatch(plain(name))}


def _match(sheet: Sheet, among: list[int], schema: Schema, layout: Layout) -> dict[str, int]:
    positions = {
        name: _position(sheet, among, name, given, schema)
        for name, given in layout.columns.items()
        if given is not None
    }
    by_header: dict[str, list[int]] = {}
    for at in among if sheet.headers else []:
        by_header.setdefault(plain((sheet.headers or [])[at]), []).append(at)
    for column in schema.columns:
        if column.name in layout.columns or column.name in positions:
            continue
        if column.beside and by_header.keys().isdisjoint(column.beside.split()):
            continue
        for header in column.headers:
            if free := [at for at in by_header.get(header, []) if at not in positions.values()]:
                if any(not sheet.columns[at].equals(sheet.columns[free[0]]) for at in free[1:]):
                    raise InputError(
                        f"{sheet.name}: the columns at positions {free[0]} and {free[1]} are both headed "
                        f"'{header}'. Remove one, or choose as in {how_to_map(**{column.name: free[0]})}."
                    )
                positions[column.name] = free[0]
                break
    needs_dates = schema.wide or any("timestamp" in group for group in schema.required)
    if sheet.headers and needs_dates and not any(schema.column(name).kind == "date" for name in positions):
        dated = [at for at in among if at not in positions.values() and holds_dates(sheet.columns[at])]
        if len(dated) == 1 and "timestamp" not in layout.columns:
            positions["timestamp"] = dated[0]
    if schema.others:
        positions |= _others(sheet, among, positions, schema, layout)
    return positions


def _position(sheet: Sheet, among: list[int], name: str, given: int | str, schema: Schema) -> int:
    ours = list(dict.fromkeys(column.name for column in schema.columns))
    if name not in ours and not schema.others:
        raise InputError(
            f"`columns` names '{name}', which is no column of {schema.what}. {suggest(name, ours)}"
        )
    headers = {sheet.headers[at]: at for at in among} if sheet.headers else {}
    if isinstance(given, str):
        alike = [at for header, at in headers.items() if plain(header) == plain(given)]
        if given in headers or len(alike) == 1:
            return headers.get(given, alike[0])
        if not given.isdecimal():
            hint = suggest(given, filter(None, headers)) if headers else "It has no header: give positions."
            raise InputError(f"{sheet.name} has no column '{given}' to read as {name}. {hint}")
    if int(given) >= len(sheet.columns):
        raise InputError(
            f"{sheet.name} has no column at position {given} for {name}. Positions count from 0."
        )
    return int(given)


def _others(
    sheet: Sheet, among: list[int], taken: dict[str, int], schema: Schema, layout: Layout
) -> dict[str, int]:
    others: dict[str, int] = {}
    for at, header in _named(sheet).items():
        if at in taken.values() or at not in among or layout.columns.get(header, "") is None:
            continue
        if header in others or header in taken or header in schema.keys:
            raise InputError(f"{sheet.name}: two columns would be called '{header}'. Rename or remove one.")
        if re.fullmatch(r"\*|\^.*\$", header):
            raise InputError(
                f"{sheet.name}: polars would read the header '{header}' as a pattern. Rename it."
            )
        others[header] = at
    return others


def holds_dates(cells: pl.Series) -> bool:
    """Whether most of the first cells spell a date."""
    if cells.dtype in (pl.Date, pl.Datetime):
        return True
    sample = cells.drop_nulls().head(20)
    return 2 * sum(looks_like_date(str(cell)) for cell in sample) > len(sample)


def _is_wide(sheet: Sheet, positions: dict[str, int], schema: Schema, layout: Layout) -> bool:
    """Dates, and under the other headers symbols. LOW and OPEN are tickers too, but rarely half of them."""
    if "timestamp" not in positions or set(layout.columns) - {"timestamp"}:
        return False
    others = [name for at, name in _named(sheet).items() if at != positions["timestamp"]]
    known = [(sheet.headers or [])[at] for name, at in positions.items() if name != "timestamp"]
    values = next((group for group in schema.required if schema.wide in group), (schema.wide,))
    if any(name in positions for name in values) or ("symbol" in positions and len(others) < 100):
        return False
    if not others or not all(map(str.isupper, known)) or 2 * len(known) > len(others):
        return False
    return not _looks_long(sheet, positions["timestamp"])


def _looks_long(sheet: Sheet, dates: int) -> bool:
    """Whether most dates have several rows, or a column holds words or one security's code."""
    columns = {at: sheet.columns[at].head(HEAD_ROWS) for at in list(_named(sheet))[:20] if at != dates}
    rows = pl.DataFrame(
        {str(at): cells for at, cells in columns.items()} | {"day": sheet.columns[dates].head(HEAD_ROWS)}
    )
    if rows.height > 3 and rows.n_unique() >= 2 * rows["day"].n_unique():
        return True
    for at, cells in columns.items():
        one_code = len(cells) > 1 and cells.n_unique() == 1 and re.fullmatch(r"\d{4,}", str(cells[0]))
        if not holds_numbers(cells) or (one_code and not (sheet.headers or [])[at].isupper()):
            return True
    return False


def _long(sheet: Sheet, positions: dict[str, int], symbol: str | None, schema: Schema) -> Part:
    have = set(positions) | ({"symbol"} if symbol else set())
    missing = [group[0] for group in schema.required if have.isdisjoint(group)]
    if not missing:
        return Part(sheet, positions, symbol)
    if sheet.headers is None:
        first = [column[0] for column in sheet.columns]
        cells = ", ".join(f"{at}: {cell}" for at, cell in enumerate(first[:12]) if cell is not None)
        example: dict[str, int | str] = {name: at for at, name in enumerate(missing)}
        if "close" in example and sum(cell is not None for cell in first) >= 6:
            example["close"] = 5 if ":" in str(first[1]) else 4
        raise InputError(
            f"{sheet.name} has no header that names its columns. Its first row is {cells}. "
            f"Give the position of each column, as in {how_to_map(**example)}."
        )
    spare = [name for at, name in _named(sheet).items() if at not in positions.values()]
    example = dict.fromkeys(missing, spare[0] if len(spare) == len(missing) == 1 else "HEADER")
    if "symbol" not in positions and len(spare) > 1:
        example = {"symbol": "HEADER"} | example
    one_symbol = (
        f" For a file of one symbol, set {how_to_set('symbol', 'AAPL')}." if "symbol" in missing else ""
    )
    raise InputError(
        f"{sheet.name}: found no {' and no '.join(missing)} column among the headers "
        f"{', '.join(list(filter(None, sheet.headers))[:30])}. Name the header to use, as in "
        f"{how_to_map(**example)}.{one_symbol}"
    )
