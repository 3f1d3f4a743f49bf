"""Numbers as people write them: decimal commas, thousands separators, currency signs, 1.2M, 5%, (3.5)."""

import polars as pl

from ml4t_assets.market.reading.cells import filled, refuse_any
from ml4t_assets.market.reading.schema import Column
from ml4t_assets.market.reading.settings import how_to_set

_CURRENCY = r"(?:us|r|c|a|hk)?\p{Sc}|usd|eur|gbp|chf|jpy|cad|aud|cny|inr"
_SUFFIXES = {"k": "e3", "m": "e6", "b": "e9", "%": "e-2"}
_WORDS = {"true": "1", "false": "0", "infinity": "inf", "-infinity": "-inf"}


def parse_numbers(
    cells: pl.DataFrame, columns: list[Column], decimal: str | None, separator: str | None
) -> pl.DataFrame:
    """The columns as Float64, null for NaN and infinity. One decimal mark holds for all of them.

    `separator` is that of a text file. One with semicolons comes from where 1.234 may well mean a thousand and more.
    """
    parsed, text, doubt = {}, {}, separator == ";"
    for column in columns:
        series = cells[column.name]
        if series.dtype.is_decimal():
            series = series.cast(pl.String)
        elif series.dtype == pl.String and (doubt or decimal == "," or column.blanks or _is_odd(series)):
            text[column.name] = _bare(series, column)
            continue
        elif not (series.dtype.is_numeric() or series.dtype in (pl.String, pl.Boolean, pl.Null)):
            refuse_any(column.name, series.is_not_null(), "is not a number. Store numbers in this column.")
            series = pl.repeat(None, len(series), eager=True)
        parsed[column.name] = series.cast(pl.Float64)
    if text:
        mark = decimal or _decimal_mark(text, doubt, cells.select(list(parsed)))
        if mark == "," and separator:
            # Beside 12,5 a volume of 1.234 is in thousands, though it passed for a number as it stood.
            text |= {name: cells[name] for name in parsed if cells[name].str.contains(_pattern(",")).all()}
        kinds = {column.name: column.kind for column in columns}
        for name, series in text.items():
            parsed[name] = _ratio(series, mark) if kinds[name] == "ratio" else _number(series, mark)
            refuse_any(
                name,
                parsed[name].is_null() & series.is_not_null(),
                f"is not a number with '{mark}' as its decimal mark. Correct the cell or leave it empty; "
                f"if the mark is wrong, set {how_to_set('decimal', _other(mark))}.",
            )
    return pl.DataFrame({column.name: _finite(parsed[column.name]) for column in columns})


def holds_numbers(cells: pl.Series) -> bool:
    """Whether a column is one of numbers, perhaps with stray cells, rather than one of text."""
    if cells.dtype != pl.String:
        return cells.dtype.is_numeric() or cells.dtype in (pl.Boolean, pl.Null)
    if not _is_odd(cells):
        return True
    text = _bare(cells, Column(cells.name)).drop_nulls()
    return 2 * (text.str.contains(_pattern(".")) | text.str.contains(_pattern(","))).sum() >= len(text)


def _is_odd(cells: pl.Series) -> bool:
    return cells.cast(pl.Float64, strict=False).null_count() > cells.null_count()


def _finite(values: pl.Series) -> pl.Series:
    finite = values.is_finite()
    return values if finite.all() else values.set(~finite.fill_null(True), None)


def _bare(cells: pl.Series, column: Column) -> pl.Series:
    """Only sign, digits, marks and exponent."""
    text = filled(cells, column.blanks).str.replace_all(_CURRENCY, "").str.strip_chars()
    text = text.str.replace_all("[−–]", "-").str.replace(r"^\(\s*(.*?)\s*\)$|^([\d.,]+)-$", "-${1}${2}")
    text = text.str.replace_all(r"[\s’]", "'").str.replace(r"^([+-])'|'([kmb%])$", "${1}${2}")
    for suffix, exponent in _SUFFIXES.items():
        if text.str.ends_with(suffix).any():
            text = text.str.replace(f"{suffix}$", exponent)
    return text.replace(_WORDS)


def _other(mark: str) -> str:
    return "," if mark == "." else "."


def _pattern(mark: str) -> str:
    group = f"['{_other(mark)}]"
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:{group}\d{{2,3}})*{group}\d{{3}})"
    return rf"^[+-]?(?:(?:{whole}(?:[{mark}]\d*)?|[{mark}]\d+)(?:e[+-]?\d+)?|inf)$"


def _number(text: pl.Series, mark: str) -> pl.Series:
    digits = text.str.replace_all(f"['{_other(mark)}]", "").str.replace(",", ".", literal=True)
    return digits.cast(pl.Float64, strict=False).set(~text.str.contains(_pattern(mark)).fill_null(True), None)


def _ratio(text: pl.Series, mark: str) -> pl.Series:
    """A number, or new shares for old as in 3:2 and 3/2."""
    sides = text.str.extract_groups(r"^(.+?)(?:'?(?:[:/]|-?for-?)'?(.+))?$").struct.unnest()
    return _number(sides["1"], mark) / _number(sides["2"].fill_null("1"), mark)


def _decimal_mark(text: dict[str, pl.Series], doubt: bool, others: pl.DataFrame) -> str:
    """The mark under which most cells are numbers. A tie is refused if the choice would change a value."""
    votes = sum(
        int(cells.str.contains(_pattern(".")).sum()) - int(cells.str.contains(_pattern(",")).sum())
        for cells in text.values()
    )
    votes += sum(
        int((cells.str.contains(".", literal=True) & ~cells.str.contains(_pattern(","))).sum())
        for cells in others
        if cells.dtype == pl.String
    )
    if votes == 0:
        for name, cells in text.items():
            refuse_any(
                name,
                (_number(cells, ".") != _number(cells, ",")) & (doubt | cells.str.contains(",")),
                "may have a decimal mark or a thousands separator, and no other number tells which. "
                f"Set {how_to_set('decimal', ',')} or {how_to_set('decimal', '.')}.",
            )
    return "," if votes < 0 else "."
