"""The ledger's compiled loop: cash and positions, bar by bar. It visits only the names that are held or ordered.

Positions are counted in units of the adjusted price, so dividends are reinvested and splits leave no mark.
All its state is in arrays, so that it can stop at a close and go on later.
The functions are compiled together, and so stay in one file.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import njit

from ml4t_assets.arrays import Bools, Floats, Ints
from ml4t_assets.backtest.rates import CostRates

HOLD, CLOSE_OUT = -1, -2
NEVER = np.iinfo(np.int64).max
IMPACT_BARS = 21
# An order below this share of NAV is rounding error.
DUST = 1e-12
# A bar that trades at one price after a move of this size is locked: the narrowest common limit is 5%, less a tick.
LOCKED_MOVE = 0.045


def _record(integers: str, floats: str) -> np.dtype:
    return np.dtype(
        [(name, np.int64) for name in integers.split()] + [(name, float) for name in floats.split()]
    )


# `order` is the weight still to be reached, or NaN. `side` is 0 until it is first tried, then +1 for a purchase
# and −1 for a sale. `room` is the value that can trade on the present bar.
POSITION = _record("symbol priced_on opened_on exit_on ends_on", "units mark entry best order side room")
TRADE = _record("bar symbol", "price value cost shares units")
# `short` and `overnight` are the short value and the cash at the last close. `budget` is the most that a
# long-only book may hold, as a share of NAV. `due` and `ends_on` are the next bars with an order and an ending.
ACCOUNT = _record(
    "step navs returns held trades due ends_on stale_exits untraded capped overlay_exits unknown_impact",
    "cash counted_nav short overnight budget turnover trading impact borrow financing interest",
)

# numba has no static type for structured arrays or their rows.
Records = Any
# For loops that allocate nothing. Counting references to their many arrays would take a fifth of their time.
_kernel = njit(cache=True, nogil=True, error_model="numpy", _nrt=False)  # type: ignore[call-overload]


class LedgerData(NamedTuple):
    """The market, and a step for each bar from `first_bar` on. A matrix that the data lacks has no rows.

    Attributes:
        fill: the prices at which orders fill.
        orders: for each step, the decision that fills on it, or HOLD, or CLOSE_OUT.
        shown: whether the step has a NAV. Those in a gap between two runs have none.
        counted: whether the return up to the step enters the statistics.
    """

    close: Floats
    fill: Floats
    raw_close: Floats
    high: Floats
    low: Floats
    volume: Floats
    tradable: Bools
    ends: Ints
    final_close: Floats
    first_bar: int
    orders: Ints
    shown: Bools
    counted: Bools
    lag: int
    at_open: bool


class Stops(NamedTuple):
    """An overlay's limits; infinite where there is none."""

    loss: float
    trailing: float
    bars: float


class Orders(NamedTuple):
    """Decision d wants `weight[edges[d]:edges[d + 1]]` in those symbols, and nothing in any other.

    A name that is `kept` stays as it is, wherever it has drifted by the fill.
    """

    edges: Ints
    symbol: Ints
    weight: Floats
    kept: Bools


class State(NamedTuple):
    """One account. `places` is scratch: each symbol's place in the book, or −1. `trades` may have no rows."""

    accounts: Records
    book: Records
    places: Ints
    navs: Floats
    returns: Floats
    trades: Records


@_kernel
def advance(
    data: LedgerData, rates: CostRates, stops: Stops, orders: Orders, state: State, until: int
) -> bool:
    """Walk the steps before `until`. Returns False if it stopped early because `trades` needs more rows."""
    account, book, trades = state.accounts[0], state.book, state.trades
    overlaid = min(stops.loss, stops.trailing, stops.bars) < np.inf
    limited = min(rates.price_limit, rates.volume_share) < np.inf
    for step in range(account.step, until):
        bar, order = data.first_bar + step, data.orders[step]
        placed = orders.edges[order + 1] - orders.edges[order] if order >= 0 else 0
        if 0 < len(trades) < account.trades + 2 * (account.held + placed):
            return False
        borrow, financing = rates.borrow * account.short, rates.financing * max(-account.overnight, 0.0)
        interest = rates.interest * max(account.overnight, 0.0) * data.counted[step]
        account.cash -= borrow + financing - interest
        account.borrow += borrow
        account.financing += financing
        account.interest += interest

        if account.ends_on <= bar:
            _retire(book, account, trades, data, bar, bar)
        nav, short = _mark(book, account, data.fill, data.close, bar)
        if overlaid and not data.at_open:
            _trigger(book, account, stops, bar, data.lag)
        trading = nav > 0 and (order != HOLD or account.due <= bar)
        if trading:
            if order != HOLD:
                _place(book, account, state.places, orders, order, data.ends, bar)
            if not _all_can_fill(book, account, data, bar) or limited:
                _fund(book, account, data, rates, bar, nav)
            _fill(book, account, trades, data, rates, bar, nav)
        # A delisting return on the data's last bar has no later bar to be booked on.
        ending = bar + 1 == account.ends_on == len(data.close)
        if ending:
            _retire(book, account, trades, data, bar, bar + 1)
        if nav > 0 and (trading or ending or data.at_open):
            nav, short = _mark(book, account, data.close, data.close, bar)
        if overlaid and data.at_open:
            _trigger(book, account, stops, bar, data.lag)

        nav = max(nav, 0.0)
        account.step, account.short, account.overnight = step + 1, short, account.cash
        if data.shown[step] or nav == 0:
            state.navs[account.navs] = nav / rates.capital
            account.navs += 1
        if data.counted[step] or nav == 0:
            state.returns[account.returns] = nav / account.counted_nav - 1
            account.counted_nav = nav
            account.returns += 1
        if nav == 0:
            break
    return True


