"""A market and a schedule, laid out as the ledger reads them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ml4t_assets.arrays import Bools, Floats, Ints
from ml4t_assets.backtest.decisions import Decisions
from ml4t_assets.backtest.ledger import CLOSE_OUT, HOLD, LedgerData
from ml4t_assets.backtest.settings import Execution
from ml4t_assets.errors import InputError
from ml4t_assets.market.bars import Market


def read_only(values: NDArray[Any]) -> NDArray[Any]:
    """A contiguous view that cannot be written, so that a kernel is compiled for one kind of array."""
    view = np.ascontiguousarray(values).view()
    view.setflags(write=False)
    return view


def ledger_data(market: Market, execution: Execution, decisions: Decisions) -> LedgerData:
    at_open = execution.fill == "open"
    if at_open and market.open is None:
        raise InputError("Fills at the open need open prices, and the data has none. Set fill to 'close'.")
    if decisions.symbol.max() >= len(market.symbols) or decisions.bars[-1] >= len(market.dates):
        raise ValueError("The decisions have keys that lie outside the market.")

    def matrix(values: Floats | None) -> Floats:
        return read_only(np.empty((0, 0)) if values is None else values)

    ranged = market.high is not None and market.low is not None
    orders, shown, counted = _steps(decisions, execution, len(market.dates))
    return LedgerData(
        close=matrix(market.close),
        fill=matrix(market.open if at_open else market.close),
        raw_close=matrix(market.raw_close),
        high=matrix(market.high if ranged else None),
        low=matrix(market.low if ranged else None),
        volume=matrix(market.volume),
        tradable=read_only(market.tradable),
        ends=read_only(market.ends.astype(np.int64)),
        final_close=read_only(market.final_close),
        first_bar=int(decisions.bars[0]),
        orders=orders,
        shown=shown,
        counted=counted,
        lag=execution.lag,
        at_open=at_open,
    )


def _steps(decisions: Decisions, execution: Execution, n_dates: int) -> tuple[Ints, Bools, Bools]:
    """Each run lasts from its first decision to the fill that would have followed its last."""
    orders, shown, counted = np.full(n_dates, HOLD), np.zeros(n_dates, bool), np.zeros(n_dates, bool)
    for run, due in enumerate(decisions.run_ends):
        first, stop = decisions.run_edges[run : run + 2]
        resumes = stop < len(decisions.bars)
        start, end = (
            decisions.bars[first],
            min(due + execution.lag + 1, decisions.bars[stop] if resumes else n_dates),
        )
        fills = decisions.bars[first:stop] + execution.lag
        orders[fills[fills < end]] = np.arange(first, stop)[fills < end]
        if resumes:
            orders[end - 1] = CLOSE_OUT
        shown[start:end] = counted[start + execution.lag + (execution.fill == "close") : end] = True
    walked = slice(decisions.bars[0], end)
    return orders[walked], shown[walked], counted[walked]
