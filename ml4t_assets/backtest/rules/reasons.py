"""Why a rule that ranks scores gave each name its weight."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ml4t_assets.arrays import Floats, Ints
from ml4t_assets.backtest.rules.protocol import Decision, Target
from ml4t_assets.backtest.strategy import ALLOCATOR_WORDS, Strategy


@dataclass(frozen=True)
class FixedRule:
    """One decision of a strategy whose weights do not depend on its holdings."""

    strategy: Strategy
    weight: Floats

    def __call__(self, decision: Decision) -> Target:
        return Target(self.weight, ranked_reasons(self.strategy, decision, self.weight))


def ranked_reasons(
    strategy: Strategy, decision: Decision, weight: Floats, own: Mapping[str, Ints] | None = None
) -> dict[str, Ints]:
    """One phrase for each name that is scored or held. A limit comes first, and then the rule's `own` phrases."""
    scored = np.zeros(len(weight), bool)
    scored[decision.symbol[np.isfinite(decision.score)]] = True
    limit = strategy.max_weight or np.inf
    how = ALLOCATOR_WORDS[strategy.allocator] if strategy.picks_names else "in proportion to its score"
    how += f", averaged over {strategy.tranches} tranches" * (strategy.tranches > 1)
    phrases = {
        f"at max_weight ({100 * limit:g}%)": np.flatnonzero(np.abs(weight) >= limit),
        **(own or {}),
        f"among the best scores, {how}": np.flatnonzero(weight if strategy.sells_the_best else weight > 0),
        f"among the worst scores, {how}": np.flatnonzero(weight < 0),
        "closed, since it has no score": np.flatnonzero(~scored & (decision.held != 0)),
        "closed, since its score no longer ranks high enough": np.flatnonzero(decision.held > 0),
        "closed, since its score no longer ranks low enough": np.flatnonzero(decision.held < 0),
        "its score does not earn it a place": np.flatnonzero(scored),
    }
    reasons, told = {}, np.zeros(len(weight), bool)
    for phrase, symbols in phrases.items():
        if len(new := symbols[~told[symbols]]):
            reasons[phrase], told[new] = new, True
    return reasons
