"""What a command prints: results on standard output, and notes on standard error."""

import json
import math
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, is_dataclass
from decimal import Decimal
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import polars as pl


def print_json(result: Any) -> None:
    """One object, with null for an undefined number."""
    print(json.dumps(_jsonable(result), allow_nan=False, default=str))


def print_note(message: str) -> None:
    print(f"Note: {cell(message)}", file=sys.stderr)


def print_csv(table: "pl.DataFrame") -> None:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    import polars as pl
    import polars.selectors as cs

    from ml4t_assets.api.spreadsheets import csv_text

    for name in table.select(cs.nested()).columns:
        cells = [json.dumps(_jsonable(cell), default=str) for cell in table[name].to_list()]
        table = table.with_columns(pl.Series(name, cells, pl.String))
    sys.stdout.write(csv_text(table))


def print_table(header: Sequence[str], rows: Iterable[Sequence[Any]], indent: str = "") -> None:
    """Aligned columns that never wrap. A column of numbers is aligned on the right."""
    rows = list(rows)
    lines = [list(header), *([cell(value) for value in row] for row in rows)]
    for column in range(len(header)):
        width = max(len(line[column]) for line in lines)
        numeric = any(
            isinstance(row[column], int | float | Figure) and not isinstance(row[column], bool)
            for row in rows
        )
        for line in lines:
            line[column] = line[column].rjust(width) if numeric else line[column].ljust(width)
    for line in lines:
        print(indent + "  ".join(line).rstrip())


class Figure(str):
    """A number that is already formatted."""


def figure(value: float | None, form: str = ".2f") -> Figure:
    return Figure("undefined" if value is None or not math.isfinite(value) else format(value, form))


def break_even_words(bps: float) -> str:
    if bps == math.inf:
        return "not reached: it is ahead at any cost"
    return f"{bps:.1f} bp a side" if bps else "none: it trails even free of cost"


def cell(value: Any) -> str:
    if value is None or isinstance(value, bool):
        return {None: "null", True: "true", False: "false"}[value]
    if isinstance(value, float):
        return f"{value:.6g}"
    # Control characters in a user's text would otherwise reach the terminal.
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in str(value))


def _jsonable(value: Any) -> Any:
    if is_dataclass(value) and not isinstance(value, type):
        return _jsonable(asdict(value))
    if isinstance(value, Mapping):
        return {str(key): _jsonable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_jsonable(item) for item in value]
    if isinstance(value, Decimal):
        return int(value) if value == value.to_integral_value() else float(value)
    return None if isinstance(value, float) and not math.isfinite(value) else value
