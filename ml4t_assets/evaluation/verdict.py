"""Whether a selected strategy can be told from luck, decided from numbers alone.

The test is on the strategy's edge, its return once the benchmark is hedged out: a long-only book in a
rising market has a fine Sharpe ratio and no skill.
"""

import math
from dataclasses import dataclass
from typing import Literal

HOLDOUT_LEVEL = 0.025
DEFLATED_LEVEL = 0.95

Outcome = Literal["skill", "contradicted", "benchmark", "luck", "loss", "nothing"]
_HEADLINES: dict[Outcome, str] = {
    "skill": "The evidence points to skill.",
    "contradicted": "The holdout does not bear out validation.",
    "benchmark": "This cannot be told from holding the benchmark.",
    "luck": "This cannot be told from luck.",
}


@dataclass(frozen=True)
class Evidence:
    """Ratios are annual and returns are totals, all net of costs. What does not exist, or is undefined, is NaN.

    Attributes:
        ideas: how many formulas were looked at on validation.
        any_profit: whether any candidate made money on validation.
        by_information_ratio: whether that, and not the Sharpe ratio, selected the strategy.
        deflated, edge_deflated, active_deflated: the deflated Sharpe ratio on validation of the return, of
            the edge, and of the return less the benchmark's.
        edge_low, holdout_edge_low: the lower end of the 95% bootstrap interval of the edge's Sharpe ratio.
        holdout_p: 1 − PSR of the edge on the holdout.
        holdout_idle: whether it stayed in cash for the whole holdout, and so has no Sharpe ratio there.
        attempts: how many different strategies have been tried on the holdout.
    """

    trials: int
    ideas: int = 0
    any_profit: bool = False
    by_information_ratio: bool = False
    sharpe: float = math.nan
    information_ratio: float = math.nan
    total_return: float = math.nan
    deflated: float = math.nan
    edge_deflated: float = math.nan
    active_deflated: float = math.nan
    edge_low: float = math.nan
    holdout_sharpe: float = math.nan
    holdout_information_ratio: float = math.nan
    holdout_return: float = math.nan
    holdout_edge: float = math.nan
    holdout_edge_low: float = math.nan
    holdout_p: float = math.nan
    holdout_ruined: bool = False
    holdout_idle: bool = False
    attempts: int = 0

    @property
    def adjusted_p(self) -> float:
        """`holdout_p`, with Bonferroni's allowance for every attempt."""
        return min(self.holdout_p * max(self.attempts, 1), 1.0)

    @property
    def confidence(self) -> float:
        """The probability that validation beats luck: in its edge, and in the ratio it was selected on."""
        if self.by_information_ratio and not self.active_deflated >= self.edge_deflated:
            return self.active_deflated
        return self.edge_deflated

    @property
    def tried(self) -> str:
        """Everything that counts against it, in words."""
        counts = {"trial": self.trials, "idea": self.ideas}
        return " and ".join(
            f"{total:,} {noun}{'s' * (total != 1)}" for noun, total in counts.items() if total
        )

    @property
    def trails_on_holdout(self) -> bool:
        return self.by_information_ratio and self.holdout_information_ratio <= 0


@dataclass(frozen=True)
class Verdict:
    outcome: Outcome
    headline: str
    reason: str

    def __str__(self) -> str:
        return f"{self.headline} {self.reason}"


def judge(found: Evidence) -> Verdict:
    """Skill needs a gain on validation in what was selected on, and an edge that passes one of two tests.

    Either the holdout shows it, or it survives deflation on validation and the holdout has the same sign.
    PSR takes bars to be independent, so one lucky month can satisfy it. Each test therefore also needs the
    block bootstrap's interval to lie above zero. Whatever the outcome, a loss is in the headline.

    Example:
        >>> judge(Evidence(trials=40, sharpe=0.3, total_return=0.2, holdout_return=-0.27)).headline
        'This cannot be told from luck. It lost 27% on the holdout.'
    """
    if math.isnan(found.sharpe):
        reason = "Every backtest went insolvent or held nothing, or they share too few dates."
        return Verdict("nothing", "Nothing could be selected.", reason)
    outcome, reason = _tested(found)
    # A book that is run against a benchmark may lose with it, and still show skill.
    excused = found.by_information_ratio and found.information_ratio > 0 and outcome == "skill"
    if found.total_return < 0 and not excused:
        headline = "The selected strategy lost money." if found.any_profit else "No strategy made money."
        return Verdict("loss", headline, f"After costs {_losses(found).lower()} {_ratio(found)}")
    if found.by_information_ratio and not found.information_ratio > 0:
        return Verdict(
            "benchmark", f"No strategy beat the benchmark. {_losses(found)}".rstrip(), _ratio(found)
        )
    if found.sharpe <= 0 and not excused:
        headline = f"The selected strategy earned no more than cash. {_losses(found)}"
        return Verdict("loss", headline.rstrip(), _ratio(found))
    return Verdict(outcome, f"{_HEADLINES[outcome]} {_losses(found)}".rstrip(), reason)


