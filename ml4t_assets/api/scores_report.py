"""The page of `evaluate`."""

from pathlib import Path
from typing import TYPE_CHECKING

from ml4t_assets.arrays import Dates, Floats
from ml4t_assets.backtest.cost_words import cost_words
from ml4t_assets.backtest.outside import ScoredMarket
from ml4t_assets.backtest.positions import positions_of
from ml4t_assets.backtest.result import Backtest
from ml4t_assets.backtest.settings import Costs, Strategy
from ml4t_assets.backtest.tables import trades_table
from ml4t_assets.evaluation.bootstrap import Interval
from ml4t_assets.evaluation.period import Period
from ml4t_assets.findings import Finding
from ml4t_assets.market.bars import Market
from ml4t_assets.market.calendar import bars_per_year
from ml4t_assets.market.wording import counted
from ml4t_assets.report.data import Record, ScoresData
from ml4t_assets.report.page import render
from ml4t_assets.report.scores import scores_page
from ml4t_assets.report.wording import bar_length, fills, listed, schedule, span
from ml4t_resources.files import replacing

if TYPE_CHECKING:
    from ml4t_assets.api.evaluate import Evaluation
    from ml4t_assets.api.evaluation_inputs import Options


def scores_facts(
    scored: ScoredMarket, options: "Options", costs: Costs, holding: int, index: str | None
) -> dict[str, str]:
    """What was evaluated, and how. `index` names the benchmark, if one was given."""
    dates, names = scored.market.dates, counted(len(scored.market.symbols), "name")
    scored_days = dates[sorted(set(scored.bar.tolist()))].tolist()
    scored_span = span(scored_days[0], scored_days[-1])
    return {
        "Prices": f"{bar_length(bars_per_year(dates)).capitalize()}, of {names}, from {span(*dates[[0, -1]].tolist())}",
        "Scores": f"{len(scored.bar):,} on {counted(len(scored_days), 'date')}, from {scored_span}",
        "Schedule": f"Rebalanced {schedule(holding)}; orders fill {fills(options.lag, 'close')}",
        "Horizon": f"The IC is against the return over {counted(options.horizon, 'bar')}",
        "Benchmark": index or "Every scored name in equal weights, on the same schedule and costs",
        "Costs": listed(cost_words(costs.model_dump()) or ["None"]),
    }


def record_of(
    backtest: Backtest, market: Market, strategy: Strategy, benchmark: Floats, holding: int
) -> Record | None:
    """`benchmark` has a return for each of the market's bars."""
    if not len(bars := backtest.return_bars):
        return None
    assert backtest.gross_returns is not None
    period = Period(
        market.dates[bars],
        backtest.returns,
        benchmark[bars],
        bars_per_year(market.dates),
        holding * strategy.tranches,
        long_only=strategy.long_only,
        cash_rate=backtest.risk_free,
    )
    return Record(
        name="Record",
        figures=period.figures(),
        days=period.days,
        net=period.returns,
        gross=backtest.gross_returns,
        benchmark=period.benchmark,
        turnover=backtest.turnover,
        solvent=backtest.solvent,
        positions=positions_of(backtest, market),
        trades=trades_table(backtest, market.dates, market.tickers),
    )


def write_report(
    path: Path,
    result: "Evaluation",
    facts: dict[str, str],
    doubts: list[Finding],
    record: Record | None,
    ic_days: Dates,
    daily_ic: Floats,
) -> None:
    """`doubts` are what a study would find in the same prices."""
    data = ScoresData(
        facts=facts,
        strategy=result.strategy,
        break_even_bps=result.break_even_bps,
        ic=Interval(result.ic_daily_mean, result.ic_low, result.ic_high),
        ic_days=ic_days,
        daily_ic=daily_ic,
        findings=[*(doubt.message for doubt in doubts), *result.findings],
        record=record,
    )
    with replacing(path) as partial:
        partial.write_text(render(scores_page(data)), encoding="utf-8")
