"""Option chains: a row for each contract and day, with its quote or its close."""

from dataclasses import replace

import polars as pl

from ml4t_assets.errors import InputError
from ml4t_assets.findings import Finding
from ml4t_assets.market.reading.formats import Source, source_name
from ml4t_assets.market.reading.result import Reading, first_cases, found
from ml4t_assets.market.reading.schema import SYMBOL, TIMESTAMP, Column, Schema, plain
from ml4t_assets.market.reading.settings import Layout, how_to_map
from ml4t_assets.market.reading.sheet import Sheet
from ml4t_assets.market.reading.table import load_table

_TERMS = ("symbol", "expiration", "right", "strike")
_KEYS = ("symbol", "timestamp", "expiration", "right", "strike")
_VALUES = ("bid", "ask", "close", "volume", "underlying_price", "iv", "delta")
# The Options Clearing Corporation's symbol: root, expiry, right, and the strike in thousandths.
_OCC = r"^(?:O:)?([A-Z][A-Z0-9.]*?)\s*(\d{6})([CP])(\d{8})$"

_RIGHTS = {"C": ("c", "call", "calls", "ce", "ca"), "P": ("p", "put", "puts", "pe", "pa")}

CHAINS = Schema(
    "option chains",
    (
        Column("timestamp", "date", f"quotedate quotedatetime snapshotdate {TIMESTAMP.aliases}"),
        # Where a file has one of these, a column called "symbol" is the contract's.
        Column("symbol", "text", "underlyingsymbol underlyingticker actsymbol", beside="symbol"),
        Column("symbol", "text", "ticker", beside="cpflag"),
        Column(
            "symbol",
            "text",
            f"underlyingsymbol underlyingticker actsymbol ticker underlying root {SYMBOL.aliases}",
        ),
        Column(
            "expiration",
            "date",
            "expirationdate expiry expirydate exdate expdate expiredate exp maturity xprydt expirydt",
        ),
        Column("strike", aliases="strikeprice exerciseprice strkpric strikepr"),
        Column(
            "right",
            "text",
            "cpflag callput putcall optiontype contracttype optiontyp optntp cp type side",
            spellings=tuple((text, right) for right, texts in _RIGHTS.items() for text in texts),
        ),
        Column("bid", aliases="bestbid bidprice bideod closebid"),
        Column("ask", aliases="bestoffer bestask askprice askeod closeask offer"),
        Column(
            "close",
            aliases="closeprice clspric last lastprice lasttradeprice settle settlement mark mid price",
        ),
        Column("volume", aliases="tradevolume totalvolume ttltradgvol"),
        Column(
            "underlying_price", aliases="underlyinglast underlyingclose spot spotprice stockprice undrlygpric"
        ),
        Column("iv", aliases="impliedvolatility implvolatility impliedvol"),
        Column("delta"),
        Column("contract", "text", "contractsymbol optionsymbol optionticker occsymbol contractid option"),
    ),
    keys=(*_KEYS, "contract"),
    required=(("timestamp",), *((term, "contract") for term in _TERMS), ("ask", "close")),
    may_be_blank=("contract",),
)


def load_chains(source: Source, layout: Layout = Layout()) -> Reading:  # noqa: B008
    """`timestamp, symbol, expiration, is_call, strike, bid, ask, close, volume, underlying_price, iv, delta`.

    A value that the file lacks is null. A row has both a bid and an ask or neither, and `iv` and `delta` are
    fractions. Rows that cannot be right are left out, and counted.
    """
    name, read = source_name(source), load_table(source, CHAINS, layout, _without_futures)
    if "ask" in read.headers and "bid" not in read.headers:
        raise InputError(f"{name} has asks but no bids. Name the column, as in {how_to_map(bid='HEADER')}.")
    table, findings = _with_terms(read.table, name), read.findings
    table = table.with_columns(pl.lit(None, pl.Float64).alias(n) for n in _VALUES if n not in table.columns)
    if (read.headers.get("right"), read.headers.get("strike")) == ("cpflag", "strikeprice"):
        table = table.with_columns(pl.col("strike") / 1000)
        findings.append(
            Finding("strike_units", 1, "Strikes were divided by 1,000, as OptionMetrics stores them.")
        )
    table = _as_fractions(_without_bad_rows(table, findings), findings)
    if not table.height:
        raise InputError(
            f"{name} has no usable option price. {' '.join(finding.message for finding in findings)} "
            "Check which columns are read as the dates, the bid and the ask."
        )
    is_call = (pl.col("right") == "C").alias("is_call")
    return Reading(table.select("timestamp", "symbol", "expiration", is_call, "strike", *_VALUES), findings)


