"""Checks on where a command is asked to write, made before it does any work."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ml4t_assets.errors import InputError


def check_report_path(report: str | Path | None) -> None:
    """Refuse a path that is not an HTML file's."""
    if report is not None and (Path(report).suffix.lower() not in (".html", ".htm") or Path(report).is_dir()):
        raise InputError(
            f"The report is one HTML file, which '{report}' is not. Give a path that ends in .html."
        )


def check_weights_path(weights: str | Path | None, inputs: Iterable[Any]) -> None:
    """Refuse a folder, and a path that would overwrite a file that is read."""
    if weights is None:
        return
    if Path(weights).is_dir():
        raise InputError(f"The weights are one CSV file, and '{weights}' is a folder. Give a file's path.")
    if any(
        isinstance(each, str | Path) and Path(each).resolve() == Path(weights).resolve() for each in inputs
    ):
        raise InputError(f"Writing the weights to '{weights}' would overwrite an input. Give another path.")