@njit(cache=True, nogil=True, error_model="numpy")
def holdings(data: LedgerData, state: State, bar: int) -> tuple[Floats, float]:
    """Every symbol's share of NAV at a close, and NAV. With no lag, that bar has yet to be walked."""
    account, weights = state.accounts[0], np.zeros(len(state.places), np.float64)
    nav = account.cash
    for i in range(account.held):
        position = state.book[i]
        symbol, price = position.symbol, data.close[bar, position.symbol]
        if position.ends_on <= bar:
            nav += position.units * data.final_close[symbol]
        else:
            weights[symbol] = position.units * (price if price > 0 else position.mark)
            nav += weights[symbol]
    return weights / nav, nav


@_kernel
def _mark(book: Records, account: Records, prices: Floats, close: Floats, bar: int) -> tuple[float, float]:
    """Mark to `prices`. Returns NAV and the value sold short."""
    value, short, row = 0.0, 0.0, np.uint64(bar)
    for i in range(account.held):
        position = book[i]
        symbol = np.uint64(position.symbol)  # Unsigned, so that no index is checked for a negative value.
        price = prices[row, symbol]
        if price > 0 and close[row, symbol] > 0:
            position.mark, position.priced_on = price, bar
        worth = position.units * position.mark
        value += worth
        short -= min(worth, 0.0)
    return account.cash + value, short


@_kernel
def _trigger(book: Records, account: Records, stops: Stops, bar: int, lag: int) -> None:
    """Order an exit for each position that has reached a limit."""
    for i in range(account.held):
        position = book[i]
        if position.units == 0:
            continue
        side = 1.0 if position.units > 0 else -1.0
        position.best = side * max(side * position.best, side * position.mark)
        # The allowance makes a move of exactly the limit count, whichever way it rounds.
        if position.exit_on == NEVER and (
            side * (1 - position.mark / position.entry) >= stops.loss - DUST
            or side * (1 - position.mark / position.best) >= stops.trailing - DUST
            or bar - position.opened_on >= stops.bars
        ):
            position.exit_on = bar + lag
        account.due = min(account.due, position.exit_on)


@_kernel
def _place(
    book: Records, account: Records, places: Ints, orders: Orders, decision: int, ends: Ints, bar: int
) -> None:
    """Replace whatever orders are waiting with a decision's, and give each new name an empty position."""
    symbols, weights, kept, held = orders.symbol, orders.weight, orders.kept, account.held
    for i in range(held):
        places[book[i].symbol], book[i].order, book[i].side = i, 0.0, 0.0
    start, stop = (orders.edges[decision], orders.edges[decision + 1]) if decision >= 0 else (0, 0)
    total = 0.0
    for target in range(start, stop):
        symbol, place = symbols[target], places[symbols[target]]
        total += weights[target] if weights[target] > 0 else np.inf
        if place < 0:
            if ends[symbol] <= bar:
                account.untraded += 1
                continue
            place, position = account.held, book[account.held]
            position.symbol, position.units, position.mark, position.side = symbol, 0.0, 0.0, 0.0
            position.exit_on, position.ends_on = NEVER, ends[symbol]
            account.ends_on = min(account.ends_on, position.ends_on)
            account.held += 1
        book[place].order = np.nan if kept[target] else weights[target]
    account.budget = max(total, 1.0)
    for i in range(held):
        places[book[i].symbol] = -1


@_kernel
def _all_can_fill(book: Records, account: Records, data: LedgerData, bar: int) -> bool:
    """Turn the exits that are due into orders, and tell whether every name has a new order that nothing stops.

    That is the usual case, and the loop has no branch that a processor would mispredict.
    """
    fill, high, low, tradable, plain = data.fill, data.high, data.low, data.tradable, True
    for i in range(account.held):
        position = book[i]
        symbol, position.room = position.symbol, np.inf
        # An exit that is due overrides an order that would keep the position.
        if position.exit_on <= bar and not position.order * position.units <= 0:
            position.order, position.side = 0.0, 0.0
        plain &= (
            (position.side == 0) & ~np.isnan(position.order) & tradable[bar, symbol] & (fill[bar, symbol] > 0)
        )
        if len(high):
            plain &= high[bar, symbol] != low[bar, symbol]
    return plain


