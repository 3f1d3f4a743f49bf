"""What a kind of table holds, and the headers under which people keep each column."""

import re
import unicodedata
from dataclasses import dataclass
from typing import Literal

Kind = Literal["date", "text", "number", "ratio"]


def plain(header: str) -> str:
    """A header without case, accents, punctuation or a trailing unit: 'Máximo (EUR)' is 'maximo'."""
    header = re.sub(r"(?<=\S)\s*[(\[](?:[A-Z]{3}|[$€£¥])[)\]]\s*$", "", header)
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", header.casefold())))


@dataclass(frozen=True)
class Column:
    """A column of the result.

    `aliases` are other headers for it, plain, separated by spaces, the best first. With `beside`, only they
    count, and only in a file that also has one of those headers. `blanks` are more spellings of "no value".
    `spellings`, if any, gives every text that a cell may hold, and what each is read as.
    """

    name: str
    kind: Kind = "number"
    aliases: str = ""
    beside: str = ""
    blanks: tuple[str, ...] = ()
    spellings: tuple[tuple[str, str], ...] = ()

    @property
    def headers(self) -> list[str]:
        return self.aliases.split() if self.beside else [plain(self.name), *self.aliases.split()]


@dataclass(frozen=True)
class Schema:
    """A kind of table.

    The `keys` that a file has identify a row and sort the result; those not in `may_be_blank` need a value in
    every row. A file must have one column of each group in `required`. Where the symbol is required and the
    file has none, `symbol_from_name` takes the file's name. `wide` is the column that a file with one column
    per symbol holds. Undeclared columns of the kind `others` are kept under their own headers. With
    `may_be_empty`, a header alone is a table. A `statement` may hold several tables among totals and
    titles, and its rows may share their keys.
    """

    what: str
    columns: tuple[Column, ...]
    keys: tuple[str, ...]
    required: tuple[tuple[str, ...], ...]
    may_be_blank: tuple[str, ...] = ()
    symbol_from_name: bool = False
    wide: str | None = None
    others: Kind | None = None
    may_be_empty: bool = False
    statement: bool = False

    @property
    def headers(self) -> set[str]:
        return {header for column in self.columns for header in column.headers}

    def column(self, name: str) -> Column:
        return next(
            (column for column in self.columns if column.name == name), Column(name, self.others or "number")
        )


TIMESTAMP = Column(
    "timestamp",
    "date",
    "date tradedate tradingdate tradingday datadate pricedate dlycaldt mthcaldt caldt date1 traddt trddt trdmnt "
    "datetime "
    "dates asof asofdate observationdate datum fecha data 日期 交易日期 日付 дата "
    "day dt ds opentime time month",
)
SYMBOL = Column(
    "symbol",
    "text",
    "permno ticker tickersymbol tickers symbols tscode stkcd tckrsymb tic sym instrument asset assetid stockcode "
    "code securityid security stock secid ric isin cusip sedol pair simbolo symbole 代码 股票代码 证券代码 "
    "gvkey uniqueid id name",
)
