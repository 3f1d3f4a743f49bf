"""What the luckiest of the trials would have shown, and whether the selected strategy clears that."""

import math
from dataclasses import dataclass, replace

import numpy as np

from ml4t_assets.arrays import Floats
from ml4t_assets.backtest.performance import ROUNDING, sharpe
from ml4t_assets.evaluation.deflation import (
    effective_trials,
    expected_max,
    expected_max_sharpe,
    probabilistic_sharpe,
    spread,
)
from ml4t_assets.evaluation.period import Period


@dataclass(frozen=True)
class Deflated:
    """An annual ratio, the `hurdle` that luck sets it, and the `probability` that it truly clears that."""

    ratio: float
    hurdle: float
    probability: float


@dataclass(frozen=True)
class Luck:
    """The selected strategy's ratios, deflated.

    Attributes:
        sharpe: Bailey and López de Prado's deflated Sharpe ratio, for every trial.
        effective: the same, for the `effective_trials` independent ones that they amount to.
        edge, active: of the return with the benchmark hedged out, and less the benchmark's. They count ideas too.
    """

    sharpe: Deflated
    effective: Deflated
    effective_trials: float
    edge: Deflated
    active: Deflated


def deflate(period: Period, candidates: Floats, trial_sharpes: Floats, ideas: int = 0) -> Luck:
    """Deflate the strategy of `period` for everything that was tried.

    Args:
        candidates: (candidates, days) net returns of those that it was selected from.
        trial_sharpes: the annual Sharpe ratio of every trial. One that is no longer a candidate counts as
            independent.
        ideas: how many formulas were looked at on the same dates.
    """
    scale = math.sqrt(period.bars_per_year)
    sharpes, rivals = trial_sharpes / scale, [replace(period, returns=returns) for returns in candidates]
    effective = effective_trials(candidates) + max(len(sharpes) - len(candidates), 0)

    def against(returns: Floats, hurdle: float) -> Deflated:
        probability = probabilistic_sharpe(returns, hurdle)
        return Deflated(sharpe(returns, period.bars_per_year), scale * hurdle, probability)

    def hedged(own: Floats, others: list[Floats]) -> Deflated:
        if len(own) < 2 or (risk := float(own.std())) <= ROUNDING:
            return Deflated(math.nan, math.nan, math.nan)
        # Hedging takes out risk, and so spreads the ratios wider. Of earlier trials only the Sharpe is known.
        earlier = spread(sharpes) * max(float(period.returns.std()) / risk, 1.0)
        widest = max(earlier, spread(np.array([sharpe(other, 1) for other in others])))
        return against(own, hurdle_of(widest, len(own), len(sharpes), ideas))

    return Luck(
        sharpe=against(period.over_cash, expected_max_sharpe(sharpes, len(sharpes))),
        effective=against(period.over_cash, expected_max_sharpe(sharpes, effective)),
        effective_trials=effective,
        edge=hedged(period.edge, [rival.edge for rival in rivals]),
        active=hedged(period.active, [rival.active for rival in rivals]),
    )


def hurdle_of(trial_spread: float, bars: int, trials: int, ideas: int) -> float:
    """The ratio, a bar, that the luckiest of the trials and ideas would show.

    Luck spreads ratios by one standard error at most: more than that is skill or costs, and would make a real
    signal its own hurdle. Ideas are taken to be spread by all of it, since only their winners become trials.
    """
    error, ideas = 1 / math.sqrt(bars), 2 * ideas  # An idea can be traded with either sign.
    return max(min(trial_spread, error) * expected_max(trials + ideas), error * expected_max(ideas))
