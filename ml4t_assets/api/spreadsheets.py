"""CSV that a spreadsheet opens as data."""

import polars as pl
import polars.selectors as cs

# A spreadsheet runs a cell that starts with one of these as a formula.
_FORMULA = r"^([=+\-@\t\r])"


def csv_text(table: pl.DataFrame) -> str:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    table = table.with_columns(
        cs.string(include_categorical=True).cast(pl.String).str.replace(_FORMULA, "'$1")
    )
    names = pl.Series(table.columns).str.replace(_FORMULA, "'$1")
    return table.rename(dict(zip(table.columns, names, strict=True))).write_csv()
