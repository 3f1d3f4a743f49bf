"""What a run would do."""

from dataclasses import dataclass
from datetime import date
from typing import Any

from ml4t_assets.notebook import Displayed
from ml4t_assets.run.memory import peak
from ml4t_assets.run.plan import plan_rows
from ml4t_assets.run.resolved import ResolvedStudy
from ml4t_assets.run.run import Run
from ml4t_resources.memory import usable_bytes


@dataclass(frozen=True)
class PlanSummary(Displayed):
    """All that `ml4t plan` prints.

    Attributes:
        holdout: its first and last dates.
        plan: a row for each label and configuration.
        fits_to_run: the validation fits that are not stored.
        stale: the assets that a run would materialize, each with its label if it has one.
    """

    study: str
    symbols: int
    first_date: date
    folds: int
    holdout: tuple[date | None, date] | None
    plan: list[dict[str, Any]]
    fits_to_run: int
    stale: list[str]
    features: list[str]
    findings: list[str]
    peak_memory_bytes: int
    peak_memory_stage: str
    available_memory_bytes: int


def summarise_plan(resolved: ResolvedStudy) -> PlanSummary:
    rows, plan, need = plan_rows(resolved), resolved.plan, peak(resolved)
    return PlanSummary(
        study=resolved.study.name,
        symbols=plan.n_symbols,
        first_date=plan.first_date,
        folds=len(plan.folds),
        holdout=(plan.holdout_start, plan.holdout.until) if plan.holdout else None,
        plan=rows,
        fits_to_run=sum(row["fits_to_run"] for row in rows),
        stale=[asset.slot(label) for asset, label in Run(resolved).stale()],
        features=plan.feature_names,
        findings=[finding.message for finding in plan.findings],
        peak_memory_bytes=need.bytes,
        peak_memory_stage=need.stage,
        available_memory_bytes=usable_bytes(),
    )
