"""Daily prices by ticker from Yahoo Finance, through the optional package yfinance."""

import logging
import re
import tempfile
from collections.abc import Sequence
from datetime import UTC, date, datetime, timedelta
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import Any

import polars as pl

from ml4t_assets.errors import InputError, MissingDataError, Ml4tError
from ml4t_assets.findings import Finding
from ml4t_assets.market.reading.prices import load_prices
from ml4t_assets.market.reading.result import Reading, first_cases, found

_QUOTE_DELAY = timedelta(minutes=20)
_RATE_LIMIT = re.compile("rate ?limit|too many requests|status_code = 429", re.IGNORECASE)
# What says where a ticker trades: 7203.T, EURUSD=X, BTC-USD. An index could be anywhere.
_MARKET = re.compile(r"^\^.*|[.=][A-Z]+$|-[A-Z]{3,}$")


def download_prices(
    tickers: Sequence[str], path: str | Path, start: date | str | None = None, *, force: bool = False
) -> Reading:
    """Write the tickers' daily bars since `start` (default: all) to a Parquet file, and return them.

    The close is as traded and the adjusted close is the total return. The bar of a market that is still open is
    left out. Tickers that returned nothing are named in a finding. No history is lost unless `force` is set: the
    file keeps the symbols that were not asked for, and is left as it was if the download lacks any other of its
    bars. After a rate limit it is always left as it was.
    """
    path = Path(path)
    wanted = sorted(
        {ticker.strip().upper() for ticker in ([tickers] if isinstance(tickers, str) else tickers)} - {""}
    )
    if not wanted:
        raise InputError("No tickers to download. Give at least one, such as SPY.")
    if path.suffix != ".parquet":
        raise InputError(f"{path}: downloads are written as Parquet. Give a name that ends in .parquet.")
    try:
        since = {"period": "max"} if start is None else {"start": date.fromisoformat(str(start)).isoformat()}
    except ValueError:
        raise InputError(f"The start '{start}' is not a date. Write it as 2015-01-31.") from None
    try:
        import yfinance
    except ImportError:
        raise Ml4tError(
            "Downloading needs yfinance. Install it: pip install 'ml4t-assets[download]'"
        ) from None
    reading = load_prices(_fetch(yfinance, wanted, since))
    reading.table = _without_live_bars(yfinance, reading.table, reading.findings)
    if missing := sorted(set(wanted) - set(reading.table["symbol"].unique())):
        message = f"Yahoo returned no prices for {', '.join(missing)}."
        reading.findings.append(Finding("missing_tickers", len(missing), message))
    if path.exists() and not force:
        reading.table = _with_history(path, reading.table, wanted, reading.findings)
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".download-") as folder:
        partial = Path(folder) / path.name
        reading.table.write_parquet(partial)
        partial.replace(path)
    return reading


def _fetch(yfinance: Any, tickers: list[str], since: dict[str, str]) -> Any:
    """yfinance gives an empty table both for a delisted ticker and after a rate limit. Only its log tells which."""
    logger, log = logging.getLogger("yfinance"), BufferingHandler(capacity=10**9)
    logger.addHandler(log)
    try:
        bars = yfinance.download(tickers, auto_adjust=False, actions=True, progress=False, **since)
    finally:
        logger.removeHandler(log)
    if any(_RATE_LIMIT.search(record.getMessage()) for record in log.buffer):
        raise Ml4tError(
            "Yahoo's rate limit stopped the download, so nothing was written. Wait some minutes and try again."
        )
    if bars is None or bars.dropna(how="all").empty:
        raise MissingDataError(
            f"Yahoo returned no prices for {', '.join(tickers)}. Check the tickers and the network."
        )
    return bars


def _without_live_bars(yfinance: Any, table: pl.DataFrame, findings: list[Finding]) -> pl.DataFrame:
    """While a market is open, Yahoo gives the latest quote as that day's close."""
    now = datetime.now(UTC)
    recent = table.filter(pl.col("timestamp") >= (now - timedelta(days=1)).date())["symbol"].unique().sort()
    markets = {symbol: "".join(_MARKET.findall(symbol)) for symbol in recent}
    asked = {market: symbol for symbol, market in markets.items()}
    first_live = {market: _first_live_day(yfinance, symbol, now) for market, symbol in asked.items()}
    limits = {symbol: first_live[market] for symbol, market in markets.items()}
    live = pl.col("timestamp") >= pl.col("symbol").replace_strict(
        limits, default=date.max, return_dtype=pl.Date
    )
    findings += found("live_bars", table.filter(live), "Bars of a market that has not closed yet, left out")
    return table.filter(~live)


def _first_live_day(yfinance: Any, ticker: str, now: datetime) -> date:
    try:
        end = yfinance.Ticker(ticker).get_history_metadata()["currentTradingPeriod"]["regular"]["end"]
        return date.max if now >= end + _QUOTE_DELAY else end.date()
    except Exception:
        # Without the session's hours, only a day that has ended on every exchange is safe.
        return (now - timedelta(hours=1)).date()


def _with_history(
    path: Path, fetched: pl.DataFrame, wanted: list[str], findings: list[Finding]
) -> pl.DataFrame:
    """The download, and the file's other symbols. Single bars that Yahoo has withdrawn are a revision, not a loss."""
    stored, asked = load_prices(path).table, pl.col("symbol").is_in(wanted)
    spans = fetched.group_by("symbol").agg(first=pl.min("timestamp"), last=pl.max("timestamp"))
    rows = stored.filter(asked).join(spans, on="symbol", how="left", maintain_order="left")
    if len(silent := rows.filter(pl.col("first").is_null())["symbol"].unique(maintain_order=True)):
        raise InputError(
            f"Yahoo returned nothing for {first_cases(silent.to_frame())}, so {path} was left as it is. Try again "
            "later. If a ticker has been delisted, take it out of `tickers`: the file keeps its history."
        )
    # The last stored bar may have been a live quote, which the download now leaves out.
    lost = rows.filter(
        (pl.col("timestamp") < pl.col("first"))
        | (pl.col("timestamp").shift().over("symbol") > pl.col("last"))
    )
    if len(lost):
        raise InputError(
            f"{path} has {len(lost):,} bars that the download lacks, so it was left as it is: "
            f"{first_cases(lost.unique('symbol', keep='first', maintain_order=True))}. "
            "Download to another file, or replace this one with --force."
        )
    others = stored.filter(~asked)
    what = "Symbols that are no longer among the tickers, whose history the file keeps"
    findings += found("kept_history", others.select(pl.col("symbol").unique(maintain_order=True)), what)
    return (
        pl.concat([fetched, others], how="diagonal").sort("symbol", "timestamp") if len(others) else fetched
    )
