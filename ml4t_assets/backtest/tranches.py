"""Staggered tranches: a book that no longer depends on the day on which its schedule started."""

import numpy as np
from scipy.sparse import csr_array

from ml4t_assets.backtest.decisions import Decisions
from ml4t_assets.backtest.ledger import DUST, Orders


def staggered(orders: Orders, decisions: Decisions, tranches: int, n_symbols: int) -> Orders:
    """Each decision holds the mean of the last `tranches` targets (Jegadeesh and Titman 1993).

    At the start of a run it holds the mean of those that there are.
    """
    latest = np.arange(len(decisions.bars))
    counts = np.minimum(latest - decisions.run_starts + 1, tranches)
    edges = np.append(0, counts.cumsum())
    members = np.arange(edges[-1]) + np.repeat(latest + 1 - edges[1:], counts)
    means = csr_array((np.repeat(1 / counts, counts), members, edges), (len(latest), len(latest)))
    book = means @ csr_array((orders.weight, orders.symbol, orders.edges), (len(latest), n_symbols))
    book.data[np.abs(book.data) < DUST] = 0
    book.eliminate_zeros()
    book.sort_indices()
    return Orders(
        book.indptr.astype(np.int64), book.indices.astype(np.int32), book.data, np.zeros(book.nnz, bool)
    )
