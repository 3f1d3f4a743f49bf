"""`ml4t sql`."""

from typing import Annotated

import typer

from ml4t_assets.cli.options import AsJson, WorkspaceDir
from ml4t_assets.cli.output import print_csv, print_json, print_note, print_table


def sql(
    query: Annotated[str, typer.Argument(help="One DuckDB query. SHOW TABLES lists the views.")],
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV.")] = False,
    workspace: WorkspaceDir = None,
    as_json: AsJson = False,
) -> None:
    """Query the registry of results."""
    from ml4t_assets.run.registry import registry_of
    from ml4t_assets.study.workspace_path import workspace_path
    from ml4t_resources.workspace import Workspace

    opened = Workspace(workspace_path(workspace))
    if not opened.exists():
        print_note(f"nothing has been run in {opened.root} yet.")
    table = registry_of(opened).query(query)
    if as_json:
        print_json({"rows": table.to_dicts()})
    elif as_csv:
        print_csv(table)
    else:
        print_table(table.columns, table.iter_rows())
