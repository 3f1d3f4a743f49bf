"""`ml4t compare`."""

import json
from typing import TYPE_CHECKING, Annotated

import typer

from ml4t_assets.cli.options import AsJson, WorkspaceDir
from ml4t_assets.cli.output import figure, print_json, print_table

if TYPE_CHECKING:
    from ml4t_assets.api.compare import ComparedBacktests, ComparedForecasts


def compare(
    a: Annotated[
        str, typer.Argument(help="A study file, or the start of a backtest's or a prediction set's hash.")
    ],
    b: Annotated[str, typer.Argument(help="Another of the same kind.")],
    workspace: WorkspaceDir = None,
    as_json: AsJson = False,
) -> None:
    """Say what differs between two studies, backtests or prediction sets, and whether one is better."""
    from ml4t_assets.api.compare import compare as compare_results
    from ml4t_assets.cli.terminal import terminal_progress

    result = compare_results(a, b, workspace=workspace, progress=terminal_progress())
    if as_json:
        print_json(result)
        return
    if result.kind == "forecasts":
        _print_forecasts(result)
    else:
        _print_backtests(result)
    print()
    if result.changed:
        rows = [
            [key, *(json.dumps(each).strip('"') for each in values)] for key, values in result.changed.items()
        ]
        print_table(["what differs", "A", "B"], rows)
    else:
        print("Their settings are the same.")


def _print_backtests(result: "ComparedBacktests") -> None:
    rows = [
        ["A", result.a, result.name_a, figure(result.sharpe_a), figure(result.return_a, "+.1%")],
        ["B", result.b, result.name_b, figure(result.sharpe_b), figure(result.return_b, "+.1%")],
    ]
    print_table(["", "hash", "strategy", "Sharpe", "a year"], rows)
    difference, low, high = (figure(each, "+.2f") for each in (result.difference, result.low, result.high))
    print(f"\nIn Sharpe ratio, A - B is {difference}, with a 95% interval of {low} to {high}.")
    winner = (
        "A is better" if result.low > 0 else "B is better" if result.high < 0 else "They cannot be told apart"
    )
    print(f"{winner} on the {result.n_days:,} dates that they share.")


def _print_forecasts(result: "ComparedForecasts") -> None:
    rows = [
        ["A", result.a, result.name_a, figure(result.mean_a, "+.4f")],
        ["B", result.b, result.name_b, figure(result.mean_b, "+.4f")],
    ]
    print_table(["", "hash", "model", "mean daily IC"], rows)
    if not result.n_days:
        print("\nThere is no date on which both have an IC. A constant forecast has none.")
        return
    low, high = figure(result.low, "+.4f"), figure(result.high, "+.4f")
    print(f"\nA - B is {figure(result.difference, '+.4f')}, with a 95% interval of {low} to {high}.")
    winner = "A ranks better" if result.low > 0 else "B ranks better" if result.high < 0 else None
    rows_used = "" if result.same_rows else ", counting only the rows that both have scored"
    print(f"{winner or 'They cannot be told apart'} on {result.n_days:,} dates of {result.label}{rows_used}.")
