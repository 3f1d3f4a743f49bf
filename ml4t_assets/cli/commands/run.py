"""`ml4t run`."""

import textwrap
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from ml4t_assets.cli.interrupts import ending_promptly
from ml4t_assets.cli.options import (
    AsJson,
    ClusterAddress,
    Overrides,
    Preview,
    StudyName,
    WorkspaceDir,
    open_study,
)
from ml4t_assets.cli.output import break_even_words, figure, print_json, print_table
from ml4t_assets.market.wording import counted
from ml4t_assets.progress import duration

if TYPE_CHECKING:
    from ml4t_assets.api.running import RunResult

_INDENT = 12


def run(
    study: StudyName,
    until: Annotated[
        Literal["predictions", "backtests", "report"],
        typer.Option(help="Stop after these. `backtests` leaves the holdout unseen."),
    ] = "report",
    preview: Preview = False,
    force_retrain: Annotated[
        bool, typer.Option("--force-retrain", help="Fit again even what is stored.")
    ] = False,
    population: Annotated[
        str | None, typer.Option(metavar="NAME", help="Keep this run's prediction sets under a name.")
    ] = None,
    supersedes: Annotated[
        str | None, typer.Option(metavar="HASH", help="The population that this name held until now.")
    ] = None,
    cluster: ClusterAddress = None,
    workspace: WorkspaceDir = None,
    overrides: Overrides = None,
    as_json: AsJson = False,
) -> None:
    """Run a study, computing only what is not stored yet."""
    with ending_promptly():
        result = open_study(study, workspace, overrides).run(
            until=until,
            preview=preview,
            force_retrain=force_retrain,
            population=population,
            supersedes=supersedes,
            cluster=cluster,
        )
    if as_json:
        print_json(result)
    else:
        _print_summary(result)


def _print_summary(result: "RunResult") -> None:
    print(
        f"\n{result.study}: {counted(result.fits_run, 'fit')} run and {result.fits_reused:,} reused, "
        f"{counted(result.prediction_sets, 'prediction set')}, {counted(result.backtests, 'backtest')}, "
        f"in {duration(result.seconds)}\n"
    )
    rows = [
        [
            row["label"],
            row["family"],
            row["sets"],
            row["best"],
            figure(row["ic_daily_mean"], "+.4f"),
            f"{figure(row['ic_low'], '+.4f')} to {figure(row['ic_high'], '+.4f')}",
        ]
        for row in result.best_ic
    ]
    print_table(["label", "family", "sets", "highest validation IC", "IC", "95% interval"], rows, indent="  ")
    lines = {}
    if chosen := result.strategy:
        among = f"the best of {chosen['candidates']:,}"
        lines["Selected"] = f"{chosen['model']} on {chosen['label']}: {chosen['strategy']} ({among})"
    elif result.record:
        lines["So far"] = "the best candidate, with the holdout left unseen:"
    lines |= result.record
    if result.break_even_bps is not None:
        lines["Break-even"] = break_even_words(result.break_even_bps)
    if result.verdict:
        lines["Verdict"] = textwrap.fill(result.verdict, 88).replace("\n", "\n" + " " * _INDENT)
    if result.report:
        lines["Report"] = str(result.report)
    print("\n" + "".join(f"{name:<{_INDENT}}{text}\n" for name, text in lines.items()), end="")
