from .compare import ComparedBacktests, ComparedForecasts
from .evaluate import Evaluation
from .init import init_study
from .planning import PlanSummary
from .prices import read_prices
from .running import RunResult
from .score import Score
from .signal import SignalResult
from .study import Study
from .trading import DeployResult
from .workspace import collect_garbage, sql, verify

__all__ = [
    "ComparedBacktests",
    "ComparedForecasts",
    "DeployResult",
    "Evaluation",
    "PlanSummary",
    "RunResult",
    "Score",
    "SignalResult",
    "Study",
    "collect_garbage",
    "init_study",
    "read_prices",
    "sql",
    "verify",
]
