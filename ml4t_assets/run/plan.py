"""What a run would do, and why. Nothing is fitted or stored."""

from collections.abc import Mapping
from typing import Any

from ml4t_assets.engine.artifact import plain
from ml4t_assets.engine.events import Published, events_of
from ml4t_assets.run.memory import fit_bytes
from ml4t_assets.run.resolved import ResolvedStudy
from ml4t_assets.stages.forecast.fits import Fit, fits_behind
from ml4t_assets.stages.forecast.prediction_sets import TrainingRun
from ml4t_resources.errors import DamagedError
from ml4t_resources.store import Ref


def plan_rows(resolved: ResolvedStudy) -> list[dict[str, Any]]:
    """A row for each label and configuration."""
    earlier = _last_trained(resolved)
    return [_row(resolved, training, earlier) for training in resolved.trainings()]


def _row(
    resolved: ResolvedStudy, training: TrainingRun, earlier: Mapping[tuple[str, str], Ref]
) -> dict[str, Any]:
    config, owed = training.config, training.eligibility
    assert owed
    fits = list(fits_behind(training.forecasts))
    to_run = sum(not fit.find() for fit in fits)
    cached = not to_run if fits else all(each.find() for each in training.sets)
    row = {
        "label": training.label,
        "config": config.name,
        "family": config.family,
        "sample": config.sample,
        "feature_count": len({name for fit in fits for name in fit.features}),
        "eligible_entities": owed.entities,
        "eligible_rows": owed.rows,
        "eligibility": owed.digest,
        "folds": len(training.forecasts),
        "checkpoints": len(training.sets),
        "validation_start": owed.start,
        "validation_end": owed.end,
        "training_hash": training.hash,
        "device": training.device,
        "memory_bytes": fit_bytes(resolved, config),
        "cached": cached,
        "fits_to_run": to_run if isinstance(training.forecasts[0], Fit) else 0,
        "why": None if cached else _why(resolved, training, earlier.get((training.label, config.name))),
    }
    return plain(row)


def _last_trained(resolved: ResolvedStudy) -> dict[tuple[str, str], Ref]:
    """The latest validation prediction set that the study published, by label and configuration."""
    return {
        (entry["columns"]["label"], entry["columns"]["config"]): Ref(*entry["ref"])
        for entry in events_of(resolved.context.workspace.journal, Published)
        if entry["study"] == resolved.study.name and "config" in entry["columns"] and ":" in entry["slot"]
    }


def _why(resolved: ResolvedStudy, training: TrainingRun, earlier: Ref | None) -> str:
    if earlier is None:
        return "not run yet"
    try:
        before = resolved.context.workspace.store.manifest(earlier).facts["causes"]
    except DamagedError:
        return "stored results are missing or damaged"
    changed = [cause for cause, now in training.causes.items() if before.get(cause) != now]
    return f"changed: {', '.join(changed)}" if changed else "stored results are missing or damaged"
