"""Scores from outside a study, placed on a market's calendar."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from ml4t_assets.arrays import Floats, Ints
from ml4t_assets.errors import InputError
from ml4t_assets.findings import Finding
from ml4t_assets.market.bars import Market
from ml4t_assets.market.scores import off_calendar, on_bars
from ml4t_assets.market.symbols import respelled
from ml4t_assets.market.wording import some


@dataclass(frozen=True)
class ScoredMarket:
    """Scores by bar and symbol, sorted by both. The market has a column for every scored name."""

    market: Market
    bar: Ints
    symbol: Ints
    score: Floats
    findings: list[Finding]


def place_scores(
    scores: pl.DataFrame, prices: pl.DataFrame, corrections: pl.DataFrame | None = None
) -> ScoredMarket:
    """Refuses scores that share no date or no name with the prices."""
    tickers, first, last = (
        prices["symbol"].unique().to_list(),
        prices["timestamp"].min(),
        prices["timestamp"].max(),
    )
    scores = respelled(scores.drop_nulls("score"), tickers)
    names = scores.filter(pl.col("timestamp").is_between(first, last))["symbol"].unique().sort()
    unpriced = names.filter(~names.is_in(tickers))
    if len(names) and len(unpriced) == len(names):
        raise InputError(
            f"No scored name has a price: the scores have {names[0]}, the prices {prices['symbol'][0]}. "
            "Spell the symbols alike in both files."
        )
    if len(unpriced):
        prices = pl.concat(
            [prices, unpriced.to_frame().with_columns(timestamp=pl.lit(first))], how="diagonal"
        )
    market = Market.from_prices(prices, corrections)
    inside = scores.filter(pl.col("timestamp").is_between(market.dates[0].item(), market.dates[-1].item()))
    if inside.is_empty():
        raise InputError(
            f"The scores run from {scores['timestamp'].min()!s} to {scores['timestamp'].max()!s}, and the prices "
            f"from {market.dates[0]} to {market.dates[-1]}. Give prices for the dates that are scored."
        )
    placed = on_bars(inside, market.dates)
    position = market.columns(placed["symbol"], placed["bar"].to_numpy()).astype(np.int32)
    placed = placed.with_columns(position=position).sort("bar", "position")
    findings = [*market.findings, *_findings(len(scores) - len(inside), unpriced)]
    bar, symbol, score = (placed[name].to_numpy() for name in ("bar", "position", "score"))
    return ScoredMarket(market, bar, symbol, score, [*findings, *off_calendar(inside, market.dates)])


def _findings(outside: int, unpriced: pl.Series) -> list[Finding]:
    findings = []
    if outside:
        message = f"Scores dated before the first price or after the last are left out ({outside:,})."
        findings.append(Finding("scores_outside", outside, message))
    if len(unpriced):
        message = (
            f"Scored names with no price at all are ranked but never traded ({len(unpriced):,}): "
            f"{some(unpriced)}."
        )
        findings.append(Finding("scores_unpriced", len(unpriced), message))
    return findings
