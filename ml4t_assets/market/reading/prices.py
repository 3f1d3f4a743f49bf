"""Any vendor's prices as one table: as traded, with a total-return close beside them."""

import itertools

import polars as pl

from ml4t_assets.errors import InputError
from ml4t_assets.findings import Finding
from ml4t_assets.market.reading.adjustment import derive_adj_close
from ml4t_assets.market.reading.delistings import place_delistings
from ml4t_assets.market.reading.formats import Source, source_name
from ml4t_assets.market.reading.limits import MAX_CELLS, check_limit
from ml4t_assets.market.reading.price_headers import PRICES, RANGE, with_base_volume
from ml4t_assets.market.reading.result import Reading, found
from ml4t_assets.market.reading.settings import Layout, how_to_map, how_to_set
from ml4t_assets.market.reading.table import load_table
from ml4t_assets.market.reading.traded import as_traded, before_splits, reflected_splits, reflects_factor
from ml4t_assets.market.reading.vendors import Vendor, vendor_of

_CANONICAL = ("timestamp", "symbol", *RANGE, "close", "adj_close", "volume", "delisting_return")
_SHARE_SERIES = ["EQ", "BE", "BZ", "SM", "ST", "SZ"]
_NO, _YES = ["0", "0.0", "false", "n", "no", "停牌"], ["1", "1.0", "true", "y", "yes"]


def load_prices(source: Source, layout: Layout = Layout()) -> Reading:  # noqa: B008
    """`timestamp, symbol, close` and any of `open, high, low, adj_close, volume, delisting_return` exist.

    Sorted by symbol and date, a row for each bar with a positive close. `open`, `high`, `low`, `close` and
    `volume` are as traded wherever the file tells; `adj_close` is the total-return close. A suspended bar has
    volume 0. `delisting_return` stands on a security's last bar, and is not yet in its prices.
    """
    name, read = source_name(source), load_table(source, PRICES, layout, with_base_volume)
    vendor, findings = vendor_of(read.all_headers), read.findings
    table = _in_common_terms(read.table, vendor, findings)
    _refuse_other_tables(table, name, findings)
    table = _blank_non_positive(table, findings)
    table = table.select(column.name for column in table if column.count())
    if not {"close", "adj_close", "traded_close"} & set(table.columns):
        raise InputError(
            f"{name} has no positive price. Choose the column, as in {how_to_map(close='HEADER')}."
        )
    if read.wide:
        _refuse_bars_read_as_symbols(table, name)
    table = _with_both_closes(table, layout, vendor, name, findings)
    table = place_delistings(as_traded(table, findings), read.headers.get("total_return") == "mthret")
    table = table.select(column for column in _CANONICAL if column in table.columns)
    table = table.drop_nulls("close") if table["close"].has_nulls() else table
    if not table.height:
        raise InputError(f"{name} has no row with both a close and an adjusted close. Remove one of the two.")
    cells = table["timestamp"].n_unique() * len(table["symbol"].rle())
    check_limit(name, cells, MAX_CELLS, "cells of dates × symbols")
    return Reading(table.select(column.name for column in table if column.count()), findings)


def _in_common_terms(table: pl.DataFrame, vendor: Vendor, findings: list[Finding]) -> pl.DataFrame:
    """Without a vendor's signs, lots, flags and other securities."""
    if vendor.signed:
        prices = [name for name in (*RANGE, "close") if name in table.columns]
        table = table.with_columns(pl.when(pl.col(name) != 0).then(pl.col(name).abs()) for name in prices)
    if vendor.monthly_lots and "volume" in table.columns and _is_monthly(table):
        table = table.rename({"volume": "lots"})
    if "lots" in table.columns:
        table = table.with_columns(
            volume=pl.coalesce(pl.selectors.by_name("volume", require_all=False), pl.col("lots") * 100)
        )
        findings.append(Finding("volume_units", 1, "The volume was read as lots of 100 shares."))
    if "tick_volume" in table.columns and not ("volume" in table.columns and (table["volume"] > 0).any()):
        table = table.with_columns(volume="tick_volume")
    for flag, words in (("trading", _NO), ("suspended", _YES)):
        if flag in table.columns:
            idle = pl.col(flag).str.to_lowercase().is_in(words).fill_null(False)
            if "volume" in table.columns and (table["volume"] > 0).any():
                table = table.with_columns(volume=pl.when(idle).then(0.0).otherwise("volume"))
            else:
                prices = [name for name in ("close", "adj_close") if name in table.columns]
                table = table.with_columns(pl.when(~idle).then(name) for name in prices)
    if "series" in table.columns:
        series = pl.col("series")
        kept = series.is_in(_SHARE_SERIES).fill_null(False) | (series.n_unique().over("symbol") == 1)
        what = "Rows of a symbol's other series, such as its bonds and block deals, left out"
        findings += found("other_series", table.filter(~kept), what)
        table = table.filter(kept).unique(["symbol", "timestamp"], keep="last", maintain_order=True)
    return table


def _is_monthly(table: pl.DataFrame) -> bool:
    return bool(table.select(pl.col("timestamp").unique().sort().diff().dt.total_days().median() > 20).item())


