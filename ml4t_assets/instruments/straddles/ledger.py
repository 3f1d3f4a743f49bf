"""The ledger of short straddles: each decision sells a cohort, which is delta-hedged and held to expiry.

A straddle's gains, hedge and costs are in proportion to its size. So they are worked out once, for one share
of every straddle on offer, and a backtest has only to size them and add them up.
"""

import math
from functools import cached_property
from itertools import pairwise
from typing import ClassVar, NamedTuple

import numpy as np

from ml4t_assets.arrays import Bools, Floats, Ints
from ml4t_assets.backtest.decisions import Decisions
from ml4t_assets.backtest.engine import NO_INPUTS, Backtester, Outcomes
from ml4t_assets.backtest.ledger import Orders
from ml4t_assets.backtest.portfolios import Targets
from ml4t_assets.backtest.result import Backtest, Book, Trades, Weights
from ml4t_assets.backtest.rules.protocol import RuleInputs
from ml4t_assets.backtest.settings import Costs, Execution, Strategy
from ml4t_assets.instruments.straddles.dataset import StraddleDataset
from ml4t_assets.instruments.straddles.paths import Paths
from ml4t_assets.instruments.straddles.quotes import NONE
from ml4t_assets.instruments.straddles.settings import StraddleTerms


class _Charges(NamedTuple):
    """(sales, bars from the fill), for one share of each straddle."""

    options: Floats
    hedge: Floats
    net_gain: Floats


