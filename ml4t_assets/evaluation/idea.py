"""What is known of one idea after it has been judged on the validation dates."""

from dataclasses import dataclass
from datetime import date
from typing import Literal

from ml4t_assets.evaluation.signal import Addition, MeanIc

Outcome = Literal["predicts", "reversed", "one_of_many", "luck"]
LEVEL = 0.05


@dataclass(frozen=True)
class Idea:
    """A formula against a study's primary label. An undefined number is NaN.

    Attributes:
        ic_daily_mean: the mean over dates of the rank correlation of the formula with the label.
        ic_low, ic_high, ic_p: its 95% interval and two-sided p-value, as if no other idea had been tried.
        coverage: the share of the eligible rows on which the formula has a value.
        ic_by_horizon: against forward returns of other lengths, each named by its bars.
        ic_by_group: among the names of each group of the column `group`.
        quantile_returns: each quantile's mean label less its date's mean, the lowest quantile first.
        top_turnover: the share of the top quantile's names that are new after one horizon.
        strategy: what is traded for the figures from `sharpe` to `turnover`, at the study's costs.
        turnover: traded value over NAV, a year.
        closest_features: the study's features that are most like it, with their mean rank correlations.
        added: what it adds to the study's current model, or None if none has been fitted on these rows.
        ideas: how many different ideas have been tried on this data, itself included.
        outcome: whether the IC stands out from the luck of that many ideas, and with which sign.
        verdict: the same, in a sentence or two.
    """

    formula: str
    label: str
    start: date
    end: date
    ic_daily_mean: float
    ic_low: float
    ic_high: float
    ic_p: float
    ic_n_days: int
    coverage: float
    ic_by_year: list[MeanIc]
    ic_by_horizon: list[MeanIc]
    group: str | None
    ic_by_group: list[MeanIc]
    quantile_returns: list[float]
    top_turnover: float
    strategy: str
    sharpe: float
    gross_sharpe: float
    cagr: float
    max_drawdown: float
    turnover: float
    closest_features: dict[str, float]
    added: Addition | None
    ideas: int
    outcome: Outcome
    verdict: str


def judge(ic: float, p: float, ideas: int) -> tuple[Outcome, str]:
    """An IC counts if its p-value is at most 5% after Bonferroni's allowance for every idea tried.

    >>> judge(0.02, 0.01, ideas=1)[0], judge(0.02, 0.01, ideas=20)[0], judge(-0.02, 0.001, ideas=20)[0]
    ('predicts', 'one_of_many', 'reversed')
    """
    if p * ideas <= LEVEL:
        luck = f"the luckiest of {ideas:,} ideas" if ideas > 1 else "luck"
        if ic > 0:
            return "predicts", f"It ranks the returns that follow, by more than {luck} would."
        return "reversed", f"Its negative ranks the returns that follow, by more than {luck} would."
    if p <= LEVEL:
        return "one_of_many", f"Alone its IC would count, but the luckiest of {ideas:,} ideas could match it."
    return "luck", "Its IC cannot be told from luck."
