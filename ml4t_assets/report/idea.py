"""The page of one idea."""

from collections.abc import Iterator, Sequence

import numpy as np

from ml4t_assets.arrays import Dates, Floats
from ml4t_assets.backtest.result import Backtest
from ml4t_assets.evaluation.bootstrap import Interval
from ml4t_assets.evaluation.idea import Idea, Outcome
from ml4t_assets.evaluation.signal import MeanIc
from ml4t_assets.market.wording import counted
from ml4t_assets.report.blocks import (
    Banner,
    Block,
    Chart,
    Columns,
    Facts,
    Page,
    Section,
    Table,
    Text,
    Tile,
    Tiles,
    Tone,
)
from ml4t_assets.report.charts import BLUE, PALE_BLUE, RED, axis, forest, line, points, summed_ic, time_chart
from ml4t_assets.report.wording import bounds, ic, number, percent, span

_TONES: dict[Outcome, Tone] = {
    "predicts": "good",
    "reversed": "unclear",
    "one_of_many": "unclear",
    "luck": "plain",
}


def idea_page(idea: Idea, ic_days: Dates, daily_ic: Floats, return_days: Dates, backtest: Backtest) -> Page:
    """`daily_ic` is on `ic_days`, and the backtest's returns are on `return_days`."""
    chart = summed_ic(ic_days, daily_ic, "the formula with the label")
    sections = [
        Section("Verdict", list(_verdict(idea))),
        Section("Forecasts", [chart, Columns(list(_parts(idea)))]),
        Section("Trading", [_growth(idea, return_days, backtest)]),
        Section("What is new", list(_novelty(idea))),
    ]
    return Page("One idea", f"Judged on the validation dates, {span(idea.start, idea.end)}", sections)


def _verdict(idea: Idea) -> Iterator[Block]:
    counts = (
        f"{counted(idea.ideas, 'idea')} tried on this data so far. Each counts against the study's verdict."
    )
    yield Banner(idea.verdict, [counts], _TONES[idea.outcome])
    rows = f"{percent(idea.coverage, '.0%')} of the eligible rows, on {counted(idea.ic_n_days, 'date')}"
    yield Facts({"Formula": idea.formula, "Label": idea.label, "Coverage": rows})
    interval = bounds(Interval(idea.ic_daily_mean, idea.ic_low, idea.ic_high), "+.4f")
    yield Tiles(
        [
            Tile("Mean daily IC", ic(idea.ic_daily_mean), f"95%: {interval}"),
            Tile("Sharpe, net", number(idea.sharpe), f"{number(idea.gross_sharpe)} before trading costs"),
            Tile("Return a year", percent(idea.cagr), f"deepest drawdown {percent(idea.max_drawdown)}"),
            Tile("Turnover", number(idea.turnover, ",.1f"), "times NAV a year"),
        ]
    )


def _parts(idea: Idea) -> Iterator[Chart]:
    returns = idea.quantile_returns
    bars = {
        "type": "bar",
        "x": [str(number + 1) for number in range(len(returns))],
        "y": points(returns),
        "marker": {"color": [RED if each < 0 else BLUE for each in returns]},
        "hoverinfo": "x+y",
    }
    layout = {
        "xaxis": axis("Quantile, from the lowest values", type="category"),
        "yaxis": axis(tickformat=".3~%", hoverformat=".3%"),
    }
    renewed = percent(idea.top_turnover, ".0%")
    note = f"Mean {idea.label} above the date's mean. After one horizon {renewed} of the top quantile is new."
    yield Chart("Return by quantile", [bars], layout, note, 240)
    horizons = [(counted(int(each.name), "bar"), each) for each in idea.ic_by_horizon]
    yield _forest("IC by horizon", horizons, "Against forward returns of each length, with 95% intervals.")
    yield _forest("IC by year", [(each.name, each) for each in idea.ic_by_year], "")
    if idea.ic_by_group:
        groups = [(each.name, each) for each in idea.ic_by_group]
        yield _forest(f"IC by {idea.group}", groups, "Among each group's own names.")


def _forest(title: str, parts: Sequence[tuple[str, MeanIc]], note: str) -> Chart:
    intervals = {name: Interval(part.ic, part.low, part.high) for name, part in parts}
    return forest(title, intervals, "Mean daily IC", note, "+.4f")


def _growth(idea: Idea, days: Dates, backtest: Backtest) -> Chart:
    assert backtest.gross_returns is not None
    lines = [
        line(
            "Before trading costs",
            days,
            np.cumprod(1 + backtest.gross_returns[: len(days)]),
            {"color": PALE_BLUE},
        ),
        line("Net", days, np.cumprod(1 + backtest.returns), {"color": BLUE}),
    ]
    note = f"The portfolio is {idea.strategy}, on the study's schedule and at its costs."
    return time_chart("Growth of 1", lines, axis("NAV", hoverformat=".3f", zeroline=False), note)


def _novelty(idea: Idea) -> Iterator[Block]:
    if added := idea.added:
        note = (
            "The added IC is that of the part of the formula's ranks that the model's do not explain. "
            "The best mix is chosen in hindsight."
        )
        figures = [
            ["The model's IC", ic(added.model_ic)],
            ["Rank correlation with the formula", number(added.correlation, "+.2f")],
            ["Added IC", ic(added.added_ic)],
            ["Its 95% interval", bounds(added, "+.4f")],
            ["IC of the best mix", ic(added.combined_ic)],
        ]
        model: Block = Table(f"Beside the model {added.model}", ["Figure", "Value"], figures, note)
    else:
        model = Text("Run the study with --until predictions to see what the formula adds to its model.")
    closest = [[name, number(value, "+.2f")] for name, value in idea.closest_features.items()]
    features = [Table("Closest features", ["Feature", "Rank correlation"], closest)] if closest else []
    yield Columns([*features, model])
