"""The top k, changed by a few names at a time, as Qlib's TopkDropoutStrategy does."""

from dataclasses import dataclass

import numpy as np

from ml4t_assets.arrays import Floats, Ints
from ml4t_assets.backtest.rules.protocol import Decision, Target
from ml4t_assets.backtest.rules.reasons import ranked_reasons
from ml4t_assets.backtest.strategy import Strategy


@dataclass(frozen=True)
class SwapRule:
    """The holdings are ranked with the best newcomers, and any holding among the last `swap` of them is sold.

    The best newcomers fill the places, and share the cash equally; in a long-short book each gets 1/k. The other
    holdings are left as they have drifted. A name that did not trade on the deciding bar keeps its place, and
    takes no part.
    """

    strategy: Strategy

    def __call__(self, decision: Decision) -> Target:
        strategy, weight = self.strategy, np.zeros(len(decision.held))
        assert strategy.top_k
        scored = np.isfinite(decision.score)
        score = np.full(len(weight), np.nan)
        score[decision.symbol[scored]] = decision.score[scored]
        k = min(strategy.top_k, max(scored.sum() // 2, 1)) if strategy.long_short else strategy.top_k
        limit = strategy.max_weight or np.inf
        for side in (1, -1) if strategy.long_short else (1,):
            kept, bought = self._names(side * score, side * decision.held, decision, k)
            sizes = np.minimum(side * decision.held[kept], limit)
            each = 1 / k if strategy.long_short else max(1 - sizes.sum(), 0) / max(len(bought), 1)
            weight[kept] += side * sizes
            weight[bought] += side * min(each, limit)
        if not decision.explain:
            return Target(weight)
        unchanged = (weight == decision.held) & (weight != 0)
        reasons = {
            "kept, since it did not trade": np.flatnonzero(unchanged & ~decision.tradable),
            f"kept as it is, since at most {strategy.swap} names are swapped": np.flatnonzero(unchanged),
        }
        return Target(weight, ranked_reasons(strategy, decision, weight, reasons))

    def _names(self, score: Floats, held: Floats, decision: Decision, k: int) -> tuple[Ints, Ints]:
        """The names that one side keeps, and those that it adds. Of equal scores, a holding ranks first."""
        assert self.strategy.swap
        owned, scored = np.flatnonzero(held > 0), np.isfinite(score)
        others = np.flatnonzero(scored & decision.tradable & (held <= 0))
        if not scored.any() or score[scored].min() == score[scored].max():
            return owned, others[:0]
        vacant = k - len(owned)
        newcomers = others[np.argsort(-score[others], kind="stable")[: max(self.strategy.swap + vacant, 0)]]
        pool = np.append(owned[decision.tradable[owned]], newcomers)
        last = pool[np.argsort(-score[pool], kind="stable")[-self.strategy.swap :]]
        # Where newcomers are few, a scored name is not sold out of the best k.
        last = last[(len(owned) + len(newcomers) - np.arange(len(last))[::-1] > k) | ~scored[last]]
        sold = np.isin(owned, last)
        return owned[~sold], newcomers[: max(sold.sum() + vacant, 0)]
