"""The page of outside scores that were evaluated without a study."""

import math
from collections.abc import Iterator

from ml4t_assets.evaluation.verdict import HOLDOUT_LEVEL
from ml4t_assets.report.blocks import Banner, Block, Facts, Notes, Page, Section, Tile, Tiles
from ml4t_assets.report.caveats import caveats
from ml4t_assets.report.charts import summed_ic
from ml4t_assets.report.data import Record, ScoresData
from ml4t_assets.report.sections import holdings, returns
from ml4t_assets.report.wording import (
    bounds,
    earnings,
    ic,
    number,
    percent,
    probability,
    side,
    span,
    totals,
)


def scores_page(scores: ScoresData) -> Page:
    sections, subtitle = [Section("Verdict", list(_blocks(scores)))], "Nothing was traded"
    if record := scores.record:
        subtitle = f"Tested from {span(record.figures.start, record.figures.end)}"
        sections += [
            Section("Returns", list(returns.blocks([record]))),
            Section("Holdings", list(holdings.blocks([record]))),
        ]
    chart = summed_ic(scores.ic_days, scores.daily_ic, "the scores with the returns that follow")
    return Page("Evaluation of scores", subtitle, [*sections, Section("Forecasts", [chart])])


def _blocks(scores: ScoresData) -> Iterator[Block]:
    record = scores.record
    yield _banner(record, f"The portfolio is {scores.strategy}.")
    yield Facts(scores.facts)
    mean_ic = Tile("Mean daily IC", ic(scores.ic.estimate), f"95%: {bounds(scores.ic, '+.4f')}")
    yield Tiles([mean_ic, *(_tiles(record, scores.break_even_bps) if record else ())])
    if record:
        yield returns.growth_chart("Growth of 1, after costs", [record])
    warnings = caveats([record]) if record else ()
    yield Notes("Before you rely on this", list(dict.fromkeys([*warnings, *scores.findings])), "unclear")


def _tiles(record: Record, break_even_bps: float) -> Iterator[Tile]:
    figures = record.figures
    own, benchmark = figures.performance, figures.benchmark_performance
    yield Tile("Sharpe", number(figures.sharpe.estimate), f"95%: {bounds(figures.sharpe)}")
    if figures.long_only:
        ratio = figures.information_ratio
        yield Tile("Information ratio", number(ratio.estimate), f"95%: {bounds(ratio)}")
    yield Tile("Return", *earnings(figures))
    yield Tile("Deepest drawdown", percent(own.max_drawdown), f"benchmark {percent(benchmark.max_drawdown)}")
    rival = "the benchmark" if figures.long_only else "cash"
    if break_even_bps == math.inf:
        yield Tile("Break-even cost", "not reached", f"ahead of {rival} at any cost")
    elif break_even_bps > 0:
        yield Tile("Break-even cost", f"{break_even_bps:,.1f} bp", f"a side, against {rival}")
    elif break_even_bps == 0:
        yield Tile("Break-even cost", "none", f"trails {rival} even free of cost")


def _banner(record: Record | None, held: str) -> Banner:
    if record and not record.solvent:
        return Banner("The strategy went insolvent.", [held], "bad")
    if not record or math.isnan(record.figures.sharpe.estimate):
        return Banner(
            "There is nothing to judge.", ["The scores held no position, or for too few bars."], "plain"
        )
    figures = record.figures
    earned = f"They returned {totals(figures)}. {held}"
    chance = (
        f"With the benchmark hedged out, the chance that luck does as well is {probability(figures.edge_p)}."
    )
    if figures.edge_p <= HOLDOUT_LEVEL and side(figures.edge_sharpe) <= 0:
        chance = f"With the benchmark hedged out, the Sharpe ratio's 95% interval is {bounds(figures.edge_sharpe)}."
    if figures.performance.total_return < 0:
        return Banner("These scores lost money.", [earned, chance], "bad")
    if not figures.edge_p <= HOLDOUT_LEVEL or side(figures.edge_sharpe) <= 0:
        return Banner("This cannot be told from luck.", [earned, chance], "unclear")
    caution = "That holds only if the scores were fixed before these dates, and not picked among many."
    return Banner("These scores show an edge.", [earned, f"{chance} {caution}"], "good")
