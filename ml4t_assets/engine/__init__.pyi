from .artifact import Artifact, NotMadeError, Skipped
from .asset import Asset, Check
from .context import RunContext, once_per_run
from .events import events_of
from .trials import TrialRecord

__all__ = [
    "Artifact",
    "Asset",
    "Check",
    "NotMadeError",
    "RunContext",
    "Skipped",
    "TrialRecord",
    "events_of",
    "once_per_run",
]
