"""Derives the total-return close from splits, dividends, factors or returns, each applied exactly once."""

import math

import polars as pl

from ml4t_assets.errors import InputError
from ml4t_assets.findings import Finding
from ml4t_assets.market.reading.result import first_cases, found
from ml4t_assets.market.reading.traded import before_splits, is_adjustment_factor
from ml4t_assets.market.reading.vendors import Vendor

DECISIVE = 4.6  # log odds of 100 to 1
LARGE_SPLIT = 0.18  # in logs: 6 for 5 and beyond
QUIET_DAY = 0.004  # the least standard deviation of a move that is assumed
_LARGEST_ISSUE = 6  # a larger step to the exchange's reference price comes from a wrong close

_CLOSE = pl.col("close")


def derive_adj_close(
    table: pl.DataFrame, adjusted: bool | None, vendor: Vendor, name: str, findings: list[Finding]
) -> pl.DataFrame:
    """Add `adj_close` if there are columns to derive it from, and `traded_close` if the close is adjusted.

    Return = split × (close + dividend) / previous close − 1. Rows without a close pass their events on.
    `adj_close` equals the close on a symbol's first bar. `adjusted` is the user's word on the close.
    """
    if "total_return" in table.columns:
        return table if adjusted else _from_returns(table)
    if "factor" in table.columns and not is_adjustment_factor(table):
        findings.append(
            Finding("unused_factor", 1, "Left out the factor column: it is no adjustment factor.")
        )
        table = table.drop("factor")
    table = _with_splits(table)
    if not {"split", "dividend", "factor"} & set(table.columns):
        return (
            _from_reference_prices(table, findings) if "previous_close" in table and not adjusted else table
        )
    events = _judged_events(table, adjusted, vendor, name, findings)
    split, raw = pl.col("split"), pl.col("split_raw")

    def by_row(step: pl.Expr) -> pl.Series:
        return pl.repeat(1.0, table.height, eager=True).scatter(
            events["row"], events.select(step).to_series()
        )

    step = pl.when(raw).then(split).otherwise(1.0) * pl.when("payout_raw").then("payout").otherwise(1.0)
    table = table.with_columns(adj_close=by_row(step)).with_columns(
        adj_close=_CLOSE * pl.col("adj_close").cum_prod().over("symbol")
    )
    if "split" in table.columns:
        return before_splits(table, by_row(pl.when(raw).then(1.0).otherwise(split)))
    if (
        vendor.factor_applied
        and "factor" in table.columns
        and adjusted is not False
        and not events["split_raw"].any()
    ):
        return (
            table
            if "traded_close" in table.columns
            else table.with_columns(traded_close=_CLOSE / pl.col("factor"))
        )
    return table


def _with_splits(table: pl.DataFrame) -> pl.DataFrame:
    """Turn CRSP's and Compustat's cumulative numbers into a step on each bar."""
    steps = []
    for name, power in (("divisor", -1), ("reinvested", 1)):
        if name in table.columns:
            level = pl.when(pl.col(name) > 0).then(name).forward_fill()
            steps.append(((level / level.shift()) ** power).over("symbol").fill_null(1.0))
    if not steps:
        return table
    table = table.drop("dividend", strict=False) if "reinvested" in table.columns else table
    return table.with_columns(split=math.prod(steps))


def _from_reference_prices(table: pl.DataFrame, findings: list[Finding]) -> pl.DataFrame:
    """On an ex-date, a Chinese exchange's previous close is the last one less the dividend and the new shares."""
    day = pl.col("timestamp").rank("dense")
    table = table.with_columns(day=day, step=(_CLOSE.shift() / pl.col("previous_close")).over("symbol"))
    step, differs = pl.col("step"), (pl.col("step") - 1).abs() > 1e-6
    if not table.select(differs.sum() <= 2 + 0.2 * pl.len()).item():
        return table  # the rows are not consecutive days
    # Where the file skips a day, for one name or for most, a small step is that day's return.
    skipped = (pl.col("day").diff() > 1) | (differs.sum().over("day") > 2 + pl.len().over("day") / 2)
    table = table.with_columns(
        ex=step.is_between(pl.when(skipped).then(1.25).otherwise(1 + 1e-6), _LARGEST_ISSUE)
    )
    if count := int(table["ex"].sum()):
        message = f"Adjusted the close on {count:,} ex-dates, by the exchange's previous close."
        findings.append(Finding("adjusted_here", count, message))
    return table.with_columns(
        adj_close=_CLOSE * pl.when("ex").then(step).otherwise(1.0).cum_prod().over("symbol")
    )


