"""`ml4t gc`."""

from collections import defaultdict
from typing import Annotated

import typer

from ml4t_assets.cli.options import AsJson, WorkspaceDir
from ml4t_assets.cli.output import Figure, print_json, print_table
from ml4t_assets.progress import size


def gc(
    delete: Annotated[bool, typer.Option("--delete", help="Remove them, once no run is under way.")] = False,
    workspace: WorkspaceDir = None,
    as_json: AsJson = False,
) -> None:
    """List the results that nothing current or named refers to."""
    from ml4t_assets.api.workspace import collect_garbage
    from ml4t_assets.cli.terminal import terminal_progress

    found = collect_garbage(delete=delete, workspace=workspace, progress=terminal_progress())
    if as_json:
        print_json(found)
        return
    kinds = defaultdict(list)
    for each in found.unused:
        kinds[each.artifact.partition("/")[0]].append(each.bytes)
    for each in found.leftovers:
        kinds["half written"].append(each.bytes)
    if not kinds:
        print(f"Nothing to delete: all {found.kept:,} artifacts are in use.")
        return
    rows = [[kind, len(sizes), Figure(size(sum(sizes)))] for kind, sizes in kinds.items()]
    print_table(["unused", "count", "size"], rows)
    total = size(sum(map(sum, kinds.values())))
    done = f"Deleted {total}" if delete else f"`ml4t gc --delete` would free {total}"
    print(f"\n{done}, keeping {found.kept:,} artifacts.")
