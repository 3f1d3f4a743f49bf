"""What a report shows, as typed data. Whatever depends on the instrument is already in words.

An undefined number is NaN. Ratios and rates are annual, and returns are fractions.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Literal

import polars as pl

from ml4t_assets.arrays import Dates, Floats
from ml4t_assets.causal.effect import CausalEffect
from ml4t_assets.evaluation.analysis import LabelAnalysis
from ml4t_assets.evaluation.bootstrap import Interval
from ml4t_assets.evaluation.judged import Judged
from ml4t_assets.evaluation.period import PeriodFigures
from ml4t_assets.evaluation.screen import FeatureIc
from ml4t_assets.evaluation.summary import IcSummary
from ml4t_assets.evaluation.verdict import Evidence, Verdict
from ml4t_assets.panel.rows import Span


@dataclass(frozen=True)
class Risk:
    """A risk model's view of a book: against the benchmark if `active`, and otherwise on its own.

    Attributes:
        forecast: the volatility that the model expected on each of `days`.
        sources: each source's share of the forecast variance, and the return that it brought.
        exposures: each factor's, on each of `days`.
    """

    active: bool
    days: Dates
    forecast: Floats
    target: float | None
    sources: Mapping[str, tuple[float, float]]
    exposures: Mapping[str, Floats]


@dataclass(frozen=True)
class Record:
    """A strategy over one period.

    Attributes:
        net, gross, benchmark: returns on each of `days`. `gross` is before costs.
        positions: timestamp, symbol and weight, at every close. Empty if the instrument has no such weights.
        trades: timestamp, symbol, value, price and cost.
        obstacles: what kept it from trading as its rule wanted, in sentences.
        warnings: limits that could not hold and unexplained jumps that it held, in sentences.
    """

    name: str
    figures: PeriodFigures
    days: Dates
    net: Floats
    gross: Floats
    benchmark: Floats
    turnover: float
    solvent: bool
    positions: pl.DataFrame
    trades: pl.DataFrame
    obstacles: Sequence[str] = ()
    warnings: Sequence[str] = ()
    risk: Risk | None = None


@dataclass(frozen=True)
class Overlap:
    """On how many weeks a label ends each number of bars past the next decision."""

    sample: str
    label: str
    weeks: Mapping[int, int]


@dataclass(frozen=True)
class MarketData:
    """The data before the holdout.

    Attributes:
        description: what is traded, and from which file.
        schedule: when forecasts are made and orders fill.
        warnings: findings that bias every result. `findings` has them too.
    """

    description: str
    start: date
    end: date
    holdout: tuple[date, date] | None
    symbols: int
    rows: int
    fields: Sequence[str]
    schedule: str
    warnings: Sequence[str]
    findings: Sequence[str]
    folds: Sequence[Span]
    overlaps: Sequence[Overlap]


@dataclass(frozen=True)
class FeatureScreen:
    """Every feature against one label, and the share of rows on which each is missing."""

    label: str
    features: Sequence[FeatureIc]
    missing: Mapping[str, float]


@dataclass(frozen=True)
class Trial:
    """A backtest on validation. `score` is what it competed on, over the dates that all candidates share."""

    backtest_hash: str
    label: str
    model: str
    stage: str
    strategy: str
    solvent: bool
    score: float
    sharpe: float
    gross_sharpe: float
    information_ratio: float
    cagr: float
    max_drawdown: float
    turnover: float
    n_days: int


@dataclass(frozen=True)
class CostPoint:
    """The strategy at one `level` of cost or capital. `active_return` is over what it is measured against."""

    level: float
    words: str
    solvent: bool
    active_return: float
    information_ratio: float
    sharpe: float
    cagr: float
    max_drawdown: float


@dataclass(frozen=True)
class CostCurve:
    """`break_even` is the level at which the active return reaches zero, if that lies among the points."""

    title: str
    unit: str
    points: Sequence[CostPoint]
    break_even: float | None
    break_even_words: str


@dataclass(frozen=True)
class CostData:
    """The selected strategy at other levels of cost and of capital.

    Attributes:
        against: "the benchmark" or "cash". With `rival_pays`, that pays each level of cost too.
        capacity_note: how capacity was tested, or why it was not.
    """

    against: str
    rival_pays: bool
    curves: Sequence[CostCurve]
    capacity: CostCurve | None
    capacity_note: str


@dataclass(frozen=True)
class Refit:
    """A model that was trained for the holdout, on labels from `start` to `end`, and used from `used_from`."""

    model: str
    start: date | None
    end: date | None
    used_from: date
    hash: str


@dataclass(frozen=True)
class Holdout:
    """`over_validation` is its Sharpe ratio less validation's."""

    record: Record
    forecasts: IcSummary
    over_validation: Interval
    refits: Sequence[Refit]


@dataclass(frozen=True)
class Selected:
    """The selected strategy. A text for `holdout` says why it has no record there.

    Attributes:
        measure, rebalance, benchmark, costs_assumed: in words. The candidates competed on `measure`.
        labels: those whose forecasts it trades. The optimiser blends several.
        configs: the configurations behind its forecasts: its own, or an ensemble's members.
        risk_checks: for each kind of test portfolio, its realised risk over what the risk model forecast.
    """

    trial: Trial
    candidates: int
    measure: str
    labels: Sequence[str]
    configs: Sequence[str]
    rebalance: str
    benchmark: str
    costs_assumed: str
    forecasts: IcSummary
    judged: Judged
    validation: Record
    costs: CostData | None
    holdout: Holdout | str
    risk_checks: Mapping[str, float]

    @property
    def records(self) -> list[Record]:
        return [self.validation] if isinstance(self.holdout, str) else [self.validation, self.holdout.record]


@dataclass(frozen=True)
class CausalData:
    """A text for `effect` says why there is no estimate."""

    treatment: str
    outcome: str
    confounders: Sequence[str]
    treatment_sd: float
    effect: CausalEffect | str


@dataclass(frozen=True)
class ReportData:
    """A study's report. A preview has no verdict, and a `validation` report has seen nothing of the holdout."""

    name: str
    scope: Literal["whole", "validation", "preview"]
    constructed: bool
    caveats: Sequence[str]
    market: MarketData
    screen: FeatureScreen
    models: Mapping[str, LabelAnalysis]
    trials: Sequence[Trial]
    evidence: Evidence
    verdict: Verdict | None
    selected: Selected | None
    causal: CausalData | None
    hashes: Mapping[str, str]
    environment: str


@dataclass(frozen=True)
class ScoresData:
    """The report of outside scores. `record` is None if they never traded.

    Attributes:
        facts: what the data, the schedule, the benchmark and the costs are, by name.
        ic_days, daily_ic: the dates with scores, and the IC of each.
    """

    facts: Mapping[str, str]
    strategy: str
    break_even_bps: float
    ic: Interval
    ic_days: Dates
    daily_ic: Floats
    findings: Sequence[str]
    record: Record | None
