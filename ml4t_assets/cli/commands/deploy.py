"""`ml4t deploy`."""

from typing import Annotated

import typer

from ml4t_assets.cli.options import AsJson, Overrides, StudyName, WorkspaceDir, open_study
from ml4t_assets.cli.output import print_json
from ml4t_assets.cli.traded import open_traded, print_strategy


def deploy(
    study: StudyName,
    backtest: Annotated[
        str | None,
        typer.Argument(
            metavar="[HASH]", help="A candidate, or an earlier deployment. Default: the selected one."
        ),
    ] = None,
    workspace: WorkspaceDir = None,
    overrides: Overrides = None,
    as_json: AsJson = False,
) -> None:
    """Pin the strategy that `score` and the schedules trade."""
    # Going back to an earlier deployment must work even if an edit has broken the file.
    result = (open_traded if backtest else open_study)(study, workspace, overrides).deploy(backtest)
    if as_json:
        print_json(result)
        return
    refits = f"refitted every {result.refit_every} bars" if result.refit_every else "never refitted"
    print(f"\nDeployed {result.deployed} for {result.study}\n")
    print_strategy(
        Model=f"{result.model} on {result.label}, {refits}", Strategy=result.strategy, Verdict=result.verdict
    )
    print("\n`ml4t score` and the schedules now trade it, whatever becomes of the study file.")
    if result.previous:
        print(f"To go back: ml4t deploy {study} {result.previous}")
