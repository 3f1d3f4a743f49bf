"""The top k with a band: a name is bought among the best k, and kept while it is among the best `hold_until`."""

from dataclasses import dataclass

import numpy as np

from ml4t_assets.arrays import Floats, Ints
from ml4t_assets.backtest.allocators.cap import capped
from ml4t_assets.backtest.allocators.table import allocate
from ml4t_assets.backtest.decisions import Decisions
from ml4t_assets.backtest.portfolios import build_targets
from ml4t_assets.backtest.rules.protocol import Decision, RuleContext, Target
from ml4t_assets.backtest.rules.reasons import ranked_reasons
from ml4t_assets.backtest.strategy import Strategy


@dataclass(frozen=True)
class BandRule:
    """It holds k names a side. Those that it keeps rank first, and the best of the others fill the places left."""

    strategy: Strategy
    context: RuleContext

    def __call__(self, decision: Decision) -> Target:
        strategy, weight = self.strategy, np.zeros(len(decision.held))
        assert strategy.top_k and strategy.hold_until
        scored = np.isfinite(decision.score)
        symbol, score = decision.symbol[scored], decision.score[scored]
        kept = np.zeros(len(symbol))
        if len(score) and score.min() < score.max():
            # A long is not kept so far down that it is among the shorts.
            reach = max(len(score) - strategy.top_k, len(score) // 2) if strategy.long_short else len(score)
            ordered, band = np.sort(score), min(strategy.hold_until, reach)
            kept += (decision.held[symbol] > 0) & (score >= ordered[-band])
            if strategy.long_short:
                kept -= (decision.held[symbol] < 0) & (score <= ordered[band - 1])
            alone = _alone(decision.bar, symbol)
            targets = build_targets(ordered.searchsorted(score) + len(score) * kept, alone, strategy)
            targets = allocate(targets, strategy, score, self.context.market.close, alone, None)
            weight[symbol[targets.row]] = capped(targets.weight, strategy.max_weight)
        if not decision.explain:
            return Target(weight)
        words = f"kept, since it is still among the best {strategy.hold_until}"
        return Target(
            weight, ranked_reasons(strategy, decision, weight, {words: _held(symbol, kept, weight)})
        )


def _alone(bar: int, symbol: Ints) -> Decisions:
    """A schedule of one decision."""
    bars, span = np.array([bar]), np.array([0, len(symbol)])
    return Decisions(bars, span[:1], span[1:], symbol, np.array([0, 1]), bars)


def _held(symbol: Ints, kept: Floats, weight: Floats) -> Ints:
    return symbol[kept * weight[symbol] > 0]
