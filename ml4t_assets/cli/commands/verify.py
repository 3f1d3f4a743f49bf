"""`ml4t verify`."""

import typer

from ml4t_assets.cli.options import AsJson, WorkspaceDir
from ml4t_assets.cli.output import print_json, print_table


def verify(workspace: WorkspaceDir = None, as_json: AsJson = False) -> None:
    """Check every stored digest and rebuild the registry. What is damaged is taken out."""
    from ml4t_assets.api.workspace import verify as verify_workspace
    from ml4t_assets.cli.terminal import terminal_progress

    found = verify_workspace(workspace=workspace, progress=terminal_progress())
    if as_json:
        print_json(found)
    elif not found.damaged:
        print(f"All {found.checked:,} artifacts are whole. The registry was rebuilt.")
    else:
        print_table(["damaged", "fault"], [[each.artifact, each.fault] for each in found.damaged])
        if found.removed:
            others = len(found.removed) - len(found.damaged)
            also = f", with {others:,} more that cannot stand alone" if others else ""
            print(f"\nTaken out{also}. The registry was rebuilt. Run the study to make them again.")
    raise typer.Exit(1 if found.damaged else 0)
