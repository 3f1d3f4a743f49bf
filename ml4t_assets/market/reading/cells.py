"""What dates and numbers share: spellings of "no value", and the report of a cell that cannot be read."""

import polars as pl

BLANKS = ("", "-", "--", "–", "—", ".", "na", "n/a", "n.a.", "#n/a", "#n/a n/a", "<na>", "nan", "nat", "nd")
BLANKS_IN_CODE = ("null", "none", "\\n")


class CellError(Exception):
    """A problem with one cell of a column. The caller knows the file and the line."""

    def __init__(self, column: str, row: int, problem: str) -> None:
        super().__init__(problem)
        self.column, self.row, self.problem = column, row, problem


def refuse_any(column: str, faulty: pl.Series, problem: str) -> None:
    if faulty.any():
        raise CellError(column, faulty.arg_true()[0], problem)


def trimmed(cells: pl.Series) -> pl.Series:
    """Without padding, and without the quotes and ="..." by which spreadsheets mark text."""
    return cells.str.replace_all(r"""^[\s\u200b\ufeff]*(?:=?"|')?\s*|\s*"?[\s\u200b\x00]*$""", "")


def filled(cells: pl.Series, blanks: tuple[str, ...] = ()) -> pl.Series:
    """Trimmed and in lower case, null where a cell says that there is no value."""
    text = trimmed(cells).str.to_lowercase()
    return text.set(text.is_in([*BLANKS, *BLANKS_IN_CODE, *blanks]).fill_null(False), None)
