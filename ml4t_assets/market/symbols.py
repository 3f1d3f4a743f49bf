"""Matches the symbols of a user's other files to those of the prices, however each file spells them."""

import re
from collections import Counter
from collections.abc import Callable, Sequence

import polars as pl

from ml4t_assets.arrays import Ints
from ml4t_assets.findings import Finding
from ml4t_assets.market.reading.result import found

_CHINESE_EXCHANGES = {"SH": "SH", "SS": "SH", "XSHG": "SH", "SZ": "SZ", "XSHE": "SZ", "BJ": "BJ"}
_EXCHANGE = "|".join(_CHINESE_EXCHANGES)
_CHINESE_CODE = re.compile(rf"(?:({_EXCHANGE})-?)?(\d{{1,6}})(?:-({_EXCHANGE}))?")


def symbol_positions(names: pl.Series, symbols: Sequence[str]) -> Ints:
    """Each name's position in `symbols`, or −1.

    >>> symbol_positions(pl.Series(["BRK.B", "600000.SH", "XOM"]), ("BRK-B", "SH600000")).tolist()
    [0, 1, -1]
    """
    known = _respell(names.cast(pl.String), symbols).cast(pl.Enum(symbols), strict=False)
    return known.to_physical().cast(pl.Int64).fill_null(-1).to_numpy()


def respelled(table: pl.DataFrame, symbols: Sequence[str]) -> pl.DataFrame:
    """The table with its `symbol` column spelled as in `symbols`. A name that matches none is kept as it is."""
    return table.with_columns(_respell(table["symbol"], symbols))


def unmatched(table: pl.DataFrame, symbols: Sequence[str], what: str) -> list[Finding]:
    """A finding that names the table's symbols without prices, if it has any. `what` is a plural: "Members"."""
    names = table["symbol"].unique().sort()
    lacking = names.filter(symbol_positions(names, symbols) < 0).to_frame()
    return found(f"{what.lower().replace(' ', '_')}_without_prices", lacking, f"{what} that match no price")


def _respell(names: pl.Series, symbols: Sequence[str]) -> pl.Series:
    """A name takes another spelling only if just one symbol fits it, and no other name is that symbol."""
    given = set(names.unique().drop_nulls())
    odd = given - set(symbols)
    spellings: dict[str, str] = {}
    for name_key, symbol_key in _RULES:
        if odd:
            fits = Counter(map(symbol_key, symbols))
            free = {symbol_key(symbol): symbol for symbol in symbols if symbol not in given}
            keys = {name: name_key(name) for name in odd}
            spellings |= {name: free[key] for name, key in keys.items() if key in free and fits[key] == 1}
            odd -= set(spellings)
    return names.replace(spellings) if spellings else names


def _spelling(symbol: str) -> str:
    """One spelling for BRK.B, BRK/B, brk-b and "BRK B US Equity", and one for 600000.SS and sh.600000."""
    text = re.sub(r"[./_ -]+", "-", re.sub(r"(?:\.US| US(?: EQUITY)?)$", "", symbol.upper())).rstrip("-")
    if code := _CHINESE_CODE.fullmatch(text):
        exchange = _CHINESE_EXCHANGES.get(code[1] or code[3])
        return f"{int(code[2])}:{exchange}" if exchange else str(int(code[2]))
    return text


def _without_exchange(symbol: str) -> str:
    return re.sub(r"(?<=\d):[A-Z]{2}$", "", _spelling(symbol))


# A bare code such as 000001 may stand on either side.
_RULES: tuple[tuple[Callable[[str], str], Callable[[str], str]], ...] = (
    (_spelling, _spelling),
    (_spelling, _without_exchange),
    (_without_exchange, _spelling),
)
