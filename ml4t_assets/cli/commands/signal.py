"""`ml4t signal`."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ml4t_assets.cli.options import AsJson, Overrides, StudyName, WorkspaceDir
from ml4t_assets.cli.output import cell, figure, print_json, print_table

if TYPE_CHECKING:
    from ml4t_assets.evaluation.idea import Idea
    from ml4t_assets.evaluation.signal import MeanIc


def signal(
    study: StudyName,
    formula: Annotated[
        str,
        typer.Argument(
            metavar="FORMULA", help="In single quotes, as in '-Std($change, 20)', or a feature's name."
        ),
    ],
    quantiles: Annotated[int, typer.Option(help="How many quantiles to sort the names into.")] = 5,
    group: Annotated[
        str | None,
        typer.Option(metavar="COLUMN", help="Give the IC by this column of the groups. Default: the first."),
    ] = None,
    report: Annotated[
        Path | None, typer.Option(metavar="PATH", help="Also write a one-page HTML report.")
    ] = None,
    overrides: Overrides = None,
    workspace: WorkspaceDir = None,
    as_json: AsJson = False,
) -> None:
    """Judge one idea on the validation dates, without fitting anything."""
    from ml4t_assets.api.signal import judge_idea
    from ml4t_assets.cli.terminal import terminal_progress
    from ml4t_assets.engine.context import RunContext
    from ml4t_assets.study.definition import load_study
    from ml4t_assets.study.workspace_path import workspace_path

    context = RunContext.open(workspace_path(workspace), terminal_progress())
    idea = judge_idea(load_study(study, overrides or ()), context, formula, quantiles, group, report)
    if as_json:
        print_json(idea)
        return
    parts = {"Horizon, bars": idea.ic_by_horizon, "Year": idea.ic_by_year, cell(idea.group): idea.ic_by_group}
    for heading, rows in parts.items():
        if rows:
            _print_parts(heading, rows)
    lines = _summary(idea) | ({"Report": str(report)} if report else {})
    print("\n".join(f"{name:<15}{cell(text)}" for name, text in lines.items()))
    print(f"\n{idea.verdict}")


def _print_parts(heading: str, parts: Sequence["MeanIc"]) -> None:
    rows = [
        [each.name, figure(each.ic, "+.4f"), _interval(each.low, each.high), each.n_days] for each in parts
    ]
    print_table([heading, "IC", "95% interval", "dates"], rows)
    print()


def _summary(idea: "Idea") -> dict[str, str]:
    quantiles = "  ".join(figure(each, "+.3%") for each in idea.quantile_returns)
    closest = ", ".join(f"{name} {value:+.2f}" for name, value in idea.closest_features.items())
    adds = "There is no model yet on these rows. `ml4t run STUDY --until predictions` fits one."
    if added := idea.added:
        adds = (
            f"{figure(added.added_ic, '+.4f')} ({_interval(added.low, added.high)}) of IC that {added.model} lacks: "
            f"mixed, {figure(added.model_ic, '+.4f')} would be at best {figure(added.combined_ic, '+.4f')}"
        )
    return {
        "Formula": idea.formula,
        "Judged on": f"{idea.label}, {idea.start} to {idea.end}, with a value on {idea.coverage:.0%} of the rows",
        "Mean daily IC": f"{figure(idea.ic_daily_mean, '+.4f')} (95%: {_interval(idea.ic_low, idea.ic_high)})",
        "By quantile": f"{quantiles}  above the mean, lowest first",
        "Traded": idea.strategy,
        "Sharpe": f"{figure(idea.sharpe)} net, {figure(idea.gross_sharpe)} before trading costs",
        "Return": f"{figure(idea.cagr, '+.1%')} a year net, deepest drawdown {figure(idea.max_drawdown, '.1%')}",
        "Turnover": f"{figure(idea.turnover, '.1f')} times NAV a year",
        "Closest": closest or "No feature of the study can be compared with it.",
        "Adds": adds,
        "Ideas tried": f"{idea.ideas:,} on this data. Each counts against the study's verdict.",
    }


def _interval(low: float, high: float) -> str:
    ends = figure(low, "+.4f"), figure(high, "+.4f")
    return "undefined" if "undefined" in ends else " to ".join(ends)
