"""One asset of a study."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from ml4t_assets.engine.artifact import Artifact
from ml4t_assets.run.resolved import ResolvedStudy

Phase = Literal["predictions", "backtests", "report"]
PHASES: tuple[Phase, ...] = ("predictions", "backtests", "report")


@dataclass(frozen=True)
class Check:
    """`offenders` takes the study's results and the asset's product, and lists what breaks the rule."""

    name: str
    description: str
    offenders: Callable[[ResolvedStudy, Any], Sequence[str]]


@dataclass(frozen=True, eq=False)
class Asset:
    """An asset, and how to find its product for a label. One that is not `by_label` is given "".

    Attributes:
        key: its path below the study's name.
        stage: its group in the UI.
        code: the version of the code that it runs.
        phase: the first `--until` that includes it.
        step: nodes of one step are materialized together, so that they can share their preparation.
        neural: it may train a network, and so needs the GPU resource.
    """

    key: str
    stage: str
    description: str
    code: str
    artifact: Callable[[ResolvedStudy, str], Artifact]
    deps: Sequence[str] = ()
    by_label: bool = False
    phase: Phase = "report"
    step: str = ""
    neural: bool = False
    checks: Sequence[Check] = ()

    def slot(self, label: str) -> str:
        """Its name in the journal."""
        return f"{self.key}:{label}" if self.by_label else self.key