def _losses(found: Evidence) -> str:
    periods = {"validation": found.total_return, "the holdout": found.holdout_return}
    lost = [f"{_share(-total)} on {name}" for name, total in periods.items() if total < 0]
    return f"It lost {' and '.join(lost)}." if lost else ""


def _ratio(found: Evidence) -> str:
    if found.by_information_ratio:
        return f"The highest information ratio on validation is {found.information_ratio:.2f}."
    # It need not be the highest: long-only rivals may have competed on their information ratios.
    return f"Its Sharpe ratio on validation is {found.sharpe:.2f}."


def _share(value: float) -> str:
    return "under 0.1%" if value < 0.001 else f"{value:.1%}" if value < 0.1 else f"{value:.0%}"


def _tested(found: Evidence) -> tuple[Outcome, str]:
    if found.holdout_ruined:
        return "contradicted", "The strategy went insolvent on the holdout."
    holdout = _holdout_clause(found)
    if _holdout_passes(found):
        return "skill", f"{holdout[0].upper()}{holdout[1:]}."
    luck = f"the luckiest of {found.tried}" if found.trials + found.ideas > 1 else "luck"
    if found.confidence >= DEFLATED_LEVEL and found.edge_low > 0:
        opening = f"On validation its edge over the benchmark is more than {luck} would show"
        if math.isnan(found.holdout_sharpe):
            return "contradicted" if found.holdout_idle else "skill", f"{opening}, but {holdout}."
        if found.holdout_edge > 0 and not found.trails_on_holdout:
            return "skill", f"{opening}. The holdout has an edge too, though too small to prove it alone."
        return "contradicted", f"{opening}, but {holdout}."
    if found.confidence >= DEFLATED_LEVEL:
        doubt = "no 95% interval" if math.isnan(found.edge_low) else "a 95% interval that includes zero"
        return (
            "luck",
            f"On validation its edge is more than {luck} would show but has {doubt}, and {holdout}.",
        )
    # The Sharpe ratio is not deflated for ideas, so it may pass where the benchmark has nothing to do with it.
    if found.deflated >= DEFLATED_LEVEL and not found.ideas:
        return "benchmark", f"Its edge over the benchmark is no more than {luck} could show, and {holdout}."
    return "luck", f"Its validation result is no more than {luck} could show, and {holdout}."


def _holdout_passes(found: Evidence) -> bool:
    return found.adjusted_p <= HOLDOUT_LEVEL and found.holdout_edge_low > 0 and not found.trails_on_holdout


def _holdout_clause(found: Evidence) -> str:
    if math.isnan(found.holdout_sharpe):
        return "it held nothing on the holdout" if found.holdout_idle else "no holdout has tested it"
    if found.holdout_return < 0 and not found.holdout_edge > 0:
        return "it showed no edge on the holdout"
    if found.trails_on_holdout:
        return "it trailed the benchmark on the holdout"
    if not found.holdout_edge > 0:
        return "its exposure to the benchmark explains all that it made on the holdout"
    if math.isnan(found.holdout_p) or math.isnan(found.holdout_edge_low):
        return "the holdout is too short to tell"
    if found.holdout_edge_low <= 0:
        return "the 95% interval of its edge on the holdout includes zero"
    tried = f", allowing for the {found.attempts} strategies tried on it" * (found.attempts > 1)
    often = _share(found.adjusted_p)
    return f"on the holdout, luck would match its edge over the benchmark {often} of the time{tried}"
