"""The orders that take an account to target weights, sized at the last prices."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

import polars as pl

from ml4t_assets.backtest.ledger import DUST, order_value
from ml4t_assets.backtest.settings import Costs
from ml4t_assets.errors import InputError, suggest
from ml4t_assets.market.reading.holdings import CASH
from ml4t_assets.market.symbols import respelled


@dataclass(frozen=True)
class Order:
    """`shares` and `value` are negative for a sale. `held` and `target` are shares before and after it."""

    symbol: str
    shares: float
    value: float
    price: float
    held: float
    target: float


@dataclass(frozen=True)
class Account:
    """Shares by symbol, every symbol's last trusted price, and the net value of it all.

    Attributes:
        doubtful: the symbols whose latest price is suspect or stale. They are valued, and never traded.
    """

    shares: Mapping[str, float]
    prices: Mapping[str, float]
    capital: float
    doubtful: Collection[str] = ()
    notes: list[str] = field(default_factory=list)

    @classmethod
    def of(
        cls,
        holdings: pl.DataFrame | None,
        prices: Mapping[str, float],
        capital: float | None,
        doubtful: Collection[str] = (),
    ) -> "Account":
        """Without `capital`, the account is worth its positions and its cash row."""
        if capital is not None and not 0 < capital < math.inf:
            raise InputError(f"capital must be an amount above 0, not {capital}.")
        shares, cash, notes = {}, [], []
        # A ticker that is spelled CASH must not be taken for another spelling of $CASH.
        tickers = [*prices, CASH]
        for symbol, count, value in respelled(holdings, tickers).iter_rows() if holdings is not None else ():
            if symbol not in prices and symbol.upper() in (CASH, CASH[1:]):
                cash.append(count if value is None else value)
            elif symbol not in prices:
                raise InputError(
                    f"The holdings have '{symbol}', which has no price in the study. {suggest(symbol, prices)} "
                    f"Leave out what the strategy does not manage, and call cash {CASH}."
                )
            else:
                shares[symbol] = value / prices[symbol] if count is None else count
        if CASH[1:] in shares:
            notes.append(
                f"CASH is a symbol in the prices, so that row was read as a position. Call cash {CASH}."
            )
        if capital is None:
            capital = sum(cash) + sum(count * prices[symbol] for symbol, count in shares.items())
            fix = f"Add a row for {CASH}, or give the account's net value with --capital."
            if not cash and min(shares.values(), default=0) < 0:
                raise InputError(
                    f"The holdings have short positions and no cash, so their worth is unknown. {fix}"
                )
            if capital <= 0:
                raise InputError(
                    f"The holdings are worth {capital:,.2f}, which leaves nothing to invest. {fix}"
                )
            if not cash:
                notes.append(
                    f"The holdings list no cash, so the account is taken to be fully invested. {fix}"
                )
        return cls(shares, prices, capital, doubtful, notes)

    @property
    def weights(self) -> dict[str, float]:
        """Each position's share of the account's value."""
        return {symbol: count * self.prices[symbol] / self.capital for symbol, count in self.shares.items()}

    def changed_by(self, weights: Mapping[str, float]) -> list[str]:
        """The symbols whose position differs from these weights."""
        held = self.weights
        return sorted(
            name for name in {*weights, *held} if abs(weights.get(name, 0) - held.get(name, 0)) > DUST
        )

    def rebalance(self, weights: Mapping[str, float], rules: Costs) -> list[Order]:
        """As the ledger does: whole shares round towards zero, and a small order is dropped unless it closes.

        A book without shorts buys only what its cash and its sales pay for.
        """
        symbols = [symbol for symbol in self.changed_by(weights) if symbol not in self.doubtful]
        held = self.weights
        gaps = {symbol: weights.get(symbol, 0.0) - held.get(symbol, 0.0) for symbol in symbols}
        sales = self._sized({name: weights.get(name, 0.0) for name in gaps if gaps[name] < 0}, rules)
        wanted, paid_for = {name: gap for name, gap in gaps.items() if gap > 0}, 1.0
        if min(weights.values(), default=0) >= 0 and (bought := [name for name in wanted if name in weights]):
            invested = sum(held.values()) + sum(order.value for order in sales) / self.capital
            lacking = invested + sum(wanted.values()) - max(sum(weights.values()), 1)
            if lacking > 1e3 * DUST:
                paid_for = max(1 - lacking / sum(wanted[name] for name in bought), 0)
        targets = {
            name: weights[name] - (1 - paid_for) * gap if name in weights else 0.0
            for name, gap in wanted.items()
        }
        # Rounding a purchase down must not turn it into a sale.
        return sales + [order for order in self._sized(targets, rules) if order.shares > 0]

    def close(self, symbols: Collection[str]) -> list[Order]:
        """Close these names, as far as they are held and may be traded."""
        closing = (symbol for symbol in symbols if self.shares.get(symbol) and symbol not in self.doubtful)
        orders = [self._order(symbol, 0.0) for symbol in closing]
        return sorted(orders, key=lambda order: (order.shares > 0, order.symbol))

    def _sized(self, weights: Mapping[str, float], rules: Costs) -> list[Order]:
        orders = []
        for symbol, weight in weights.items():
            held, price = self.shares.get(symbol, 0.0), self.prices[symbol]
            size = self.capital / price
            # Counted in shares, so that whole ones stay exactly whole.
            change, closing = order_value.py_func(weight * size, held, 1.0, size, rules.whole_shares)
            if change and (closing or abs(change) * price >= rules.min_trade):
                orders.append(self._order(symbol, held + float(change)))
        return orders

    def _order(self, symbol: str, target: float) -> Order:
        held, price = self.shares.get(symbol, 0.0), self.prices[symbol]
        return Order(symbol, target - held, (target - held) * price, price, held, target)