def _refuse_other_tables(table: pl.DataFrame, name: str, findings: list[Finding]) -> None:
    """Returns, and a file of several tables, only one of which would be read."""
    stacked = next((finding for finding in findings if finding.kind == "stacked_tables"), None)
    negative = int((table["close"] < 0).sum()) if "close" in table.columns else 0
    if negative > 2 and negative > 0.15 * table["close"].count():
        raise InputError(
            f"{name} {f'stacks {stacked.count} tables, and ' if stacked else ''}holds returns, not prices: "
            f"{negative:,} of the {table['close'].count():,} values are negative. Compound them into prices, or "
            "give the file as `factors` or among the `features`."
        )
    if stacked:
        raise InputError(
            f"{name} stacks {stacked.count} tables. Choose one, as in {how_to_set('sheet', 'TITLE')}."
        )


def _with_both_closes(
    table: pl.DataFrame, layout: Layout, vendor: Vendor, name: str, findings: list[Finding]
) -> pl.DataFrame:
    """With `close`, and with `adj_close` and `traded_close` as far as the file tells them."""
    if "close" not in table.columns and "adj_close" in table.columns:
        table = _adjusted_as_close(table, findings)
        if "split" in table.columns:
            return before_splits(table, table["split"].replace(0, 1).abs().fill_null(1.0))
        return table
    if "close" not in table.columns:
        table = table.rename({"traded_close": "close"})
    if "adj_close" not in table.columns:
        return derive_adj_close(table, layout.adjusted, vendor, name, findings)
    table = _complete_adj_close(table, layout, vendor, name, findings)
    if layout.adjusted is False or "traded_close" in table.columns:
        return table
    if "split" in table.columns:
        return before_splits(table, reflected_splits(table, bool(vendor.adjusted)))
    if vendor.factor_applied and "factor" in table.columns and reflects_factor(table):
        return table.with_columns(traded_close=pl.col("close") / pl.col("factor"))
    return table


def _blank_non_positive(table: pl.DataFrame, findings: list[Finding]) -> pl.DataFrame:
    prices = [
        name
        for name in table.columns
        if name.removeprefix("adj_").removeprefix("traded_") in (*RANGE, "close")
    ]
    if faulty := [name for name in prices if (table[name] <= 0).any()]:
        rows = table.filter(pl.any_horizontal(pl.col(faulty) <= 0))
        findings += found("non_positive_prices", rows, "Zero or negative prices, read as missing")
        table = table.with_columns(pl.when(pl.col(name) > 0).then(name) for name in faulty)
    if "volume" in table.columns and (table["volume"] < 0).any():
        findings += found(
            "negative_volumes", table.filter(pl.col("volume") < 0), "Negative volumes, read as missing"
        )
        table = table.with_columns(pl.when(pl.col("volume") >= 0).then("volume"))
    return table


def _refuse_bars_read_as_symbols(table: pl.DataFrame, name: str) -> None:
    """Under unknown headers, one symbol's open, high, low and close would pass for four symbols."""
    if not 4 <= table["symbol"].n_unique() <= 10:
        return
    series = table.pivot("symbol", index="timestamp", values="close")[:, 1:].drop_nulls()
    for low, high in itertools.permutations(series, 2) if series.height >= 10 else []:
        inside = sum(other.is_between(low, high).all() for other in series)
        # The ranges of four different symbols do not leap over each other from one day to the next.
        leaps = (low.shift(2) > high).any() or (high.shift(2) < low).any()
        if inside >= 4 and leaps and (high > low).any():
            raise InputError(
                f"{name}: the columns look like one symbol's bars, with '{high.name}' as the high and "
                f"'{low.name}' as the low, but no header names a close. Set {how_to_map(close='HEADER')}."
            )


def _adjusted_as_close(table: pl.DataFrame, findings: list[Finding]) -> pl.DataFrame:
    table = table.rename({"adj_close": "close"})
    on_same_basis = {"high", "low"} <= set(table.columns) and table.select(
        pl.col("close").is_between(pl.col("low") * 0.999, pl.col("high") * 1.001).mean() > 0.99
    ).item()
    adjusted = {name: f"adj_{name}" for name in RANGE if f"adj_{name}" in table.columns}
    unadjusted = [name for name in RANGE if name in table.columns and name not in adjusted]
    if unadjusted and not on_same_basis:
        message = f"Left out {', '.join(unadjusted)}: without the close as traded they cannot be adjusted."
        findings.append(Finding("unadjusted_columns", len(unadjusted), message))
        table = table.drop(unadjusted)
    return table.with_columns(**adjusted)


def _complete_adj_close(
    table: pl.DataFrame, layout: Layout, vendor: Vendor, name: str, findings: list[Finding]
) -> pl.DataFrame:
    """In a folder of mixed exports, a symbol may have only one of the two closes."""
    close, adjusted = pl.col("close"), pl.col("adj_close")
    if not table.select((close.is_null() != adjusted.is_null()).any()).item():
        return table
    table = table.with_columns(pl.when(close.count().over("symbol") > 0).then(close).otherwise(adjusted))
    lacking = table.select(adjusted.count().over("symbol") == 0).to_series()
    if lacking.any():
        own = derive_adj_close(
            table.filter(lacking).drop("adj_close"), layout.adjusted, vendor, name, findings
        )
        values = own["adj_close" if "adj_close" in own.columns else "close"]
        table = table.with_columns(table["adj_close"].scatter(lacking.arg_true(), values))
        firsts = own.unique("symbol", maintain_order=True).select("symbol")
        findings += found("no_adjusted_close", firsts, "Symbols without the adjusted close that others have")
    half = table.filter(close.is_null() != adjusted.is_null())
    findings += found(
        "half_priced_bars", half, "Bars with only one of close and adjusted close, read as missing"
    )
    return table.with_columns(pl.when(adjusted.is_not_null()).then(close))
