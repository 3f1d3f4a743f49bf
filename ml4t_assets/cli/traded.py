"""What the commands of daily use share."""

import textwrap
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ml4t_assets.api.study import Study

WIDTH = 100


def open_traded(study: str, workspace: Path | None, overrides: list[str] | None) -> "Study":
    """The study, which need not load any more if it has a deployment."""
    from ml4t_assets.api.study import Study
    from ml4t_assets.api.trading import traded_definition
    from ml4t_assets.cli.terminal import terminal_progress
    from ml4t_assets.study.workspace_path import workspace_path

    root, progress = workspace_path(workspace), terminal_progress()
    return Study(traded_definition(study, overrides or (), root, progress), root, progress)


def print_strategy(**lines: str) -> None:
    """A line for each heading, with the texts aligned and wrapped."""
    for heading, text in lines.items():
        print(textwrap.fill(text, WIDTH, initial_indent=f"{heading:10}", subsequent_indent=" " * 10))
