"""The IC and a backtest of outside scores, with no study and no workspace."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

import numpy as np

from ml4t_assets.api import evaluation_inputs as given
from ml4t_assets.api.output_paths import check_report_path, check_weights_path
from ml4t_assets.api.spreadsheets import csv_text
from ml4t_assets.arrays import Floats
from ml4t_assets.backtest.decisions import Decisions, holding_bars
from ml4t_assets.backtest.engine import Backtester, Outcomes
from ml4t_assets.backtest.measures import (
    break_even_bps,
    jump_notes,
    on_bars,
    statistics,
    totals,
    trading_notes,
)
from ml4t_assets.backtest.outside import ScoredMarket, place_scores
from ml4t_assets.backtest.result import Backtest
from ml4t_assets.backtest.rules.protocol import LabelForecasts, RuleInputs
from ml4t_assets.backtest.settings import Costs, Execution, Strategy
from ml4t_assets.backtest.tables import weights_table
from ml4t_assets.errors import InputError
from ml4t_assets.evaluation.hac import hac_mean
from ml4t_assets.evaluation.ic import RankedLabel
from ml4t_assets.labels.forward_return import forward_return
from ml4t_assets.market.calendar import bars_per_year
from ml4t_assets.market.reading import Layout, Source, load_corrections, load_prices, load_scores
from ml4t_assets.market.scores import usual_gap
from ml4t_assets.notebook import Displayed
from ml4t_assets.plugins import Plugin
from ml4t_assets.study.validation import validate
from ml4t_resources.files import replacing


@dataclass(frozen=True)
class Evaluation(Displayed):
    """An undefined number is NaN.

    Attributes:
        benchmark: what the next figures are measured against. For a book with shorts it is cash.
        ic_low, ic_high: the 95% interval of `ic_daily_mean`.
        ic_n_undefined: dates that have labels but no IC, as when every score is the same.
        gross_sharpe: of the same orders without trading costs.
        active_return: the compounded return over the benchmark, a year.
        break_even_bps: the cost a side at which that is 0. It is infinite for a book that is ahead, and trades no
            more than its benchmark.
        turnover: traded value over NAV, a year.
        nav: by ISO date; 1 on the first decision date.
    """

    strategy: str
    benchmark: str
    ic_daily_mean: float
    ic_t_hac: float
    ic_low: float
    ic_high: float
    ic_n_days: int
    ic_n_undefined: int
    total_return: float
    cagr: float
    volatility: float
    sharpe: float
    gross_sharpe: float
    max_drawdown: float
    information_ratio: float
    tracking_error: float
    active_return: float
    break_even_bps: float
    turnover: float
    solvent: bool
    findings: list[str]
    nav: dict[str, float]


def evaluate(
    scores: Source,
    prices: Source,
    *,
    horizon: int = 5,
    lag: int = 1,
    rebalance: int | None = None,
    top_k: int | None = None,
    long_short: bool = False,
    portfolio: Mapping[str, Any] | str | Plugin | None = None,
    plugins: Sequence[str | Path] = (),
    groups: Source | None = None,
    benchmark: Source | Mapping[str, Any] | None = None,
    corrections: Source | None = None,
    cost_bps: float = 0.0,
    layout: Layout | None = None,
    scores_layout: Layout | None = None,
    report: str | Path | None = None,
    weights: str | Path | None = None,
    **costs: Any,
) -> Evaluation:
    """Judge `timestamp, symbol, score` against prices.

    Args:
        scores, prices: each a path, or a polars or pandas frame.
        horizon: the bars of the forward return against which the IC is measured.
        lag: the bars from a score's date to the close at which it is traded.
        rebalance: scored dates between decisions; by default the horizon.
        top_k: hold this many names. Without it or a portfolio, hold demeaned scores at gross 1.
        long_short: also short the worst names.
        portfolio: one entry of a study's `portfolios`, as a dict or as YAML, or a `@portfolio` function.
        plugins: the Python files in which to find a rule that is not built in.
        groups: sectors and the like, by symbol.
        benchmark: an index's prices, or a study's `benchmark` entry. By default, the scored names in equal weights.
        corrections: what each doubtful jump in the prices was.
        cost_bps: basis points of traded value, on each side.
        layout, scores_layout: how to read the prices and the scores, if they are ambiguous.
        report: where to write a one-page HTML report.
        weights: where to write the targets, as CSV: `timestamp,symbol,weight`, by decision date.
        **costs: any other cost or limit on trading of a study's `backtest` block, such as `buy_bps`, `sell_bps`,
            `min_fee`, `borrow_bps`, `max_volume_share` and `price_limit`.

    Example:
        >>> import polars as pl
        >>> days = ["2024-03-04", "2024-03-05", "2024-03-06"]
        >>> prices = pl.DataFrame({"date": days * 2, "symbol": list("AAABBB"), "close": [10, 10, 11, 5, 5, 5]})
        >>> scores = pl.DataFrame({"date": days[0], "symbol": ["A", "B"], "score": [2, 1]})
        >>> result = evaluate(scores, prices, horizon=1, portfolio={"rule": "top_k", "k": 1}, buy_bps=100)
        >>> round(result.total_return, 4)
        0.09
    """
    check_report_path(report)
    check_weights_path(weights, (scores, prices, groups, benchmark, corrections))
    timing = {"horizon": horizon, "lag": lag, "rebalance": rebalance}
    book = {"top_k": top_k, "long_short": long_short, "portfolio": given.portfolio_entry(portfolio)}
    options = validate(given.Options, timing | book, "evaluate")
    set_costs = {key: value for key, value in costs.items() if value is not None}
    rates, strategy = validate(Costs, {"cost_bps": cost_bps} | set_costs, "evaluate"), options.strategy()
    plugin = given.plugin_function(strategy, portfolio, plugins)

    read = [load_scores(scores, scores_layout or Layout()), load_prices(prices, layout or Layout())]
    read += [] if corrections is None else [load_corrections(corrections)]
    scored = place_scores(*(each.table for each in read))
    market = scored.market
    grouped, group_findings = given.read_groups(groups, market)
    index, index_findings = given.read_benchmark(benchmark, market)
    findings = [finding for each in read for finding in each.findings]
    findings += [*scored.findings, *group_findings, *index_findings]

    label = forward_return(market, scored.bar, scored.symbol, options.horizon, options.lag, "close")
    ranked = RankedLabel(scored.bar, label.value)
    daily_ic = ranked.daily_ic(scored.score[None])[0]
    ic = hac_mean(daily_ic, ranked.steps, options.horizon)

    backtester = _backtester(scored, strategy, options)
    forecasts = LabelForecasts(options.horizon, scored.bar, scored.symbol, scored.score)
    inputs = RuleInputs(grouped, index, None, [forecasts], plugin)
    if strategy.needs_risk_model:
        from ml4t_assets.risk.estimation import fit_risk_model

        inputs = replace(
            inputs, risk=fit_risk_model(market, grouped, benchmark=index, start=int(scored.bar[0]))
        )
    outcomes = Outcomes(label.value, label.end, in_score_units=False)
    backtest = backtester.run(scored.score, strategy, rates, outcomes=outcomes, inputs=inputs)

    def benchmark_at(paid: Costs) -> Floats:
        if index:
            return index.realised
        equal = Strategy(portfolio="equal_weight")
        return on_bars(
            backtester.run(scored.score, equal, paid.for_benchmark(), record=False), len(market.dates)
        )

    index_returns = benchmark_at(rates)
    against = index_returns if strategy.long_only else None
    notes = [*_benchmark_notes(backtest, index_returns), *trading_notes(totals(backtest))]
    notes += jump_notes(backtest, market, rates.capital)
    figures = statistics(backtest, against, backtester.bars_per_year)
    result = Evaluation(
        strategy=strategy.describe(),
        benchmark="cash" if against is None else index.name if index else "equal weights",
        ic_daily_mean=ic.mean,
        ic_t_hac=ic.t,
        ic_low=ic.low,
        ic_high=ic.high,
        ic_n_days=ic.n,
        ic_n_undefined=int(np.count_nonzero(ranked.offered & np.isnan(daily_ic))),
        **{field.name: figures[field.name] for field in fields(Evaluation) if field.name in figures},
        break_even_bps=break_even_bps(
            backtester, backtest, strategy, rates, benchmark_at if strategy.long_only else lambda paid: None
        ),
        turnover=backtest.turnover,
        solvent=backtest.solvent,
        findings=[*(finding.message for finding in findings), *notes, *_timing_notes(options, scored)],
        nav=dict(zip(market.dates[backtest.bars].astype(str).tolist(), backtest.nav.tolist(), strict=True)),
    )
    if weights is not None:
        with replacing(Path(weights)) as partial:
            partial.write_text(
                csv_text(weights_table(backtest, market.dates, market.tickers)), encoding="utf-8"
            )
    if report is not None:
        from ml4t_assets.api.scores_report import record_of, scores_facts, write_report
        from ml4t_assets.market.quality import inspect_prices

        facts = scores_facts(scored, options, rates, backtester.holding_bars, index.name if index else None)
        record = record_of(backtest, market, strategy, index_returns, backtester.holding_bars)
        doubts = inspect_prices(*(each.table for each in read[1:]))
        write_report(Path(report), result, facts, doubts, record, market.dates[ranked.steps], daily_ic)
    return result


def _backtester(scored: ScoredMarket, strategy: Strategy, options: given.Options) -> Backtester:
    market = scored.market
    every = strategy.rebalance(options.rebalance or options.horizon, bars_per_year(market.dates))
    decisions = Decisions.schedule(market.dates, scored.bar, scored.symbol, every)
    holding = holding_bars(every, usual_gap(scored.bar), bars_per_year(market.dates))
    return Backtester(market, Execution(lag=options.lag), decisions, holding_bars=holding)


def _benchmark_notes(backtest: Backtest, benchmark: Floats) -> Iterator[str]:
    lacking, n = int(np.isnan(benchmark[backtest.return_bars]).sum()), len(backtest.return_bars)
    if backtest.solvent and 0 < lacking == n:
        raise InputError(
            "The benchmark has no return on any date that is traded. Give its prices for those dates."
        )
    if backtest.solvent and lacking:
        yield f"The benchmark has no return on {lacking:,} of {n:,} bars. Figures against it leave those out."


def _timing_notes(options: given.Options, scored: ScoredMarket) -> Iterator[str]:
    if options.lag == 0:
        yield "With a lag of 0, orders fill at the very close that they are decided on, which no one can do."
    by_default = options.rebalance is None and not options.strategy().schedule
    if by_default and options.horizon > 1 and (gap := usual_gap(scored.bar)) > 1:
        yield (
            f"The scores come every {gap} bars, so the default trades every {gap * options.horizon} bars. "
            "--rebalance 1 trades on every scored date."
        )
