"""What a backtest returns. Bars and symbols are positions in the market's dates and symbols."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from ml4t_assets.arrays import Bools, Floats, Ints
from ml4t_assets.backtest.ledger import Orders


class Weights(NamedTuple):
    """Target shares of NAV, a row per decision bar and name. A decision that holds nothing has no row."""

    bar: Ints
    symbol: Ints
    weight: Floats


class Trades(NamedTuple):
    """A row per fill, in currency: the raw price, the value (negative for a sale) and its cost.

    Attributes:
        shares: as traded, negative for a sale.
        units: the position after the fill, which the adjusted close turns into a share of the capital. NaN
            for straddles.
    """

    bar: Ints
    symbol: Ints
    price: Floats
    value: Floats
    cost: Floats
    shares: Floats
    units: Floats


class Book(NamedTuple):
    """Positions and cash at the close of the last bar, as shares of NAV.

    `exiting` marks the positions that an overlay has ordered closed and that are yet to be filled.
    """

    symbol: Ints
    weight: Floats
    exiting: Bools
    cash: float


@dataclass(frozen=True, slots=True)
class Backtest:
    """One strategy's history. `orders`, `gross_returns`, `weights`, `trades` and `book` need it recorded.

    Attributes:
        nav: on each of `bars`; 1 on the first decision date. An insolvent run ends on 0.
        returns: net, on each of `return_bars`: from the first fill on, with the entry cost in the first.
        gross_returns: of the same orders without trading costs. Borrow and financing are still paid.
        orders: what it ordered, which can be traded again at other costs.
        risk_free: the interest on cash for one bar.
        turnover: traded value over NAV, a year.
        trading_cost: proportional and per-share costs, in currency like the other totals.
        stale_exits: positions that ended at their last price or delisting return, for want of a price.
        untraded: orders that could not fill on their bar: the name had no price, was suspended or was at a limit.
        capped: orders that were larger than their bar's share of volume.
        conflicts: for each limit that could not always hold, the number of such decisions.
        cut_dates: decisions with too few names for k.
        overlay_exits: positions that the overlay closed.
        unknown_impact: trades that paid no impact because the name had no recent volume or returns.
        contracts: the names of what was traded besides the market's symbols. `trades` counts on into them.
    """

    bars: Ints
    nav: Floats
    return_bars: Ints
    returns: Floats
    solvent: bool
    turnover: float
    gross_returns: Floats | None = None
    orders: Orders | None = None
    weights: Weights | None = None
    trades: Trades | None = None
    book: Book | None = None
    trading_cost: float = 0.0
    impact_cost: float = 0.0
    borrow_cost: float = 0.0
    financing_cost: float = 0.0
    interest: float = 0.0
    risk_free: float = 0.0
    stale_exits: int = 0
    untraded: int = 0
    capped: int = 0
    conflicts: Mapping[str, int] = field(default_factory=dict)
    cut_dates: int = 0
    overlay_exits: int = 0
    unknown_impact: int = 0
    contracts: tuple[str, ...] = ()
