"""The headers under which people and vendors keep each column of prices."""

import re
from dataclasses import replace

from ml4t_assets.market.reading.schema import SYMBOL, TIMESTAMP, Column, Schema, plain
from ml4t_assets.market.reading.sheet import Sheet
from ml4t_assets.market.reading.vendors import VENDORS

RANGE = ("open", "high", "low")
_CRSP_CODES = ("a", "b", "c", "p", "s", "t")


def _adjusted(name: str) -> Column:
    return Column(
        f"adj_{name}", aliases=f"adjusted{name} {name}adj {name}adjusted adj{name}price adjusted{name}price"
    )


_COMMON = (
    Column(
        "open",
        aliases="openprice openingprice pxopen erster eroffnung eroffnungskurs apertura abertura ouverture "
        "otwarcie 开盘 开盘价 始値",
    ),
    Column("high", aliases="highprice pxhigh hoch maximo maxima massimo plushaut najwyzszy 最高 最高价 高値"),
    Column("low", aliases="lowprice pxlow tief minimo minima plusbas najnizszy 最低 最低价 安値"),
    Column(
        "close",
        aliases="closeprice closingprice closelast closing pxlast schlusskurs schluss cierre fechamento cloture "
        "chiusura zamkniecie 收盘 收盘价 終値 settle settlement price last lastprice kurs zuletzt ultimo dernier "
        "precio value",
    ),
    *map(_adjusted, (*RANGE, "close")),
    Column("traded_close", aliases="rawclose closeraw unadjclose closeunadjusted"),
    Column(
        "volume",
        aliases="vol totalvolume pxvolume volumefrom basevolume sharestraded stuecke stucke volumen volumi "
        "wolumen 成交量 出来高",
    ),
    Column("tick_volume"),
    Column("dividend", aliases="dividends exdividend cashdividend div"),
    Column("split", "ratio", "splits splitratio"),
    Column("factor", aliases="adjustmentfactor"),
    Column("delisting_return", blanks=_CRSP_CODES),
    Column("suspended", "text", "issuspended halted"),
)
# A header that merely spells one of these names says too little, so only the vendors' own headers count.
_VENDORS_ONLY = (
    Column("total_return", blanks=_CRSP_CODES),
    *map(Column, ("divisor", "reinvested", "previous_close", "lots")),
    *(Column(name, "text") for name in ("trading", "delisted", "series")),
)


def _with_vendors_headers() -> tuple[Column, ...]:
    """The columns in the order in which they claim headers: first those that only one vendor's file has."""
    columns = {column.name: column for column in (*_COMMON, *_VENDORS_ONLY)}
    claims = [
        replace(columns[name], aliases=headers, beside=vendor.marks)
        for vendor in VENDORS
        for name, headers in vendor.only_here.items()
    ]
    for name, column in columns.items():
        if (own := " ".join(vendor.columns.get(name, "") for vendor in VENDORS).strip()) or column in _COMMON:
            claims.append(
                replace(column, aliases=f"{own} {column.aliases}", beside=own * (column not in _COMMON))
            )
    return tuple(claims)


PRICES = Schema(
    "prices",
    (TIMESTAMP, SYMBOL, *_with_vendors_headers()),
    keys=("symbol", "timestamp", "series"),
    required=(("timestamp",), ("symbol",), ("close", "adj_close", "traded_close")),
    may_be_blank=("series",),
    symbol_from_name=True,
    wide="close",
)


def with_base_volume(sheet: Sheet) -> Sheet:
    """Of a coin's two volumes, as in "Volume BTC" and "Volume USDT", the first counts coins."""
    headers = list(sheet.headers or [])
    units = [
        at for at, header in enumerate(headers) if re.fullmatch(r"(?i:volume)[ _(]+[A-Z0-9]{2,10}\)?", header)
    ]
    if len(units) != 2 or sheet.tickers or "volume" in map(plain, headers):
        return sheet
    pair = next(
        (
            str(cells[0])
            for header, cells in zip(headers, sheet.columns, strict=True)
            if plain(header) in SYMBOL.headers
        ),
        "",
    )
    quoted_first = plain(pair).endswith(plain(headers[units[0]]).removeprefix("volume"))
    headers[units[quoted_first]] = "volume"
    return replace(sheet, headers=headers)
