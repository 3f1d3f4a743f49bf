"""The part of the audit that is quick enough for every run: the user's expressions, on a few names."""

from dataclasses import replace

from ml4t_assets.audit.futures import few_names, probes_of
from ml4t_assets.audit.recomputing import changed_pasts
from ml4t_assets.errors import InputError
from ml4t_assets.stages.data.snapshot import Snapshot

NAMES = 30


def refuse_leaking_plugins(snapshot: Snapshot) -> None:
    """Raise if the past of a plugin's feature changes with later days."""
    if not snapshot.study.expressions:
        return
    few = few_names(snapshot, NAMES)
    few = replace(few, study=replace(few.study, feature_files=()), choices=replace(few.choices, families=()))
    if faults := changed_pasts(few, probes_of(few.dataset)):
        lines = [f"The feature '{fault.name}' looks ahead. {fault.reason}" for fault in faults]
        fix = "Use only earlier rows: no negative shift, centred window, backward fill or whole-history statistic."
        raise InputError("\n".join([*lines, fix]))
