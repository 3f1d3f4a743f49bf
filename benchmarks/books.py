"""The default optimised book beside the top-k books, on the same walk-forward forecasts of real markets."""

import argparse
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import yaml

from benchmarks.book_markets import HORIZONS, MARKETS, SOURCES, forecasts_of, prices_of
from benchmarks.results import OUT, Results, Row, table
from ml4t_assets.arrays import Floats
from ml4t_assets.backtest.decisions import Decisions
from ml4t_assets.backtest.engine import Backtester
from ml4t_assets.backtest.performance import sharpe
from ml4t_assets.backtest.result import Backtest
from ml4t_assets.backtest.rules.protocol import LabelForecasts, RuleInputs
from ml4t_assets.backtest.settings import Costs, Execution
from ml4t_assets.backtest.strategy import Strategy
from ml4t_assets.market.bars import Market
from ml4t_assets.market.reading import load_prices
from ml4t_assets.optimiser.settings import OptimiserSettings
from ml4t_assets.risk.calibration import bias_statistics
from ml4t_assets.risk.estimation import fit_risk_model

COSTS = {"cost_bps": 10, "borrow_bps": 50}
PERIODS = ("validation", "holdout")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.books", description=__doc__)
    parser.add_argument("markets", nargs="*", default=list(MARKETS), help=", ".join(SOURCES))
    parser.add_argument("--holdout", action="store_true", help="also trade the years that are held out")
    parser.add_argument("--forecasts", type=Path, default=OUT / "forecasts", help="where they are kept")
    parser.add_argument(
        "--portfolio", type=yaml.safe_load, default={}, help="the optimiser's settings, as YAML"
    )
    parser.add_argument("--costs", type=yaml.safe_load, default={}, help="further costs, as YAML")
    parser.add_argument("--rebalance", type=int, default=1, help="the optimiser's, in bars")
    parser.add_argument("--out", type=Path, default=OUT)
    options = parser.parse_args()
    results = Results(options.out, "books", render)
    for name in options.markets:
        results.forget(name)
        for row in compare(name, options):
            results.add(name, row)
    results.show()


