"""What the assessment of a selected strategy finds on validation, as typed data."""

from collections.abc import Sequence
from dataclasses import dataclass

from ml4t_assets.evaluation.attribution import Attribution
from ml4t_assets.evaluation.luck import Luck
from ml4t_assets.evaluation.period import PeriodFigures


@dataclass(frozen=True)
class FactorFit:
    """The attribution, with the `units` and the largest `volatility` that the factor file was read to have."""

    attribution: Attribution
    units: str
    volatility: float


@dataclass(frozen=True)
class Judged:
    """A text for `factors` says why there is no fit, and is empty if the study has no factor file."""

    validation: PeriodFigures
    luck: Luck
    pbo: float
    fold_sharpes: Sequence[float]
    benchmark_fold_sharpes: Sequence[float]
    factors: FactorFit | str
