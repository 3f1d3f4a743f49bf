"""Each vendor's headers and conventions, as its own documentation defines them. A new vendor is a new entry.

Beside the columns of the result, an entry can name these:

    traded_close    the close as traded, where `close` and the range are adjusted
    total_return    the return since the previous bar, dividends included
    divisor         a cumulative number by which the close is divided to adjust it for splits
    reinvested      a cumulative number by which the close is multiplied to add its dividends
    previous_close  the exchange's reference price: the last close, less what went ex on this bar
    lots            the volume in hundreds of shares
    trading         0 on a bar on which the name was suspended; `suspended` is 1 then
    delisted        a flag on the row whose return is, or includes, the delisting return
    series          which of a company's securities the row is about
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Vendor:
    """A vendor's layout. Headers are plain (see `schema.plain`) and separated by spaces.

    Attributes:
        marks: a file with any of these headers is the vendor's.
        columns: our column -> the vendor's headers for it, which mean the same in any file.
        only_here: likewise, for headers that mean something else in other files.
        adjusted: whether its close reflects the events beside it, should the price moves not tell.
        signed: a minus marks a price that is a quote, not a trade, and 0 stands for no price.
        monthly_lots: its monthly file has the volume in hundreds of shares.
        factor_applied: its prices have been multiplied by `factor`, and its volumes divided.
        early_dividends: it dates a dividend on the bar before the ex-date.
    """

    name: str
    marks: str = ""
    columns: Mapping[str, str] = field(default_factory=dict)
    only_here: Mapping[str, str] = field(default_factory=dict)
    adjusted: bool | None = None
    signed: bool = False
    monthly_lots: bool = False
    factor_applied: bool = False
    early_dividends: bool = False


VENDORS = (
    Vendor(
        "CRSP, CIZ layout",
        marks="dlyprc mthprc",
        columns={
            "open": "dlyopen",
            "high": "dlyhigh",
            "low": "dlylow",
            "close": "dlyprc mthprc",
            "volume": "dlyvol mthvol",
            "total_return": "dlyret mthret",
            "divisor": "dlycumfacpr mthcumfacpr",
            "delisted": "dlydelflg mthdelflg",
            "delisting_return": "delret",
        },
        only_here={"total_return": "ret"},
        adjusted=False,
        signed=True,
    ),
    Vendor(
        "CRSP, legacy layout",
        marks="prc",
        columns={
            "open": "openprc",
            "high": "askhi",
            "low": "bidlo",
            "close": "prc",
            "divisor": "cfacpr",
            "dividend": "divamt",
            "delisting_return": "dlret",
        },
        # Beside any other price, a column called "ret" may as well be a label that looks ahead.
        only_here={"total_return": "ret"},
        adjusted=False,
        signed=True,
        monthly_lots=True,
    ),
    Vendor(
        "Compustat",
        marks="prccd prccm ajexdi ajexm",
        columns={
            "open": "prcod",
            "high": "prchd prchm",
            "low": "prcld prclm",
            "close": "prccd prccm",
            "volume": "cshtrd cshtrm",
            "divisor": "ajexdi ajexm",
            "reinvested": "trfd trfm",
        },
        adjusted=False,
    ),
    Vendor("Sharadar", marks="closeunadj", columns={"traded_close": "closeunadj"}),
    Vendor(
        "Norgate", marks="unadjustedclose", columns={"traded_close": "unadjustedclose"}, early_dividends=True
    ),
    # Its close always reflects splits. It reflects dividends too where there is no adjusted close.
    Vendor("Yahoo", marks="stocksplits", columns={"split": "stocksplits"}, adjusted=True),
    Vendor(
        "Alpha Vantage",
        marks="splitcoefficient",
        columns={"split": "splitcoefficient", "dividend": "dividendamount"},
    ),
    Vendor("Tiingo", marks="divcash", columns={"split": "splitfactor", "dividend": "divcash"}),
    Vendor(
        "CSMAR",
        marks="clsprc mclsprc",
        columns={
            "open": "opnprc mopnprc",
            "high": "hiprc",
            "low": "loprc",
            "close": "clsprc mclsprc",
            "adj_close": "adjprcwd",
            "volume": "dnshrtrd mnshrtrd",
            "total_return": "dretwd mretwd",
        },
    ),
    Vendor(
        "Tushare",
        marks="tscode",
        columns={"factor": "adjfactor"},
        only_here={"lots": "vol", "previous_close": "preclose"},
    ),
    Vendor(
        "baostock",
        marks="tradestatus adjustflag",
        columns={"trading": "tradestatus"},
        only_here={"previous_close": "preclose"},
    ),
    Vendor(
        "NSE",
        marks="ttltrdqnty tottrdqty ttltradgvol sctysrs",
        columns={
            "open": "opnpric",
            "high": "hghpric",
            "low": "lwpric",
            "close": "clspric",
            "volume": "ttltrdqnty tottrdqty ttltradgvol",
        },
        only_here={"series": "series sctysrs"},
    ),
    Vendor("MetaTrader", marks="tickvol", columns={"tick_volume": "tickvol"}),
    Vendor("Qlib", marks="factor", columns={"suspended": "paused"}, factor_applied=True),
)


def vendor_of(headers: Collection[str]) -> Vendor:
    """The first vendor whose marks are among a file's plain headers, or one without conventions."""
    return next(
        (vendor for vendor in VENDORS if any(mark in headers for mark in vendor.marks.split())), Vendor("")
    )
