"""The orders of a rule that decides one close at a time."""

import numpy as np

from ml4t_assets.arrays import Floats
from ml4t_assets.backtest.decisions import Decisions
from ml4t_assets.backtest.ledger import DUST, Orders


class OrderLog:
    """`orders` grows in place, so that the ledger can read it between decisions. Those yet to come are empty."""

    def __init__(self, decisions: Decisions, n_symbols: int) -> None:
        # Memory that is never written to is never taken.
        room, edges = len(decisions.bars) * n_symbols, np.zeros(len(decisions.bars) + 1, np.int64)
        self.orders = Orders(edges, np.empty(room, np.int32), np.empty(room), np.empty(room, bool))
        self._count = 0

    def add(self, held: Floats, weight: Floats) -> None:
        """The next decision's target. A name that it leaves at its holding is kept as it is."""
        orders, wanted = self.orders, np.flatnonzero(weight)
        span = slice(orders.edges[-1], orders.edges[-1] + len(wanted))
        orders.symbol[span], orders.weight[span] = wanted, weight[wanted]
        orders.kept[span] = np.abs(weight[wanted] - held[wanted]) <= DUST
        self._count += 1
        orders.edges[self._count :] = span.stop

    def closed(self) -> Orders:
        """A copy without the spare room."""
        edges, symbol, weight, kept = self.orders
        used = slice(edges[-1])
        return Orders(edges, symbol[used].copy(), weight[used].copy(), kept[used].copy())


def as_filled(held: Floats, orders: Orders, decision: int) -> Floats:
    """Every symbol's share of NAV once that decision has filled."""
    span, after = slice(*orders.edges[decision : decision + 2]), np.zeros(len(held))
    symbols = orders.symbol[span]
    after[symbols] = np.where(orders.kept[span], held[symbols], orders.weight[span])
    return after