def _judged_events(
    table: pl.DataFrame, adjusted: bool | None, vendor: Vendor, name: str, findings: list[Finding]
) -> pl.DataFrame:
    """The bars with a split or a payout, and whether the close is yet to be adjusted for each."""
    events = _events(table)
    if "dividend" in table.columns and not adjusted:
        paid = _log_odds(pl.col("payout"), pl.col("move"))
        later = _events(table.with_columns(pl.col("dividend").shift().over("symbol")))
        as_dated, a_bar_later = (_evidence(each.filter(split=1), paid) for each in (events, later))
        if a_bar_later > max(as_dated + DECISIVE, 0) or (vendor.early_dividends and as_dated < DECISIVE):
            events = later
    if adjusted or not events.height:
        return events.with_columns(split_raw=False, payout_raw=False)
    _refuse_inverted_splits(events, name)
    fallback = True if adjusted is False else _raw_by_default(table, events, vendor)
    events = _judge(events, adjusted is False, fallback, name)
    split, move = pl.col("split"), pl.col("move")
    # A real split moves the price. A factor also falls back to 1 when a ticker passes to another security.
    unfollowed = (
        pl.col("split_raw")
        & ~split.log().is_between(-0.03, LARGE_SPLIT)
        & (move.abs() < split.log().abs() / 3)
        & (_log_odds(split, move) < -DECISIVE)
    )
    what = "Splits or factor changes that the price did not follow, left out"
    findings += found("unfollowed_splits", events.filter(unfollowed), what)
    events = events.with_columns(pl.when(unfollowed).then(1.0).otherwise(split).alias("split"))
    findings += _describe(events)
    return events


def _raw_by_default(table: pl.DataFrame, events: pl.DataFrame, vendor: Vendor) -> bool | None:
    """What the vendor's convention says of events that are too small to show in the price moves."""
    if "traded_close" in table.columns:
        steps = table.select((_CLOSE / pl.col("traded_close")).log().diff()).to_series().gather(events["row"])
        return 2 * (steps.abs() < (events["split"] * events["payout"]).log().abs() / 2).sum() > events.height
    if vendor.factor_applied:
        # Qlib also scales each name's first close to 1.
        firsts = table.group_by("symbol").agg(_CLOSE.drop_nulls().first())
        return False if firsts.select(((_CLOSE - 1).abs() < 1e-4).mean() > 0.5).item() else None
    return None if vendor.adjusted is None else not vendor.adjusted


def _from_returns(table: pl.DataFrame) -> pl.DataFrame:
    """Compound the vendor's returns. Where one is missing or a code (below -1), the price return stands in."""
    given = pl.when(pl.col("total_return") > -1).then(1 + pl.col("total_return"))
    bars = table.with_row_index("row").drop_nulls("close")
    growth = (
        pl.when(pl.int_range(pl.len()) == 0).then(_CLOSE).otherwise(given.fill_null(_CLOSE / _CLOSE.shift()))
    )
    values = bars.select(growth.cum_prod().over("symbol")).to_series()
    return table.with_columns(adj_close=table["close"].clone().scatter(bars["row"], values))


def _events(table: pl.DataFrame) -> pl.DataFrame:
    """The priced bars on which a raw price would have fallen since the previous one, by the factors `split`
    and `payout`. Each has its log `move`, and its symbol's usual move `scale`."""
    split, payout = pl.lit(1.0), pl.lit(1.0)
    if {"split", "dividend"} & set(table.columns):
        if "split" in table.columns:
            split = pl.when(pl.col("split") > 0).then("split").otherwise(1.0)
        if "dividend" in table.columns:
            ex_price = _CLOSE.backward_fill().over("symbol")
            payout = (1 + pl.col("dividend").clip(0) / ex_price).fill_null(1.0)
    else:
        factor = pl.col("factor").forward_fill()
        split = (factor / factor.shift()).over("symbol").fill_null(1.0)
    bars = table.with_row_index("row").with_columns(split=split, payout=payout)
    bars = bars.select("row", "symbol", "timestamp", "close", "split", "payout")
    if bars["close"].has_nulls():
        next_bar = pl.when(_CLOSE.is_not_null()).then("row").backward_fill().over("symbol")
        bars = bars.with_columns(pl.col("split", "payout").cum_prod().over(next_bar)).drop_nulls("close")
    bars = bars.with_columns(move=_CLOSE.log().diff().over("symbol")).drop_nulls("move")
    ordinary = pl.col("move").abs().filter((pl.col("split") * pl.col("payout")).log().abs() < 1e-4)
    bars = bars.with_columns(scale=(1.48 * ordinary.median().over("symbol")).fill_null(0).clip(QUIET_DAY))
    return bars.filter((pl.col("split") != 1) | (pl.col("payout") != 1))


