"""Training labels with their groups' means and their relation to beta or a style removed."""

from collections.abc import Sequence
from functools import lru_cache
from threading import Lock
from typing import Any

from ml4t_assets.arrays import Floats, Ints
from ml4t_assets.engine.code_version import code_version
from ml4t_assets.market.groups import Groups
from ml4t_assets.risk.exposures import STYLES
from ml4t_assets.risk.model import RiskModel
from ml4t_assets.risk.neutral import neutralise
from ml4t_assets.stages.data.features import Features
from ml4t_assets.stages.data.panels import Panel
from ml4t_assets.stages.strategy.risk_model import FittedRisk

# Folds are prepared side by side, and the first to need the exposures loads them for all.
_LOADING = Lock()


def neutral_code() -> str:
    return code_version(__name__, FittedRisk.__module__)


def neutral_identity(panel: Panel, names: Sequence[str]) -> Any:
    """Whatever decides these exposures, beside the panel."""
    return [panel.snapshot.hashes.get("groups"), _has_style(names) and _risk(panel.features)]


def neutral_target(target: Floats, panel: Panel, at: Ints, names: Sequence[str]) -> Floats:
    """The target of the rows `at`, made neutral among those rows alone: the others' labels have not settled."""
    with _LOADING:
        groups, risk = _exposures(panel.features, _has_style(names))
    return neutralise(target, panel.grid.bars(at), panel.grid.symbol[at], names, groups, risk)


def _has_style(names: Sequence[str]) -> bool:
    return not set(names).isdisjoint(STYLES)


def _risk(features: Features) -> FittedRisk:
    return FittedRisk(features.context, features.snapshot, features.snapshot.since)


@lru_cache(maxsize=2)
def _exposures(features: Features, with_risk: bool) -> tuple[Groups | None, RiskModel | None]:
    found = features.snapshot.dataset.groups, _risk(features).model if with_risk else None
    features.snapshot.release()  # Each of a holdout's many refits has a market of its own.
    return found