def compare(name: str, options: argparse.Namespace) -> list[Row]:
    """A row for each period and side. Each period starts from cash, and the holdout knows the record before it."""
    prices = load_prices(prices_of(name, options.forecasts)).table
    first_held_out = date(SOURCES[name].holdout, 1, 1)
    market = Market.from_prices(
        prices if options.holdout else prices.filter(pl.col("timestamp") < first_held_out)
    )
    forecasts = [_placed(forecasts_of(name, options.forecasts), horizon, market) for horizon in HORIZONS]
    start, cut = int(forecasts[0].bar[0]), int(market.dates.searchsorted(np.datetime64(first_held_out)))
    eligible = np.zeros(market.close.shape, bool)
    eligible[forecasts[0].bar, forecasts[0].symbol] = True
    inputs = RuleInputs(risk=fit_risk_model(market, None, eligible, start=start), forecasts=forecasts)
    bias = {each.portfolio: each.bias for each in bias_statistics(inputs.risk, market, eligible)}
    names = int(np.median(eligible[start:cut].sum(axis=1)))
    rows = []
    for period, bars in zip(PERIODS, (range(start, cut), range(cut, len(market.dates))), strict=True):
        for long_short in (False, True) if bars else ():
            books = _Books(market, inputs, bars, Costs(**COSTS | options.costs))
            sizes = (min(names // 10, 50), min(names // 5, 100))
            ranked = {
                f"{k} every {horizon}": books.judge(Strategy(top_k=k, long_short=long_short), label, horizon)
                for label, horizon in enumerate(HORIZONS)
                for k in sizes
            }
            band = Strategy(top_k=sizes[0], hold_until=3 * sizes[0], long_short=long_short)
            settings = OptimiserSettings(**options.portfolio)
            optimised = Strategy(portfolio="optimiser", optimiser=settings, long_short=long_short)
            rows.append(
                {
                    "period": period,
                    "side": "long-short" if long_short else "long",
                    "top_k": ranked,
                    "band": books.judge(band, 0, HORIZONS[0]),
                    "optimised": books.judge(optimised, 0, options.rebalance),
                    "bias": bias,
                }
            )
    return rows


def _placed(forecasts: pl.DataFrame, horizon: int, market: Market) -> LabelForecasts:
    """Those of the eligible names, on the market's bars."""
    days = pl.Series(market.dates)
    own = forecasts.filter(
        pl.col("label") == f"fwd_ret_{horizon}d", pl.col("timestamp").is_in(days.implode())
    )
    bar = days.search_sorted(own["timestamp"]).to_numpy().astype(np.int64)
    symbol = market.columns(own["symbol"], bar)
    rows = np.lexsort((symbol, bar))
    rows = rows[(symbol[rows] >= 0) & market.tradable[bar[rows], symbol[rows]]]
    return LabelForecasts(horizon, bar[rows], symbol[rows], own["prediction"].to_numpy()[rows])


@dataclass(frozen=True)
class _Books:
    market: Market
    inputs: RuleInputs
    bars: range
    costs: Costs

    def judge(self, strategy: Strategy, label: int, rebalance: int) -> dict[str, Any]:
        """The Sharpe ratio of the net return less its beta times the equally weighted market's."""
        backtest = self._run(strategy, label, rebalance, self.costs)
        everyone = self._run(Strategy(portfolio="equal_weight"), label, 1, Costs(cost_bps=0))
        counted = np.isin(backtest.return_bars, everyone.return_bars) & (
            backtest.return_bars < self.bars.stop
        )
        own: Floats = backtest.returns[counted]
        market = everyone.returns[everyone.return_bars.searchsorted(backtest.return_bars[counted])]
        beta = np.cov(own, market)[0, 1] / market.var(ddof=1)
        return {
            "sharpe": sharpe(own - beta * market, 252),
            "risk": float((own - market * strategy.long_only).std() * np.sqrt(252)),
            "turnover": backtest.turnover,
            "conflicts": backtest.conflicts,
        }

    def _run(self, strategy: Strategy, label: int, rebalance: int, costs: Costs) -> Backtest:
        scores = self.inputs.forecasts[label]
        rows = slice(*scores.bar.searchsorted([self.bars.start, self.bars.stop]))
        decisions = Decisions.schedule(self.market.dates, scores.bar[rows], scores.symbol[rows], rebalance)
        backtester = Backtester(self.market, Execution(), decisions)
        return backtester.run(scores.score[rows], strategy, costs, inputs=self.inputs, record=False)


def render(rows: Sequence[Row]) -> str:
    header = ["Market", "Book", "Top k, best on validation", "Best in the period", "With a band", "Optimised"]
    chosen = {
        (row["group"], row["side"]): max(row["top_k"], key=lambda book: row["top_k"][book]["sharpe"])
        for row in rows
        if row["period"] == PERIODS[0]
    }
    pages = []
    for period in PERIODS:
        lines, sharpes = [], []
        for row in (row for row in rows if row["period"] == period):
            best = max(row["top_k"].values(), key=lambda book: book["sharpe"])
            books = (row["top_k"][chosen[row["group"], row["side"]]], best, row["band"], row["optimised"])
            cells = [f"{book['sharpe']:.2f} ({book['turnover']:.0f})" for book in books]
            conflicts = ", ".join(f"{key} {count}" for key, count in row["optimised"]["conflicts"].items())
            lines.append([row["group"], row["side"], *cells, f"{row['optimised']['risk']:.1%}", conflicts])
            sharpes.append([book["sharpe"] for book in books])
        if lines:
            lines.append(["Mean", "", *(f"{mean:.2f}" for mean in np.mean(sharpes, axis=0)), "", ""])
            title = f"## {period.capitalize()}: hedged net Sharpe ratio (turnover a year)"
            pages.append(f"{title}\n\n{table([*header, 'Its risk', 'Conflicts'], lines)}\n")
    bias = {row["group"]: row["bias"] for row in rows}
    lines = [[name, *(f"{value:.2f}" for value in each.values())] for name, each in bias.items()]
    kinds = next(iter(bias.values()), {})
    return "\n".join([*pages, f"## Realised over forecast risk\n\n{table(['Market', *kinds], lines)}\n"])


if __name__ == "__main__":
    main()
