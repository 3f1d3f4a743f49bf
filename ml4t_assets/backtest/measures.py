"""A backtest against its benchmark, and the cost at which it stops being ahead."""

import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from ml4t_assets.arrays import Floats
from ml4t_assets.backtest.engine import Backtester
from ml4t_assets.backtest.performance import Active, against, break_even, performance
from ml4t_assets.backtest.rates import BASIS_POINT
from ml4t_assets.backtest.result import Backtest, Trades, Weights
from ml4t_assets.backtest.settings import Costs, Strategy
from ml4t_assets.market.bars import Market
from ml4t_assets.market.jump_profits import jump_finding, jump_profits

_COUNTS = {
    "stale_exits": "Positions that ended at their last price or delisting return",
    "untraded": "Orders that had to wait, because the name had no price, was suspended or was at a price limit",
    "capped": "Orders spread over more than one bar by max_volume_share",
    "cut_dates": "Decisions with too few names for k",
    "overlay_exits": "Positions closed by a stop or a time exit",
    "unknown_impact": "Trades that paid no impact, for want of volume",
}


def on_bars(backtest: Backtest, n_dates: int) -> Floats:
    """Its returns on the market's calendar, NaN on the other bars: the form in which a benchmark is given."""
    returns = np.full(n_dates, np.nan)
    returns[backtest.return_bars] = backtest.returns
    return returns


def following(index: Floats, schedule: Backtest) -> Backtest:
    """An index's own record on the bars of a backtest. It trades nothing, and skips the bars that it lacks."""
    bars = schedule.return_bars[np.isfinite(index[schedule.return_bars])]
    growth = np.ones(len(schedule.bars))
    growth[schedule.bars.searchsorted(bars)] += index[bars]
    keys, values = np.empty(0, np.int64), np.empty(0)
    return Backtest(
        bars=schedule.bars,
        nav=growth.cumprod(),
        return_bars=bars,
        returns=index[bars],
        solvent=True,
        turnover=0.0,
        gross_returns=index[bars],
        weights=Weights(keys, keys, values),
        trades=Trades(keys, keys, *[values] * 5),
        risk_free=schedule.risk_free,
    )


def active(backtest: Backtest, benchmark: Floats | None, bars_per_year: int) -> Active:
    """`benchmark` has a return for each of the market's bars. None is cash."""
    returns = backtest.risk_free if benchmark is None else benchmark[backtest.return_bars]
    return against(backtest.returns, returns, bars_per_year)


def statistics(backtest: Backtest, benchmark: Floats | None, bars_per_year: int) -> dict[str, float]:
    """A recorded backtest's figures: net, before trading costs, and against the benchmark."""
    assert backtest.gross_returns is not None
    net, gross = (
        performance(returns, bars_per_year, backtest.risk_free)
        for returns in (backtest.returns, backtest.gross_returns)
    )
    relative = active(backtest, benchmark, bars_per_year)
    return net._asdict() | {"gross_sharpe": gross.sharpe, "gross_cagr": gross.cagr} | relative._asdict()


def break_even_bps(
    backtester: Backtester,
    backtest: Backtest,
    strategy: Strategy,
    costs: Costs,
    benchmark_at: Callable[[Costs], Floats | None],
) -> float:
    """The cost a side at which a recorded backtest's orders would compound to no more than the benchmark.

    It is 0 if they trail it free of cost, infinite if no cost makes them, and NaN if nothing was traded.
    `benchmark_at` gives the benchmark's returns at some costs: one that is traded pays each level too.
    """
    orders, per_year = backtest.orders, backtester.bars_per_year
    assert orders is not None

    def lead(level: float) -> float:
        paid = costs.flat(cost_bps=level)
        traded = backtester.trade(orders, strategy, paid, record=False)
        return math.log1p(max(active(traded, benchmark_at(paid), per_year).active_return, -1 + 1e-12))

    if not backtest.turnover > 0:
        return math.nan
    levels, leads = [0.0], [lead(0.0)]
    if not 0 < leads[0] < math.inf:
        return break_even(levels, leads)
    # The log of the lead falls almost in a straight line, by what they trade beyond the benchmark.
    if (slope := leads[0] - lead(1.0)) / BASIS_POINT <= leads[0]:
        return math.inf  # It would take a cost of more than the whole trade.
    guess = leads[0] / slope
    for factor in (0.9, 0.99, 1.01, 1.1, 1.5, 3.0, 10.0):
        if leads[-1] > 0:
            levels.append(factor * guess)
            leads.append(lead(levels[-1]))
    return break_even(levels, leads)


def totals(backtest: Backtest) -> dict[str, Any]:
    """What it paid, and how often it could not trade as its rule wanted."""
    costs = ("trading_cost", "impact_cost", "borrow_cost", "financing_cost", "interest", "risk_free")
    names = ("solvent", "turnover", *costs, *_COUNTS, "conflicts")
    return {name: getattr(backtest, name) for name in names} | {"n_days": len(backtest.returns)}


def jump_notes(backtest: Backtest, market: Market, capital: float) -> list[str]:
    """The unexplained jumps that a recorded backtest held through, with their shares of its profit."""
    assert backtest.trades is not None
    profit = float(backtest.nav[-1] - 1) * capital
    profits = jump_profits(market, *backtest.trades[:4], int(backtest.bars[-1]), profit)
    return [finding.message for finding in jump_finding(profits)]


def trading_notes(counts: Mapping[str, Any], words: Mapping[str, str] | None = None) -> Iterator[str]:
    """What kept a backtest from trading as its rule wanted. `counts` are its `totals`; `words` reword some."""
    meanings = {**_COUNTS, **(words or {})}
    yield from (f"{what}: {counts[name]:,}." for name, what in meanings.items() if counts.get(name))
    yield from conflict_notes(counts)


def conflict_notes(counts: Mapping[str, Any]) -> Iterator[str]:
    """Each limit that could not always hold."""
    for limit, count in counts["conflicts"].items():
        yield f"The limit '{limit}' could not be kept on {count:,} decision{'s' * (count > 1)}."
