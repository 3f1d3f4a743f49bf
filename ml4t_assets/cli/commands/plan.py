"""`ml4t plan`."""

import re
import textwrap

from ml4t_assets.cli.options import (
    AsJson,
    ClusterAddress,
    Overrides,
    Preview,
    StudyName,
    WorkspaceDir,
    open_study,
)
from ml4t_assets.cli.output import Figure, print_json, print_table
from ml4t_assets.market.wording import counted
from ml4t_assets.progress import size


def plan(
    study: StudyName,
    preview: Preview = False,
    cluster: ClusterAddress = None,
    workspace: WorkspaceDir = None,
    overrides: Overrides = None,
    as_json: AsJson = False,
) -> None:
    """Show what a run would fit and reuse, and why. Nothing is stored."""
    found = open_study(study, workspace, overrides).plan_summary(preview=preview, cluster=cluster)
    if as_json:
        print_json(found)
        return
    holdout = " to ".join(map(str, found.holdout)) if found.holdout else "none"
    print(
        f"{found.study}: {found.symbols:,} names from {found.first_date}, "
        f"{counted(len(found.features), 'feature')}, {counted(found.folds, 'fold')}. Holdout: {holdout}.\n"
    )
    header = ["label", "config", "features", "names", "rows", "checkpoints", "validation", "hash", "state"]
    print_table(
        header,
        [
            [
                *(row[name] for name in ("label", "config", "feature_count", "eligible_entities")),
                Figure(f"{row['eligible_rows']:,}"),
                row["checkpoints"],
                f"{row['validation_start']} to {row['validation_end']}",
                row["training_hash"],
                row["why"] or "stored",
            ]
            for row in found.plan
        ],
    )
    print(
        f"\n{found.fits_to_run:,} validation fits to run."
        if found.fits_to_run
        else "\nEvery validation fit is stored."
    )
    print(textwrap.fill(_to_materialize(found.stale), 100))
    need, usable = size(found.peak_memory_bytes), size(found.available_memory_bytes)
    print(f"Peak memory: about {need}, for {found.peak_memory_stage}. {usable} is available.")


def _to_materialize(stale: list[str]) -> str:
    """The stale assets, with a family's prediction sets under its name."""
    names = dict.fromkeys(re.split("[/:]", slot)[0] for slot in stale)
    return f"To materialize: {', '.join(names)}." if names else "Every asset is up to date."
