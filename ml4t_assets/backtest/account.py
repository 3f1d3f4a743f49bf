"""One backtest's account, which can be walked to any close and then walked on."""

import math

import numpy as np

from ml4t_assets.arrays import Floats
from ml4t_assets.backtest import ledger
from ml4t_assets.backtest.ledger import NEVER, LedgerData, Orders
from ml4t_assets.backtest.rates import CostRates
from ml4t_assets.backtest.result import Backtest, Book, Trades
from ml4t_assets.backtest.strategy import Overlay


class Ledger:
    """Opens with the capital in cash. It keeps its trades if `trade_rows`, a guess at their number, is above 0."""

    def __init__(
        self, data: LedgerData, rates: CostRates, overlay: Overlay | None, trade_rows: int = 0
    ) -> None:
        self._data, self._rates = data, rates
        limits = (overlay.stop_loss, overlay.trailing_stop, overlay.time_exit) if overlay else (None,) * 3
        self._stops = ledger.Stops(*(float(limit or math.inf) for limit in limits))
        n_steps, n_symbols = len(data.orders), data.close.shape[1]
        self._state = ledger.State(
            accounts=np.zeros(1, ledger.ACCOUNT),
            book=np.empty(n_symbols, ledger.POSITION),
            places=np.full(n_symbols, -1),
            navs=np.empty(n_steps),
            returns=np.empty(n_steps),
            trades=np.empty(trade_rows, ledger.TRADE),
        )
        self._account = self._state.accounts[0]
        self._account["cash"] = self._account["counted_nav"] = rates.capital
        self._account["due"] = self._account["ends_on"] = NEVER

    @property
    def solvent(self) -> bool:
        return bool(self._account["counted_nav"] > 0)

    def holdings_at(self, bar: int, orders: Orders) -> tuple[Floats, float]:
        """Walk to a decision's close, before its own fill. Returns every symbol's share of NAV, and NAV."""
        self._walk(orders, bar - self._data.first_bar + (self._data.lag > 0))
        return ledger.holdings(self._data, self._state, bar)

    def finish(self, orders: Orders, bars_per_year: int) -> Backtest:
        """Walk to the end."""
        self._walk(orders, len(self._data.orders))
        data, state, account = self._data, self._state, self._account
        nav, returns = state.navs[: account["navs"]], state.returns[: account["returns"]]
        last = data.first_bar + account["step"] - 1
        bars, return_bars = (data.first_bar + np.flatnonzero(steps) for steps in (data.shown, data.counted))
        if not self.solvent:
            bars, return_bars = (np.append(each[each < last], last) for each in (bars, return_bars))
        positions = state.book[: account["held"]]
        positions = positions.compress(positions["units"] != 0)
        recorded, value = len(state.trades) > 0, float(nav[-1]) * self._rates.capital
        if nav[0] > 0:
            # With no lag the entry cost is paid on the first bar; it shows from the second.
            nav[0] = 1.0
        trades = state.trades[: account["trades"]]
        trades["units"] /= self._rates.capital
        return Backtest(
            bars=bars,
            nav=nav,
            return_bars=return_bars,
            returns=returns,
            solvent=self.solvent,
            turnover=float(account["turnover"]) / (len(returns) / bars_per_year)
            if len(returns)
            else math.nan,
            trades=Trades(*(trades[name].copy() for name in Trades._fields)) if recorded else None,
            book=_book(positions, float(account["cash"]), value) if recorded and self.solvent else None,
            trading_cost=float(account["trading"]),
            impact_cost=float(account["impact"]),
            borrow_cost=float(account["borrow"]),
            financing_cost=float(account["financing"]),
            interest=float(account["interest"]),
            risk_free=self._rates.interest,
            stale_exits=int(account["stale_exits"] + np.count_nonzero(positions["priced_on"] < last)),
            untraded=int(account["untraded"]),
            capped=int(account["capped"]),
            overlay_exits=int(account["overlay_exits"]),
            unknown_impact=int(account["unknown_impact"]),
        )

    def _walk(self, orders: Orders, until: int) -> None:
        while self.solvent and not ledger.advance(
            self._data, self._rates, self._stops, orders, self._state, until
        ):
            self._state = self._state._replace(trades=np.tile(self._state.trades, 2))


def _book(positions: ledger.Records, cash: float, nav: float) -> Book:
    held = positions[positions["symbol"].argsort()]
    return Book(held["symbol"], held["units"] * held["mark"] / nav, held["exit_on"] != NEVER, cash / nav)