def _without_futures(sheet: Sheet) -> Sheet:
    """NSE's daily file lists futures beside the options, as instruments such as STF and FUTIDX."""
    kinds = [
        cells
        for header, cells in zip(sheet.headers or [], sheet.columns, strict=False)
        if plain(header) in ("fininstrmtp", "instrument")
    ]
    if (
        not kinds
        or not (
            future := kinds[0]
            .cast(pl.String)
            .str.contains(r"^\s*(?:STF|IDF|FUT[A-Z]{3})\s*$")
            .fill_null(False)
        ).any()
    ):
        return sheet
    finding = Finding(
        "futures_rows", int(future.sum()), f"{sheet.name}: left out {future.sum():,} rows of futures."
    )
    lines = None if sheet.lines is None else sheet.lines.filter(~future)
    columns = [cells.filter(~future) for cells in sheet.columns]
    return replace(sheet, columns=columns, lines=lines, findings=[*sheet.findings, finding])


def _with_terms(table: pl.DataFrame, name: str) -> pl.DataFrame:
    """Take from each contract's OCC symbol the terms that have no column of their own."""
    if "symbol" in table.columns and table["symbol"].str.contains(_OCC).all():
        table = table.with_columns(contract="symbol").drop("symbol")
    if "symbol" in table.columns:  # OptionMetrics' own symbol is the root, a space and the terms.
        table = table.with_columns(pl.col("symbol").str.replace(r" \d{6}[CP]\d+$", ""))
    if "contract" not in table.columns:
        return table
    if lacking := [term for term in _TERMS if term not in table.columns]:
        parts = table["contract"].str.extract_groups(_OCC).struct.rename_fields(_TERMS).struct.unnest()
        parts = parts.with_columns(
            ("20" + pl.col("expiration")).str.to_date("%Y%m%d", strict=False).alias("expiration"),
            pl.col("strike").cast(pl.Float64) / 1000,
        )
        if len(unread := table["contract"].filter(parts["expiration"].is_null())):
            raise InputError(
                f"{name} has no {lacking[0]} column, and {unread[0]!r} is no OCC symbol such as "
                f"AAPL240315C00175000. Name the column, as in {how_to_map(**{lacking[0]: 'HEADER'})}."
            )
        table = table.with_columns(parts.select(lacking))
    if (twice := table.filter(pl.struct(_KEYS).is_duplicated()).sort(_KEYS)).height:
        raise InputError(
            f"{name}: {twice['contract'][0]} and {twice['contract'][1]} have the same terms for "
            f"{first_cases(twice.head(1))}. Keep one class of options for each underlying."
        )
    return table.drop("contract").sort(_KEYS)


def _without_bad_rows(table: pl.DataFrame, findings: list[Finding]) -> pl.DataFrame:
    bid, ask = pl.col("bid"), pl.col("ask")
    faults = {
        "expired_contracts": (
            pl.col("expiration") < pl.col("timestamp"),
            "Option rows dated after their expiry",
        ),
        "negative_quotes": (
            pl.any_horizontal(pl.col("bid", "ask", "close") < 0, pl.col("strike") <= 0),
            "Option rows with a negative price, or a strike that is not positive",
        ),
        "crossed_quotes": (bid > ask, "Option rows whose bid is above their ask"),
    }
    for kind, (rule, what) in faults.items():
        faulty = table.select(rule.fill_null(False)).to_series()
        findings += found(kind, table.filter(faulty), f"{what}, left out")
        table = table.filter(~faulty)
    # Vendors write 0, or a negative code, for "none".
    table = table.with_columns(
        *(pl.when(pl.col(name) > 0).then(name) for name in ("ask", "close", "underlying_price", "iv")),
        bid=pl.when(ask > 0).then(bid.fill_null(0.0)),
        delta=pl.when(pl.col("delta") != 0).then("delta"),
    )
    unpriced = ask.is_null() & pl.col("close").is_null()
    findings += found(
        "unpriced_options", table.filter(unpriced), "Option rows with no ask and no close, left out"
    )
    return table.filter(~unpriced)


def _as_fractions(table: pl.DataFrame, findings: list[Finding]) -> pl.DataFrame:
    for name in ("iv", "delta"):
        if table.select(pl.col(name).abs().median() > 3).item():
            table = table.with_columns(pl.col(name) / 100)
            findings.append(Finding(f"{name}_units", 1, f"The options' {name} was read as a percentage."))
    size = pl.col("delta").abs()
    return table.with_columns(
        delta=pl.when(size <= 1).then(pl.when(pl.col("right") == "C").then(size).otherwise(-size))
    )
