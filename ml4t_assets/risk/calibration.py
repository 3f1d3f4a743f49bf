"""The risk model's forecasts against the risk that followed."""

from dataclasses import dataclass

import numpy as np

from ml4t_assets.arrays import Bools
from ml4t_assets.market.bars import Market
from ml4t_assets.risk.model import RiskModel
from ml4t_assets.risk.returns import traded_returns

RANDOM_BOOKS = 20


@dataclass(frozen=True)
class BiasStatistic:
    """The root mean square of returns over their forecast sd: 1 is right, and above 1 risk was underestimated.

    Attributes:
        portfolio: the kind of book, in plain words. Of several books, `bias` is the median.
        bars: the number of returns.
    """

    portfolio: str
    bias: float
    bars: int


def bias_statistics(risk: RiskModel, market: Market, eligible: Bools | None = None) -> list[BiasStatistic]:
    """Test the model on books that are formed at each estimate and held until the next.

    Args:
        risk: the model.
        market: the prices that it was fitted on.
        eligible: (dates, symbols), the names that the books may hold. By default all that trade.
    """
    returns, rng = traded_returns(market), np.random.default_rng(0)
    eligible = market.tradable if eligible is None else eligible & market.tradable
    own, counts, squares = np.zeros(len(market.symbols)), np.zeros(len(market.symbols)), []
    for bar, stop, fit in zip(risk.bars, [*risk.bars[1:], len(returns) - 1], risk.fits, strict=False):
        symbols = np.flatnonzero(eligible[bar])
        if len(symbols) < 2:
            continue
        loadings = fit.loadings[:, fit.column[symbols]].astype(np.float64)
        specific, later = fit.specific[fit.column[symbols]], returns[bar + 1 : stop + 1, symbols]
        scaled = loadings / specific
        hedge = np.linalg.solve(np.eye(len(loadings)) + scaled @ loadings.T, scaled.sum(axis=1))
        random = rng.normal(size=(len(symbols), RANDOM_BOOKS))
        books = np.column_stack(
            (np.ones(len(symbols)), 1 / specific - hedge @ scaled, random - random.mean(axis=0))
        )
        exposures, regime = np.square(loadings @ books), risk.regime[bar:stop]
        variance = regime @ [exposures[0], exposures[1:].sum(axis=0) + specific @ books**2]
        squares.append(np.square(np.nan_to_num(later) @ books) / variance)
        variance = regime @ [loadings[0] ** 2, np.square(loadings[1:]).sum(axis=0) + specific]
        own[symbols] += np.nansum(later**2 / variance, axis=0)
        counts[symbols] += np.isfinite(later).sum(axis=0)
    if not counts.any():
        return []
    every = np.concatenate(squares)
    bias = np.sqrt(every.mean(axis=0))
    found = {
        "equal weights": bias[0],
        "single names": np.median(np.sqrt(own[counts > 0] / counts[counts > 0])),
        "random long-short": np.median(bias[2:]),
        "least variance": bias[1],
    }
    return [BiasStatistic(name, float(value), len(every)) for name, value in found.items()]
