"""Reading and looking after a workspace, whatever studies it holds."""

from pathlib import Path

import polars as pl

from ml4t_assets.progress import Progress
from ml4t_assets.run import maintenance
from ml4t_assets.run.registry import registry_of
from ml4t_assets.study.workspace_path import workspace_path
from ml4t_resources.workspace import Workspace


def sql(query: str, *, workspace: str | Path | None = None, progress: Progress | None = None) -> pl.DataFrame:
    """Read the registry with one DuckDB query, as `ml4t sql` does.

    Args:
        query: it may only read. `SHOW TABLES` lists the views.
        workspace: by default $ML4T_WORKSPACE, else ./storage.
        progress: where notes go. By default, nowhere.

    Example:
        >>> sql("SELECT DISTINCT study FROM selections")["study"].to_list()
        ['small']
    """
    opened = Workspace(workspace_path(workspace))
    if progress and not opened.exists():
        progress.note(f"nothing has been run in {opened.root} yet.")
    return registry_of(opened).query(query)


def verify(*, workspace: str | Path | None = None, progress: Progress | None = None) -> maintenance.Verified:
    """Check every stored digest, take out what is damaged and rebuild the registry, as `ml4t verify` does.

    Args:
        workspace: by default $ML4T_WORKSPACE, else ./storage.
        progress: where progress and notes go. By default, nowhere.

    Example:
        >>> verify().damaged
        []
    """
    return maintenance.verify(workspace_path(workspace), progress or Progress())


def collect_garbage(
    *, delete: bool = False, workspace: str | Path | None = None, progress: Progress | None = None
) -> maintenance.Collected:
    """List the results that nothing current, named or deployed refers to, as `ml4t gc` does.

    Args:
        delete: remove them too, once no run is under way.
        workspace: by default $ML4T_WORKSPACE, else ./storage.
        progress: where notes go. By default, nowhere.

    Example:
        >>> collect_garbage().deleted
        False
    """
    return maintenance.collect(workspace_path(workspace), progress or Progress(), delete=delete)