@_kernel
def _fund(book: Records, account: Records, data: LedgerData, rates: CostRates, bar: int, nav: float) -> None:
    """Set each order's `room`: what the market allows and, in a long-only book, what its cash pays for."""
    close, fill, raw_close, high, low = data.close, data.fill, data.raw_close, data.high, data.low
    volume, tradable = data.volume, data.tradable
    invested = purchases = unsold = 0.0
    for i in range(account.held):
        position = book[i]
        symbol, worth = position.symbol, position.units * position.mark
        invested += worth
        if np.isnan(position.order):
            continue
        gap, price, new = position.order * nav - worth, fill[bar, symbol], position.side == 0
        if new:
            position.side = 1.0 if gap > 0 else -1.0
        elif gap * position.side <= 0:
            # While it waited, the price did the order's work.
            position.order = np.nan
            continue
        blocked = not (price > 0 and tradable[bar, symbol])
        if not blocked and (
            rates.price_limit < np.inf or (len(high) and high[bar, symbol] == low[bar, symbol])
        ):
            blocked = _at_limit(close, high, low, symbol, bar, price, position.side, rates.price_limit)
        position.room = 0.0 if blocked else np.inf
        if not blocked and rates.volume_share < np.inf and volume[bar, symbol] > 0:
            position.room = rates.volume_share * volume[bar, symbol] * raw_close[bar, symbol]
            position.room *= price / close[bar, symbol]
            account.capped += new and position.room < abs(gap)
        account.untraded += new and blocked
        moved = min(abs(gap), position.room)
        invested += position.side * moved
        purchases += moved * (gap > 0 and position.order > 0)
        unsold += (abs(gap) - moved) * (gap < 0)
    lacking = invested - account.budget * nav
    if lacking > 1e3 * DUST * nav and purchases > 0:
        share = max(1 - lacking / purchases, 0.0)
        for i in range(account.held):
            position = book[i]
            worth = position.units * position.mark
            if position.order > 0 and position.side > 0 and position.room > 0:
                gap = position.order * nav - worth
                if unsold > 0 or position.room < gap:
                    position.room = share * min(gap, position.room)
                else:
                    # No sale is waiting to pay for the rest.
                    position.order = (worth + share * gap) / nav


@_kernel
def _at_limit(
    close: Floats, high: Floats, low: Floats, symbol: int, bar: int, price: float, side: float, limit: float
) -> bool:
    """Whether the price has moved to a limit that stops a purchase (`side` +1) or a sale (−1)."""
    before = bar - 1
    while before >= 0 and not close[before, symbol] > 0:
        before -= 1
    move = side * (price / close[before, symbol] - 1) + DUST if before >= 0 else 0.0
    if move >= limit or move < LOCKED_MOVE or not (len(high) and high[bar, symbol] == low[bar, symbol]):
        return move >= limit
    # A fund with one price a day has made small moves without ever having a range, and is not locked.
    is_fund = False
    for earlier in range(before, -1, -1):
        if high[earlier, symbol] > low[earlier, symbol]:
            return True
        is_fund |= (
            earlier > 0 and 0 < abs(close[earlier, symbol] / close[earlier - 1, symbol] - 1) < LOCKED_MOVE
        )
    return not is_fund


