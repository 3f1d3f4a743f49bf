"""A paired comparison of two stored prediction sets."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ml4t_assets.errors import InputError
from ml4t_assets.evaluation.paired import Comparison
from ml4t_assets.stages.forecast.comparison import Comparer
from ml4t_assets.stages.forecast.prediction_sets import PredictionSet
from ml4t_assets.study.workspace_path import workspace_path
from ml4t_resources.store import Ref
from ml4t_resources.workspace import Workspace

_LISTING = 'ml4t sql "SELECT prediction_hash, label, config, checkpoint FROM prediction_sets WHERE current"'


@dataclass(frozen=True)
class Compared(Comparison):
    """`a` and `b` are whole hashes. Unless they have the `same_rows`, only the rows that they share count."""

    a: str
    b: str
    name_a: str
    name_b: str
    label: str
    same_rows: bool


def compare(a: str, b: str, *, workspace: str | Path | None = None) -> Compared:
    """Whether set `a` ranks better than set `b`. Each is a prediction hash, or enough of its start."""
    opened = Workspace(workspace_path(workspace))
    if not opened.exists():
        raise InputError(f"Nothing has been run in {opened.root}. Run a study, or give its --workspace.")
    known = {
        entry["ref"][1]: entry["columns"]
        for entry in opened.journal.entries("publish")
        if entry["ref"][0] == PredictionSet.kind
    }
    a, b = _resolve(a, known), _resolve(b, known)
    if known[a]["label"] != known[b]["label"]:
        raise InputError(
            f"{a} forecasts {known[a]['label']} and {b} forecasts {known[b]['label']}, so their ICs measure "
            "different things. Compare two sets of one label."
        )
    comparer = Comparer(opened.store)
    if not comparer.overlap(a, b):
        raise InputError(f"{a} and {b} share no labelled row. Compare sets of the same split and dates.")
    return Compared(
        **vars(comparer.compare(a, b)),
        a=a,
        b=b,
        name_a=_name(opened, a, known[a]),
        name_b=_name(opened, b, known[b]),
        label=known[a]["label"],
        same_rows=comparer.same_rows(a, b),
    )


def _resolve(start: str, known: dict[str, Any]) -> str:
    matches = sorted(each for each in known if start and each.startswith(start.lower()))
    if not matches:
        raise InputError(
            f"No prediction set has a hash that starts with {start[:40]!r}. List them with: {_LISTING}"
        )
    if len(matches) > 1:
        raise InputError(
            f"{len(matches)} prediction sets start with '{start}', such as {', '.join(matches[:3])}. "
            "Give more of the hash."
        )
    return matches[0]


def _name(workspace: Workspace, prediction_hash: str, columns: dict[str, Any]) -> str:
    facts = workspace.store.manifest(Ref(PredictionSet.kind, prediction_hash)).facts
    checkpoint = facts["rows"]["prediction_sets"][0]["checkpoint"]
    return f"{columns['config']} at {checkpoint}" if checkpoint else str(columns["config"])
