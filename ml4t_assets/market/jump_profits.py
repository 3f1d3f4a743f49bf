"""How much of a backtest's profit comes from jumps that the price file does not explain."""

from dataclasses import dataclass
from datetime import date

import numpy as np

from ml4t_assets.arrays import Floats, Ints
from ml4t_assets.findings import Finding
from ml4t_assets.market.bars import Market
from ml4t_assets.market.quality import in_words
from ml4t_assets.market.wording import CASES

# What is left of a closed position, beside the largest trade in it, is rounding.
_DUST = 1e-9


@dataclass(frozen=True)
class JumpProfit:
    """The money that a position made on a move of `ratio` times, and its share of the backtest's profit."""

    ticker: str
    date: date
    ratio: float
    profit: float
    share: float


def jump_profits(
    market: Market, bar: Ints, symbol: Ints, price: Floats, value: Floats, last_bar: int, total_profit: float
) -> list[JumpProfit]:
    """Each unexplained jump that a backtest held through, the largest profit or loss first.

    Args:
        market: the one that it traded.
        bar, symbol, price, value: its trades, with the price as traded, and a positive value for a purchase.
        last_bar: the bar on which it ends.
        total_profit: its final value less its capital, in the money of `value`.
    """
    profits = []
    for jump in market.jumps:
        if jump.kind != "unexplained" or jump.bar > last_bar:
            continue
        close, raw_close = market.close[: jump.bar, jump.symbol], market.raw_close[: jump.bar, jump.symbol]
        priced, own = (
            np.flatnonzero(np.isfinite(close)),
            np.flatnonzero((symbol == jump.symbol) & (bar < jump.bar)),
        )
        marked = priced[np.searchsorted(priced, bar[own], "right") - 1]
        units = value[own] / price[own] * raw_close[marked] / close[marked]
        if abs(units.sum()) > _DUST * np.abs(units).max(initial=0):
            profit = float(units.sum() * close[priced[-1]] * (jump.ratio - 1))
            share = profit / total_profit if total_profit else np.nan
            profits.append(JumpProfit(jump.ticker, jump.date, jump.ratio, profit, share))
    return sorted(profits, key=lambda each: -abs(each.profit))


def jump_finding(profits: list[JumpProfit]) -> list[Finding]:
    """A finding that names the jumps that a strategy held through, if there are any."""
    if not profits:
        return []
    whole = "profit" if profits[0].profit * profits[0].share > 0 else "loss"
    cases = "; ".join(
        f"{each.ticker} on {each.date} ({in_words(each.ratio)}) "
        + ("makes up" if each.share > 0 else "offsets")
        + f" {abs(each.share):.0%} of its {whole}"
        for each in profits[:CASES]
    )
    message = (
        f"The strategy held through jumps that the file does not explain ({len(profits):,}): {cases}. "
        "A line under `corrections` says what each one was."
    )
    return [Finding("jump_profits", len(profits), message)]