class StraddleBacktester(Backtester):
    """A weight is the premium to sell as a share of NAV, and is negative. `costs` are those of the hedge."""

    instrument: ClassVar[str] = "straddles"

    def __init__(
        self, dataset: StraddleDataset, execution: Execution, decisions: Decisions, terms: StraddleTerms
    ) -> None:
        super().__init__(dataset.market, execution, decisions)
        self.dataset, self.terms, self._lag = dataset, terms, execution.lag
        keys, bars = decisions.keys()
        symbols = decisions.symbol[keys]
        self._illiquid = keys[~dataset.liquid(terms.liquid)[bars, symbols]]
        self._sales = dataset.follower.sell(bars, symbols)
        self._sale_of_key = np.full(len(decisions.symbol), NONE)
        self._sale_of_key[keys[self._sales.order]] = np.arange(len(self._sales.order))
        self._paths = dataset.follower.follow(self._sales)
        self._hedge = hedge_shares(self._paths, terms.hedge_band)
        self._bought = np.diff(self._hedge, axis=1, prepend=0.0)
        self._bars = self._sales.entry[:, None] + np.arange(self._hedge.shape[1])
        self._shown, self._counted = self._calendar()
        self._charges: dict[str, _Charges] = {}

    def run(
        self,
        scores: Floats,
        strategy: Strategy,
        costs: Costs,
        *,
        outcomes: Outcomes | None = None,
        inputs: RuleInputs = NO_INPUTS,
        record: bool = True,
    ) -> Backtest:
        targets = self._targets(self._scores(scores, strategy, inputs), strategy, outcomes)
        charges = self._charged(costs)
        nav, sold, shares, untraded = self._sell_cohorts(targets, charges.net_gain, costs.capital)
        shown, counted = self._shown, self._counted
        solvent = bool(nav.min() > 0)
        if not solvent:
            ruin = int((nav <= 0).argmax())
            shown, counted = (np.append(bars[bars < ruin], ruin) for bars in (shown, counted))
        trades = self._trades(sold, shares, charges, shown[-1])
        turnover = (np.abs(trades.value) / np.where(nav > 0, nav, np.inf)[trades.bar]).sum()
        book = self._book(sold, shares, nav[shown[-1]]) if record and solvent else None
        nav = np.maximum(nav, 0) / costs.capital
        returns = _returns(nav[counted])
        free = charges.net_gain + charges.options + charges.hedge
        gross = _returns(self._sell_cohorts(targets, free, 1.0)[0][counted]) if record else None
        if nav[shown[0]] > 0:
            # With no lag the entry cost is paid on the first bar; it shows from the second.
            nav[shown[0]] = 1.0
        ends = self._sales.entry[sold] + self._paths.last[sold]
        return Backtest(
            bars=shown,
            nav=nav[shown],
            return_bars=counted,
            returns=returns,
            solvent=solvent,
            turnover=turnover * self.bars_per_year / len(returns) if len(returns) else math.nan,
            gross_returns=gross,
            weights=self._weights(self._orders(targets, strategy)) if record else None,
            trades=trades if record else None,
            book=book,
            trading_cost=float(trades.cost.sum()),
            stale_exits=int((self._paths.bought_back[sold] & (ends <= shown[-1])).sum()),
            untraded=untraded,
            cut_dates=targets.cut_dates,
            contracts=tuple(self._names[sold]) if record else (),
        )

    def _tradable(self, scores: Floats) -> Floats:
        liquid = scores.copy()
        liquid[self._illiquid] = np.nan
        liquid.setflags(write=False)
        return liquid

    def _weights(self, orders: Orders) -> Weights:
        weights = super()._weights(orders)
        return weights._replace(weight=-self.terms.cohort_premium * weights.weight)

    def _sell_cohorts(
        self, targets: Targets, gain: Floats, capital: float
    ) -> tuple[Floats, Ints, Floats, int]:
        """NAV on every bar of the market, the sales made with their sizes in shares, and the unfilled orders."""
        n_bars, width = len(self.market.dates), gain.shape[1]
        gains, untraded = np.zeros(n_bars + width), 0
        sold, shares = [np.empty(0, np.int64)], [np.empty(0)]
        for fill, (start, stop) in zip(self.decisions.bars + self._lag, pairwise(targets.edges), strict=True):
            so_far = capital + gains[: fill + 1].cumsum()
            if fill >= n_bars or so_far.min() <= 0:
                break
            sale = self._sale_of_key[targets.row[start:stop]]
            filled = sale != NONE
            untraded += int((~filled).sum())
            premium = so_far[-1] * self.terms.cohort_premium * targets.weight[start:stop][filled]
            sold.append(sale[filled])
            shares.append(premium / self._sales.premium[sold[-1]])
            gains[fill : fill + width] += (shares[-1][:, None] * gain[sold[-1]]).sum(axis=0)
        return capital + gains[:n_bars].cumsum(), np.concatenate(sold), np.concatenate(shares), untraded

    def _charged(self, costs: Costs) -> _Charges:
        key = costs.model_dump_json()
        if key not in self._charges:
            sales, paths, terms, rates = self._sales, self._paths, self.terms, self._rates(costs)
            commission = 2 * terms.commission / terms.multiplier
            options = np.zeros(paths.value.shape)
            options[:, 0] = terms.spread_paid * sales.half + commission
            options[paths.bought_back, paths.last[paths.bought_back]] = commission
            own_rate = rates.rate_by_symbol[sales.symbol, None]
            buy, sell = (each.take(self._bars, mode="clip") for each in (rates.buy_by_bar, rates.sell_by_bar))
            usual = np.where(self._bought > 0, buy, sell)
            rate = np.where(np.isnan(own_rate), usual, own_rate)
            hedge = np.abs(self._bought) * (
                paths.spot * rate + (rates.half_spread + rates.commission)[sales.symbol, None]
            )
            gain = -options - hedge
            gain[:, 1:] += self._hedge[:, :-1] * np.diff(paths.spot, axis=1) - np.diff(paths.value, axis=1)
            self._charges[key] = _Charges(options, hedge, gain)
        return self._charges[key]

    def _calendar(self) -> tuple[Ints, Ints]:
        """The bars with a NAV, and those with a return. A run lasts until the last straddle on offer closes."""
        decisions, sales = self.decisions, self._sales
        shown, counted = np.zeros((2, len(self.market.dates)), dtype=bool)
        for first, stop in pairwise(decisions.run_edges):
            start, last_fill = decisions.bars[first], decisions.bars[stop - 1] + self._lag
            end = (sales.entry + self._paths.last)[sales.entry <= last_fill].max(initial=last_fill)
            shown[start : end + 1] = counted[start + self._lag + 1 : end + 1] = True
        return np.flatnonzero(shown), np.flatnonzero(counted)

    def _trades(self, sold: Ints, shares: Floats, charges: _Charges, until: int) -> Trades:
        """Every fill up to a bar. The straddles are numbered on from the market's symbols, in the order sold."""
        paths, bars = self._paths, self._bars[sold]
        options = np.zeros(bars.shape)
        options[:, 0] = -1
        options[np.arange(len(sold)), paths.last[sold]] += paths.closed[sold]
        contracts = len(self.market.symbols) + np.arange(len(sold))
        parts = []
        for bought, symbol, price, cost in (
            (options, contracts, paths.value, charges.options),
            (self._bought[sold], self._sales.symbol[sold], paths.spot, charges.hedge),
        ):
            row, column = np.nonzero((bought != 0) & (bars <= until))
            cell, size = (sold[row], column), shares[row]
            traded = size * bought[row, column]
            fills = bars[row, column], symbol[row], price[cell], traded * price[cell], size * cost[cell]
            parts.append((*fills, traded, np.full(len(row), np.nan)))
        columns = [np.concatenate(each) for each in zip(*parts, strict=True)]
        order = np.argsort(columns[0], kind="stable")
        return Trades._make(column[order] for column in columns)

    def _book(self, sold: Ints, shares: Floats, nav: float) -> Book:
        """What the open straddles on each name are worth. The hedge is counted with the cash."""
        is_open: Bools = ~self._paths.closed[sold]
        symbols, place = np.unique(self._sales.symbol[sold[is_open]], return_inverse=True)
        weight = -np.bincount(place, shares[is_open] * self._paths.value[sold[is_open], -1]) / nav
        return Book(symbols, weight, np.zeros(len(symbols), dtype=bool), float(1 - weight.sum()))

    @cached_property
    def _names(self) -> np.ndarray:
        return np.array(self.dataset.contract_names(self._sales.legs), dtype=object)


def _returns(nav: Floats) -> Floats:
    """From an opening NAV of 1. After ruin they are 0."""
    nav = np.append(1.0, np.maximum(nav, 0))
    return np.divide(nav[1:], nav[:-1], out=np.ones(len(nav) - 1), where=nav[:-1] > 0) - 1


def hedge_shares(paths: Paths, band: float | None) -> Floats:
    """The shares held against one short straddle after each close: its delta, as of the last reset."""
    shares = np.zeros(paths.delta.shape)
    if band is not None:
        held = np.zeros(len(shares))
        for column, delta in enumerate(paths.delta.T):
            held = np.where(np.abs(delta - held) > band, delta, held)
            held[paths.closed & (paths.last == column)] = 0
            shares[:, column] = held
    return shares
