"""The part of the audit that every run makes: the user's own features and scores."""

from ml4t_assets.audit.plausibility import implausible
from ml4t_assets.audit.plugins import leaking_plugins
from ml4t_assets.errors import InputError
from ml4t_assets.stages.data.snapshot import Snapshot


def refuse_look_ahead(snapshot: Snapshot) -> None:
    """Raise if the past of a plugin's feature changes with later days, or a supplied column forecasts too well."""
    if snapshot.study.expressions and (faults := leaking_plugins(snapshot.dataset.feature_set)):
        fix = "Use only earlier rows: no negative shift, centred window, backward fill or whole-history statistic."
    elif faults := implausible(snapshot)[1]:
        fix = f"Remove it, or give its file a `lag`. If it really was known then, set `trusted: [{faults[0].name}]`."
    else:
        return
    lines = [
        f"The {'feature' if fault.kind == 'feature' else 'score'} '{fault.name}' looks ahead. {fault.reason}"
        for fault in faults
    ]
    raise InputError("\n".join([*lines, fix]))
