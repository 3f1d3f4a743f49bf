"""`ml4t audit`."""

from typing import TYPE_CHECKING

import typer

from ml4t_assets.cli.options import AsJson, Overrides, StudyName, WorkspaceDir, open_study
from ml4t_assets.cli.output import cell, print_json
from ml4t_assets.market.wording import counted

if TYPE_CHECKING:
    from ml4t_assets.audit.result import Audit


def audit(
    study: StudyName, workspace: WorkspaceDir = None, overrides: Overrides = None, as_json: AsJson = False
) -> None:
    """Look for look-ahead in a study's features, scores and models. Nothing is stored."""
    result = open_study(study, workspace, overrides).audit()
    if as_json:
        print_json(result)
    else:
        _print_summary(result)
    raise typer.Exit(0 if result.passed else 1)


def _print_summary(result: "Audit") -> None:
    checked = {
        "Recomputed": f"{counted(len(result.features), 'feature')} and the eligibility, on data cut or scrambled after "
        + ", ".join(map(str, result.dates)),
        "Compared": result.supplied
        and f"{counted(len(result.supplied), 'column')} of your own with later returns",
        "Refitted": ", ".join(result.models),
    }
    print("".join(f"{name:<12}{text}\n" for name, text in checked.items() if text))
    for heading, faults in (("Look-ahead", result.leaks), ("Could not be checked", result.unchecked)):
        if faults:
            print(f"{heading} ({len(faults)}):")
            print("\n".join(f"  {cell(each.name)} ({each.kind}): {cell(each.reason)}" for each in faults))
    if result.passed:
        print("No look-ahead found.")
