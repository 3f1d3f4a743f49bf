"""What the reader of a study should know of its files, and of how its settings meet them."""

import polars as pl

from ml4t_assets.errors import InputError
from ml4t_assets.findings import Finding
from ml4t_assets.market.bars import Market
from ml4t_assets.market.calendar import bars_per_year
from ml4t_assets.market.quality import inspect_prices
from ml4t_assets.market.symbols import unmatched
from ml4t_assets.stages.data.snapshot import Snapshot
from ml4t_assets.study.spec import StudySpec

_NAMES_IN = {"members": "Members", "groups": "Groups", "weights": "Benchmark weights"}
_PERIODS = {52: "week", 26: "fortnight", 12: "month", 4: "quarter", 2: "half-year", 1: "year"}


def file_findings(whole: Snapshot) -> list[Finding]:
    """How the files were read, what is done to the prices, and the names that have none.

    A file of names in which none has a price is refused.
    """
    sources, screen = whole.sources, whole.study.instrument.screens_prices
    findings = [finding for source in sources.values() for finding in source.findings]
    corrections = whole.table("corrections") if "corrections" in sources else None
    findings += inspect_prices(whole.table("prices"), corrections, screen=screen)
    for source in (each for each in sources.values() if each.holds in _NAMES_IN):
        table, prices = source.table(), sources["prices"].table()
        symbols, days = prices["symbol"].unique().sort().to_list(), prices["timestamp"]
        if source.holds == "members":  # Those of other years are not missed.
            table = table.remove((pl.col("start") > days.max()) | (pl.col("end") < days.min()))
        lacking = unmatched(table, symbols, _NAMES_IN[source.holds])
        if lacking and lacking[0].count == table["symbol"].n_unique():
            raise InputError(
                f"{source.entry.file} names none of the prices' symbols: it has {table['symbol'][0]}, and they "
                f"have {symbols[0]}. Spell them alike."
            )
        findings += lacking
    return findings


def setting_findings(spec: StudySpec, market: Market) -> list[Finding]:
    """Settings that flatter a result or that the prices cannot meet. One that needs volumes is refused without."""
    for name in ("impact", "max_volume_share"):
        if getattr(spec.backtest, name) and market.volume is None:
            raise InputError(f"backtest.{name} needs a volume column, and the prices have none. Remove it.")
    findings = _lag_findings(spec, market)
    if spec.execution.fill == "open" and market.open is None:
        findings.append(Finding("no_opens", 1, "The prices have no opens, so orders fill at the close."))
    if spec.universe.max_symbols:
        kept = len(set(market.tickers))
        message = f"`max_symbols` keeps the {kept} longest histories, which favours survivors."
        findings.append(Finding("max_symbols", kept, message))
    return findings


def _lag_findings(spec: StudySpec, market: Market) -> list[Finding]:
    lag, period = spec.execution.lag, _PERIODS.get(bars_per_year(market.dates))
    if lag == 0 and period is None:
        message = (
            "With `lag: 0`, orders fill at the very close that they are decided on, which no one can do."
        )
        return [Finding("no_lag", 1, message)]
    if lag == 0:
        message = (
            f"With `lag: 0`, orders fill at the close of the {period} that they are decided on. "
            "Real ones would fill the next morning, and miss the move overnight."
        )
        return [Finding("no_overnight_lag", 1, message)]
    if period and lag == 1 and spec.execution.fill == "close":
        message = (
            f"Orders fill one bar, a whole {period}, after they are decided. `lag: 0` fills them at once."
        )
        return [Finding("long_lag", 1, message)]
    return []
