"""Training labels with their groups' means and their relation to beta or a style removed."""

from collections.abc import Sequence
from threading import Lock
from typing import Any

from ml4t_assets.arrays import Floats, Ints
from ml4t_assets.engine.code_version import code_version
from ml4t_assets.risk.exposures import STYLES
from ml4t_assets.risk.neutral import neutralise
from ml4t_assets.stages.data.panels import Panel
from ml4t_assets.stages.strategy.risk_model import FittedRisk, risk_of

# Folds are prepared side by side, and the first to need the risk model fits it for all.
_LOADING = Lock()


def neutral_code() -> str:
    return code_version(__name__, FittedRisk.__module__)


def neutral_identity(panel: Panel, names: Sequence[str]) -> Any:
    """Whatever decides these exposures, beside the panel."""
    return [panel.snapshot.hashes.get("groups"), _risk(panel, names)]


def neutral_target(target: Floats, panel: Panel, at: Ints, names: Sequence[str]) -> Floats:
    """The target of the rows `at`, made neutral among those rows alone: the others' labels have not settled."""
    with _LOADING:
        risk = _risk(panel, names)
        groups, model = panel.snapshot.dataset.groups, risk.model if risk else None
    return neutralise(target, panel.grid.bars(at), panel.grid.symbol[at], names, groups, model)


def _risk(panel: Panel, names: Sequence[str]) -> FittedRisk | None:
    snapshot = panel.snapshot
    return risk_of(panel.context, snapshot, snapshot.since) if set(names) & set(STYLES) else None