@_kernel
def _fill(
    book: Records, account: Records, trades: Records, data: LedgerData, rates: CostRates, bar: int, nav: float
) -> None:
    """Trade each order as far as its `room` allows. The rest of it waits for the next bar."""
    close, fill, raw_close, volume = data.close, data.fill, data.raw_close, data.volume
    rate_by_symbol, half_spread = rates.rate_by_symbol, rates.half_spread
    buy_rate, sell_rate = rates.buy_by_bar[bar], rates.sell_by_bar[bar]
    kept, account.due = 0, NEVER
    for i in range(account.held):
        position = book[i]
        if not np.isnan(position.order) and position.room > DUST * nav:
            symbol, price = position.symbol, fill[bar, position.symbol]
            raw_price = raw_close[bar, symbol] * (price / close[bar, symbol])
            target, worth = position.order * nav, position.units * price
            value, closing = order_value(target, worth, raw_price, nav, rates.whole_shares)
            done = max(abs(value), abs(target - worth)) <= position.room
            if abs(value) > position.room:
                allowed = (
                    np.trunc(position.room / raw_price) * raw_price if rates.whole_shares else position.room
                )
                value, closing = np.sign(value) * allowed, False
            if done:
                position.order = np.nan
            if value != 0 and (closing or abs(value) >= rates.min_trade):
                rate = rate_by_symbol[symbol]
                rate = (buy_rate if value > 0 else sell_rate) if np.isnan(rate) else rate
                cost = abs(value) * (rate + (half_spread[symbol] + rates.commission) / raw_price)
                cost += max(rates.min_fee - abs(value) * (rate + rates.commission / raw_price), 0.0)
                account.trading += cost
                if rates.impact > 0:
                    move = _price_move(close, raw_close, volume, symbol, bar - data.lag, abs(value))
                    impact = rates.impact * move * abs(value) if np.isfinite(move) else 0.0
                    account.unknown_impact += not np.isfinite(move)
                    account.impact += impact
                    cost += impact
                units = 0.0 if closing else position.units + value / price
                if units * position.units <= 0:
                    account.overlay_exits += position.exit_on <= bar
                    position.entry = position.best = position.mark = price
                    position.opened_on = position.priced_on = bar
                    position.exit_on = NEVER
                position.units = units
                account.turnover += abs(value) / nav
                _settle(account, trades, bar, symbol, raw_price, value, cost, value / raw_price, units)
        waiting = not np.isnan(position.order) and (position.units != 0 or position.order != 0)
        if waiting or position.units != 0:
            account.due = min(account.due, bar + 1 if waiting else position.exit_on)
            if kept < i:
                book[kept] = position
            kept += 1
    account.held = kept


@njit(cache=True, nogil=True, error_model="numpy")
def order_value(
    target: float, held: float, raw_price: float, nav: float, whole_shares: bool
) -> tuple[float, bool]:
    """The value to buy to go from `held` to `target`, and whether that closes the position."""
    if whole_shares:
        target = np.trunc(target / raw_price * (1 + DUST)) * raw_price
    if target == 0:
        return -held, True
    value = np.rint((target - held) / raw_price) * raw_price if whole_shares else target - held
    return value if abs(value) > DUST * nav else 0.0, False


@njit(cache=True, nogil=True, error_model="numpy")
def price_moves(
    close: Floats, raw_close: Floats, volume: Floats, symbols: Ints, known: int, value: float
) -> Floats:
    """What `impact` is multiplied by, for a trade of `value` in each name that is decided on bar `known`."""
    moves = np.empty(len(symbols), np.float64)
    for i in range(len(symbols)):
        move = _price_move(close, raw_close, volume, symbols[i], known, value)
        moves[i] = move if np.isfinite(move) else 0.0
    return moves


@_kernel
def _price_move(
    close: Floats, raw_close: Floats, volume: Floats, symbol: int, known: int, value: float
) -> float:
    """Daily sd × √(value / mean dollar volume), over the IMPACT_BARS up to `known`; NaN without them."""
    n = days = total = squares = dollars = 0.0
    for bar in range(max(known - IMPACT_BARS + 1, 0), known + 1):
        change = close[bar, symbol] / close[bar - 1, symbol] - 1 if bar else np.nan
        if np.isfinite(change):
            n, total, squares = n + 1, total + change, squares + change * change
        traded = raw_close[bar, symbol] * volume[bar, symbol]
        if np.isfinite(traded):
            days, dollars = days + 1, dollars + traded
    if n < 2 or dollars <= 0:
        return np.nan
    return np.sqrt(max(squares - total * total / n, 0.0) / (n - 1) * value * days / dollars)


@_kernel
def _retire(book: Records, account: Records, trades: Records, data: LedgerData, bar: int, by: int) -> None:
    """Cash in the names that have ended `by` that bar, free of cost."""
    kept, account.ends_on = 0, NEVER
    for i in range(account.held):
        position = book[i]
        if position.ends_on > by:
            account.ends_on = min(account.ends_on, position.ends_on)
            book[kept] = position
            kept += 1
        elif position.units != 0:
            last, symbol, price = position.priced_on, position.symbol, data.final_close[position.symbol]
            per_unit = data.close[last, symbol] / data.raw_close[last, symbol]
            value, shares = -position.units * price, -position.units * per_unit
            _settle(account, trades, bar, symbol, price / per_unit, value, 0.0, shares, 0.0)
            account.stale_exits += 1
    account.held = kept


@_kernel
def _settle(
    account: Records,
    trades: Records,
    bar: int,
    symbol: int,
    price: float,
    value: float,
    cost: float,
    shares: float,
    units: float,
) -> None:
    account.cash -= value + cost
    if len(trades):
        trade = trades[account.trades]
        trade.bar, trade.symbol, trade.price, trade.value, trade.cost = bar, symbol, price, value, cost
        trade.shares, trade.units = shares, units
        account.trades += 1
