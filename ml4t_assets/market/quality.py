"""What a user should know about a table of prices before trusting results on it."""

import numpy as np
import polars as pl

from ml4t_assets.findings import Finding
from ml4t_assets.market.bar_dates import LONGEST_CLOSURE
from ml4t_assets.market.cleaning import SHUT_BARS, CleanPrices
from ml4t_assets.market.jumps import Jump, Kind
from ml4t_assets.market.price_rows import same_as_previous
from ml4t_assets.market.reading.result import found
from ml4t_assets.market.wording import CASES, counted

STALE_RUN = 5
_JUMPS: dict[Kind, tuple[str, str, str]] = {
    "bad_print": ("bad_prints", "Bad prints, set aside", ""),
    "unit": (
        "unit_changes",
        "Changes of unit, chained so that they are no return",
        " If one was a real move, list it as `real` under `corrections`.",
    ),
    "split": ("corrected_splits", "Splits listed under `corrections`, adjusted", ""),
    "unexplained": (
        "unexplained_jumps",
        "Lasting jumps that the file does not explain, and that count as returns",
        " A line under `corrections` says what each one was.",
    ),
    "unconfirmed": ("unconfirmed_prices", "Wild last prices, held back until another confirms them", ""),
}


def inspect_prices(
    table: pl.DataFrame, corrections: pl.DataFrame | None = None, *, screen: bool = True
) -> list[Finding]:
    """Every finding on a table of prices: what `Market.from_prices` does to it, and the doubts that remain.

    Args:
        table: as `read_prices` gives it.
        corrections, screen: as for `Market.from_prices`.

    >>> days = np.busday_offset("2024-03-04", np.arange(4))
    >>> prices = pl.DataFrame({"timestamp": days, "symbol": "A", "close": [10.0, 10.1, 9900, 10]})
    >>> inspect_prices(prices)[0].message
    'Bad prints, set aside (1): A on 2024-03-06 (980 times).'
    """
    clean = CleanPrices.of(table, corrections, screen)
    return [
        *treatment_findings(clean),
        *_gaps(clean),
        *_stale_runs(clean),
        *_inconsistent_bars(clean),
        *_no_delistings(clean),
        *_no_adjustment(table),
    ]


def treatment_findings(clean: CleanPrices) -> list[Finding]:
    """What was done to the rows, and the jumps that were left in them."""
    rows, successors = clean.rows, clean.firsts[clean.rows.continues[clean.firsts]]
    wild = np.unique(np.concatenate([clean.firsts[:0], *clean.wild_ranges.values()]))
    return [
        *_left_out(clean.left_out),
        *(finding for kind in _JUMPS for finding in _jumps(kind, clean.jumps)),
        *found("bad_ranges", rows.keys(wild), "Opens, highs or lows that cannot be true, read as missing"),
        *found("reused_tickers", rows.keys(successors), "Tickers that ended and came back as new securities"),
        *found(
            "suspensions",
            rows.keys(np.flatnonzero(clean.suspended & ~np.roll(clean.suspended, 1))),
            f"Suspensions, {clean.suspended.sum():,} bars in all, in which a name is neither scored nor traded",
        ),
        *found(
            "unused_corrections", clean.unused_corrections, "Corrections that match no price, and do nothing"
        ),
    ]


def in_words(ratio: float) -> str:
    """A move's size as people say it: '-60%', '+85%', '114 times' or '1/100'."""
    if 1 / 20 < ratio < 5:
        return f"{ratio - 1:+.0%}"
    return f"{ratio:,.0f} times" if ratio > 1 else f"1/{1 / ratio:,.0f}"


def _jumps(kind: Kind, every: tuple[Jump, ...]) -> list[Finding]:
    jumps = sorted((jump for jump in every if jump.kind == kind), key=lambda jump: -abs(np.log(jump.ratio)))
    if not jumps:
        return []
    name, what, advice = _JUMPS[kind]
    cases = ", ".join(f"{jump.ticker} on {jump.date} ({in_words(jump.ratio)})" for jump in jumps[:CASES])
    others = " and smaller ones" * (len(jumps) > CASES)
    return [Finding(name, len(jumps), f"{what} ({len(jumps):,}): {cases}{others}.{advice}")]


def _left_out(rows: pl.DataFrame) -> list[Finding]:
    what = "Rows left out because few names have a price on their date. A move on one falls on the next bar"
    return found("near_empty_dates", rows.sort("timestamp", descending=True, maintain_order=True), what)


def _gaps(clean: CleanPrices) -> list[Finding]:
    gaps = clean.gaps.filter("returns", ~pl.col("shut") | (pl.col("length") > SHUT_BARS))
    gaps = gaps.sort("length", descending=True, maintain_order=True)
    longest = gaps["length"].head(1).sum()
    what = (
        f"Gaps in a symbol's bars, the longest of {counted(int(longest), 'bar')}, by the last bar before each"
    )
    findings = found("gaps", clean.rows.keys(gaps["row"].to_numpy()), what)
    if len(spacing := np.diff(clean.dates).astype(np.int64)):
        breaks = clean.dates[:-1][spacing > max(LONGEST_CLOSURE, 2.5 * np.median(spacing))]
        what = "Long stretches without a bar, by the last bar before each"
        findings += found("calendar_gaps", pl.DataFrame({"timestamp": breaks}), what)
    return findings


def _stale_runs(clean: CleanPrices) -> list[Finding]:
    unchanged = same_as_previous(clean.rows.column("close")) & clean.continues & ~clean.suspended
    edges = np.flatnonzero(np.diff(unchanged, append=False))
    starts, ends = edges[::2], edges[1::2]
    what = f"Runs of {STALE_RUN} or more identical closes, which may be stale"
    return found("stale_prices", clean.rows.keys(starts[ends - starts + 1 >= STALE_RUN]), what)


def _inconsistent_bars(clean: CleanPrices) -> list[Finding]:
    table = clean.rows.table
    if not {"high", "low"} <= set(table.columns):
        return []
    inner = pl.col(name for name in ("open", "close") if name in table.columns)
    outside = pl.any_horizontal(inner > pl.col("high") * (1 + 1e-6), inner < pl.col("low") * (1 - 1e-6))
    rows = np.setdiff1d(table.select(outside).to_series().arg_true().to_numpy(), clean.verdicts.withheld)
    what = "Bars whose open or close lies outside their low and high"
    return found("inconsistent_bars", clean.rows.keys(rows.astype(np.int64)), what)


def _no_delistings(clean: CleanPrices) -> list[Finding]:
    last_bars = clean.bar[clean.stops - 1]
    if len(last_bars) < 10 or last_bars.min() < len(clean.dates) - 1 - SHUT_BARS:
        return []
    if (days := (clean.dates[-1] - clean.dates[0]).astype(np.int64)) < 365:
        return []
    message = (
        f"None of the {len(last_bars):,} symbols stops trading in {days / 365.25:.1f} years. "
        "If they were picked among today's survivors, backtests will look better than they would have been."
    )
    return [Finding("no_delistings", len(last_bars), message)]


def _no_adjustment(table: pl.DataFrame) -> list[Finding]:
    if "adj_close" in table.columns:
        return []
    message = (
        "The data has no adjusted close, dividends or splits. Unless its prices are already adjusted, "
        "returns leave out dividends and carry."
    )
    return [Finding("closes_only", 1, message)]
