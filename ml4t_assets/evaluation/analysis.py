"""What the analysis of one label's models finds, as typed data."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date

from ml4t_assets.evaluation.paired import Comparison
from ml4t_assets.evaluation.summary import IcSummary


@dataclass(frozen=True)
class Group:
    """Prediction sets that owe the same rows. `covers` says which, in words."""

    digest: str
    covers: Sequence[str]
    rows: int
    entities: int
    start: date
    end: date


@dataclass(frozen=True)
class SetFigures:
    """One prediction set. `group` counts from 1, and `checkpoint` is 0 for a model that has none.

    It is `ranked` if it has an IC on the same dates as the rest of its group. A mean over other dates cannot
    be set beside theirs.
    """

    title: str
    config: str
    family: str
    checkpoint: int
    group: int
    ranked: bool
    prediction_hash: str
    ic: IcSummary
    r2_zero: float = math.nan
    r2_mean: float = math.nan
    auc: float = math.nan
    log_loss: float = math.nan


@dataclass(frozen=True)
class Pair:
    """Two sets, by title. In an ablation, `restriction` says which features the first is limited to."""

    a: str
    b: str
    same_rows: bool
    comparison: Comparison
    restriction: str = ""


@dataclass(frozen=True)
class Importance:
    """`values` are (features, folds), for the weightiest of a model's `total` features."""

    measure: str
    stability: float
    folds: Sequence[int]
    features: Sequence[str]
    total: int
    values: Sequence[Sequence[float]]


@dataclass(frozen=True)
class LabelAnalysis:
    """One label's populations.

    Attributes:
        leaders: the titles of configurations at their highest IC, group by group, the highest first.
        importance, choices, unconverged: by configuration. `choices` are the settings that each fold picked.
    """

    groups: Sequence[Group]
    sets: Sequence[SetFigures]
    leaders: Sequence[str]
    pairs: Sequence[Pair]
    ablations: Sequence[Pair]
    importance: Mapping[str, Importance]
    choices: Mapping[str, Mapping[int, Mapping[str, float | str]]]
    unconverged: Mapping[str, Sequence[int]]
