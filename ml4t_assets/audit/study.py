"""The audit of a whole study."""

from functools import partial

from ml4t_assets.audit.futures import probes_of
from ml4t_assets.audit.plausibility import implausible
from ml4t_assets.audit.plugins import leaking_plugins
from ml4t_assets.audit.recomputing import changed_pasts
from ml4t_assets.audit.refitting import changed_forecasts, one_of_each_kind
from ml4t_assets.audit.result import Audit, Fault
from ml4t_assets.stages.data.study_data import StudyData


def audit_study(data: StudyData) -> Audit:
    """Audit the data before the holdout. Nothing is stored, and no model is blamed for a feature's leak."""
    snapshot, progress = data.validation, data.context.progress
    probes, configs = probes_of(snapshot.dataset), one_of_each_kind(data.study)
    with progress.task("Recomputing the features", len(probes) + 1) as advance:
        moved = changed_pasts(snapshot, probes, partial(advance, 1))
        moved += leaking_plugins(snapshot.dataset.feature_set)
    with progress.task("Comparing your own columns with later returns"):
        supplied, too_good = implausible(snapshot)
    with progress.task("Refitting the models", len(configs)) as advance:
        models, unchecked = changed_forecasts(data, configs, partial(advance, 1))
    leaks: dict[tuple[str, str], Fault] = {}
    for fault in (*moved, *too_good, *models):
        leaks.setdefault((fault.kind, fault.name), fault)
    return Audit(
        leaks=list(leaks.values()),
        unchecked=unchecked,
        dates=sorted({probe.day for probe in probes}),
        features=data.plan.feature_names,
        supplied=supplied,
        models=[config.name for config in configs],
    )
