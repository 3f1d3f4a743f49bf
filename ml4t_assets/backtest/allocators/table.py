"""The allocators by name, and how their sizes become weights."""

from collections.abc import Callable

import numpy as np

from ml4t_assets.arrays import Floats
from ml4t_assets.backtest.allocators.conformal import conformal_weighted
from ml4t_assets.backtest.allocators.hrp import hierarchical_risk_parity
from ml4t_assets.backtest.allocators.inverse_vol import inverse_vol
from ml4t_assets.backtest.allocators.mean_variance import mean_variance
from ml4t_assets.backtest.allocators.picks import Outcomes, Picks
from ml4t_assets.backtest.allocators.risk_parity import risk_parity
from ml4t_assets.backtest.allocators.score_weighted import score_weighted
from ml4t_assets.backtest.decisions import Decisions
from ml4t_assets.backtest.portfolios import Targets
from ml4t_assets.backtest.strategy import Strategy

ALLOCATORS: dict[str, Callable[[Picks], Floats]] = {
    "score_weighted": score_weighted,
    "inverse_vol": inverse_vol,
    "risk_parity": risk_parity,
    "mvo_ledoit_wolf": mean_variance,
    "hrp": hierarchical_risk_parity,
    "conformal_weighted": conformal_weighted,
}


def allocate(
    targets: Targets,
    strategy: Strategy,
    scores: Floats,
    close: Floats,
    decisions: Decisions,
    outcomes: Outcomes | None,
) -> Targets:
    """Share out each side's weight by the allocator's sizes. A name tied at the cut keeps its part share."""
    if strategy.allocator == "equal" or not len(targets.row):
        return targets
    decision = np.repeat(np.arange(len(decisions.bars)), np.diff(targets.edges))
    group = 2 * decision + (targets.weight < 0)
    order = np.argsort(group, kind="stable")
    group, row, equal = group[order], targets.row[order], targets.weight[order]
    picks = Picks(
        edges=np.concatenate(([0], np.flatnonzero(np.diff(group)) + 1, [len(group)])),
        decision=decision,
        side=np.sign(equal),
        row=row,
        bar=decisions.bars[decision],
        symbol=decisions.symbol[row],
        scores=scores,
        close=close,
        window=strategy.allocator_window,
        decisions=decisions,
        outcomes=outcomes,
    )
    sizes = ALLOCATORS[strategy.allocator](picks)
    sized = np.isfinite(sizes)
    tilted = np.where(sized, sizes, 0.0) * equal
    budget, total = np.bincount(group, equal * sized)[group], np.bincount(group, tilted)[group]
    weight = np.empty(len(order))
    weight[order] = np.divide(tilted * budget, total, out=equal, where=sized & (total != 0))
    held = np.flatnonzero(weight)
    return targets._replace(
        edges=held.searchsorted(targets.edges), row=targets.row[held], weight=weight[held]
    )
