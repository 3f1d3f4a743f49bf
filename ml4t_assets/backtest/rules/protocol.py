"""What a portfolio rule is given, and what it returns.

A rule is built once from a `RuleContext` and called once a decision, in date order. Its answer depends on the
context and the decision alone, never on earlier calls: `score` calls it once, with the user's own holdings.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from ml4t_assets.arrays import Bools, Floats, Ints
from ml4t_assets.market.bars import Market

if TYPE_CHECKING:
    from ml4t_assets.backtest.settings import Costs, Execution
    from ml4t_assets.market.benchmark import Benchmark
    from ml4t_assets.market.groups import Groups
    from ml4t_assets.risk.model import RiskModel


class LabelForecasts(NamedTuple):
    """One model's out-of-sample scores of one label: a row for each bar and symbol, sorted by both.

    The rows cover every scored bar, not only those that decide. In the holdout and in `score` they begin with
    the validation record. They reach past the decision too: a rule may read them only up to its bar.

    Attributes:
        horizon: the label's length, in bars.
        score: NaN where unscored.
    """

    horizon: int
    bar: Ints
    symbol: Ints
    score: Floats


@dataclass(frozen=True)
class RuleInputs:
    """What some rules need besides prices and scores. Bars and symbols are positions in the market.

    Attributes:
        benchmark: None is equal weights over each decision's eligible names.
        risk: the factor risk model.
        forecasts: of each label that the rule may blend, the traded label first.
        plugin: the user's function, for a strategy that names one.
    """

    groups: "Groups | None" = None
    benchmark: "Benchmark | None" = None
    risk: "RiskModel | None" = None
    forecasts: Sequence[LabelForecasts] = ()
    plugin: Callable[..., Any] | None = None


@dataclass(frozen=True)
class RuleContext:
    """What stays the same from one decision to the next. It holds later bars too, which a rule must not read.

    Attributes:
        holding_bars: the usual number of bars between decisions.
    """

    market: Market
    execution: "Execution"
    costs: "Costs"
    bars_per_year: int
    holding_bars: int
    inputs: RuleInputs


class Decision(NamedTuple):
    """What is known at one close.

    Attributes:
        symbol, score: the eligible names in rising order, and their scores, NaN where unscored.
        held: every symbol's drifted share of NAV, as if the decisions still on their way had filled.
        tradable: for every symbol, whether it traded at this close. An order for another waits for it.
        nav: the account's value, in currency.
        explain: whether `Target.reasons` is wanted. Backtests do not read it.
    """

    bar: int
    symbol: Ints
    score: Floats
    held: Floats
    tradable: Bools
    nav: float
    explain: bool = False


class Target(NamedTuple):
    """A rule's answer.

    Attributes:
        weight: every symbol's share of NAV. A name whose weight equals its holding gets no order.
        reasons: the symbols whose weight each phrase explains, such as "at max_weight (3%)".
        binding: the limits on the whole book that bind, such as "max_gross".
        conflicts: the limits that could not hold, by their keys. Backtests count the decisions of each.
    """

    weight: Floats
    reasons: Mapping[str, Ints] = {}
    binding: tuple[str, ...] = ()
    conflicts: tuple[str, ...] = ()


class Rule(Protocol):
    """Turns scores and holdings into target weights."""

    def __call__(self, decision: Decision) -> Target: ...
