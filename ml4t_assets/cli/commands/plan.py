"""`ml4t plan`."""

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
    from ml4t_assets.run.memory import peak
    from ml4t_assets.run.plan import plan_rows
    from ml4t_assets.run.run import Run
    from ml4t_resources.memory import usable_bytes

    results = open_study(study, workspace, overrides).fitted(preview=preview, cluster=cluster)
    rows, plan = plan_rows(results), results.plan
    to_run = sum(row["fits_to_run"] for row in rows)
    stale = [asset.slot(label) for asset, label in Run(results).stale()]
    need, usable = peak(results), usable_bytes()
    if as_json:
        memory = {"peak_memory_bytes": need.bytes, "available_memory_bytes": usable}
        findings = [finding.message for finding in plan.findings]
        print_json(
            {"plan": rows, "fits_to_run": to_run, "features": plan.feature_names, "findings": findings}
            | {"stale": stale}
            | memory
        )
        return
    holdout = f"{plan.holdout_start} to {plan.holdout.until}" if plan.holdout else "none"
    print(
        f"{results.study.name}: {plan.n_symbols:,} names from {plan.first_date}, "
        f"{len(plan.feature_names)} features, {len(plan.folds)} folds. Holdout: {holdout}.\n"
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
            for row in rows
        ],
    )
    print(f"\n{to_run:,} validation fits to run." if to_run else "\nEvery validation fit is stored.")
    print(f"Peak memory: about {size(need.bytes)}, for {need.stage}. {size(usable)} is available.")
