"""`ml4t sql`."""

from typing import Annotated

import typer

from ml4t_assets.cli.options import AsJson, WorkspaceDir
from ml4t_assets.cli.output import print_csv, print_json, print_table


def sql(
    query: Annotated[str, typer.Argument(help="One DuckDB query. SHOW TABLES lists the views.")],
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV.")] = False,
    workspace: WorkspaceDir = None,
    as_json: AsJson = False,
) -> None:
    """Query the registry of results."""
    from ml4t_assets.api.workspace import sql as read_registry
    from ml4t_assets.cli.terminal import terminal_progress

    table = read_registry(query, workspace=workspace, progress=terminal_progress())
    if as_json:
        print_json({"rows": table.to_dicts()})
    elif as_csv:
        print_csv(table)
    else:
        print_table(table.columns, table.iter_rows())