def _log_odds(fall: pl.Expr, move: pl.Expr) -> pl.Expr:
    """The log odds that a price fell by this factor rather than not at all, under Student's t with 4 df."""

    def surprise(residual: pl.Expr) -> pl.Expr:
        return 2.5 * ((residual / pl.col("scale")) ** 2 / 4).log1p()

    return surprise(move) - surprise(move + fall.log())


def _evidence(events: pl.DataFrame, odds: pl.Expr) -> float:
    """The log odds of all the events together. Events of one day share the market's move."""
    days = events.select("timestamp", odds=odds).filter(pl.col("odds") != 0).group_by("timestamp")
    return float(days.agg(pl.col("odds").sum() / pl.len().sqrt())["odds"].sum())


def _verdict(events: pl.DataFrame, odds: pl.Expr) -> bool | None:
    """Whether prices are raw, None if the events do not tell."""
    total = _evidence(events, odds)
    return total > 0 if abs(total) > DECISIVE else None


def _judge(events: pl.DataFrame, declared_raw: bool, fallback: bool | None, name: str) -> pl.DataFrame:
    """Add `split_raw` and `payout_raw`. No vendor adjusts for dividends alone, but many for splits alone."""
    split, payout, move = pl.col("split"), pl.col("payout"), pl.col("move")
    large = split.log().abs() > LARGE_SPLIT

    def settled(verdict: bool | None, rows: pl.DataFrame) -> bool:
        if verdict is None and fallback is None:
            raise InputError(
                f"{name}: the price moves do not tell whether the close already reflects the splits and "
                f"dividends beside it ({first_cases(rows)}). Set `adjusted: true` (--adjusted) if it does, "
                "or `adjusted: false` (--raw) if these are prices as traded."
            )
        return bool(fallback if verdict is None else verdict)

    splits_raw = _verdict(events.filter(large), _log_odds(split, move))
    if splits_raw is None:
        splits_raw = declared_raw or settled(_verdict(events, _log_odds(split * payout, move)), events)
        return events.with_columns(split_raw=splits_raw, payout_raw=splits_raw)
    own = _log_odds(split, move).filter(large).sum().over("symbol")
    events = events.with_columns(split_raw=pl.when(own.abs() > DECISIVE).then(own > 0).otherwise(splits_raw))
    rest = events.filter(~pl.col("split_raw") & (payout != 1))
    payouts_raw = declared_raw or (rest.height > 0 and settled(_verdict(rest, _log_odds(payout, move)), rest))
    return events.with_columns(payout_raw=pl.col("split_raw") | payouts_raw)


def _refuse_inverted_splits(events: pl.DataFrame, name: str) -> None:
    size = pl.col("split").log()
    large = events.filter(size.abs() > LARGE_SPLIT)
    inverted = large.filter((pl.col("move") - size).abs() < size.abs() / 4)
    if 2 * inverted.height > large.height:
        raise InputError(
            f"{name}: prices move with the split or factor column instead of against it "
            f"({first_cases(inverted)}). Invert the column, so that a 2-for-1 split is 2."
        )


def _describe(events: pl.DataFrame) -> list[Finding]:
    findings = []
    for column, what in (("split", "splits or factor changes"), ("payout", "dividends")):
        raw = events.filter(pl.col(column) != 1)[f"{column}_raw"]
        if count := int(raw.sum()):
            findings.append(Finding("adjusted_here", count, f"Adjusted the close for {count:,} {what}."))
        if count := int((~raw).sum()):
            message = f"The close already reflects {count:,} {what}, so they were not applied again."
            findings.append(Finding("already_adjusted", count, message))
    return findings
