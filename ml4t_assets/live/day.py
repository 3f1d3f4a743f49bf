"""A strategy at one close: its schedule, its scores, and the account that has followed it since the holdout began."""

from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from ml4t_assets.arrays import Floats, Ints
from ml4t_assets.backtest.decisions import Decisions
from ml4t_assets.backtest.engine import Backtester
from ml4t_assets.backtest.orders import Account
from ml4t_assets.backtest.result import Backtest
from ml4t_assets.backtest.rules.protocol import Decision, Rule, Target
from ml4t_assets.backtest.timetable import Timetable
from ml4t_assets.errors import InputError
from ml4t_assets.live.scores import LiveScores
from ml4t_assets.panel.dataset import Dataset
from ml4t_assets.stages.forecast.prediction_sets import PredictionSet
from ml4t_assets.stages.strategy.backtests import BacktestRun
from ml4t_assets.stages.strategy.setup import TradingSetup


class TradingDay:
    """The holdout's backtest on the data as they stood at one close. Nothing is worked out until it is asked for.

    Args:
        validated: the strategy's validation backtest, which need not be stored.
        whole: score every bar since the holdout's start, even if the strategy has no memory.

    Attributes:
        records: the validation forecasts that the rule learns from, which a corrected price makes it fit again.
    """

    def __init__(self, scores: LiveScores, validated: BacktestRun, bar: int, *, whole: bool = False) -> None:
        assert validated.predictions
        self.scores, self.validated, self.bar = scores, validated, bar
        self.refits, self.strategy, self.model = scores.refits, validated.strategy, validated.predictions
        learns = self.strategy.optimiser or self.strategy.allocator == "conformal_weighted"
        self.records = validated.forecasts if learns else []
        self._remembers = whole or learns or self.strategy.sees_holdings or self.strategy.overlay

    @property
    def dataset(self) -> Dataset:
        return self.refits.snapshot(self.bar).dataset

    @cached_property
    def scored(self) -> Ints:
        """The bars with scores since the holdout's start or, if there is none yet, the last before it."""
        start, coverage = self.refits.policy.start, self.model.training.config.coverage
        panel = self.refits.panel(self.model, start, self.bar)
        since = panel.snapshot.since
        folds = self.refits.policy.folds(since, self.bar)
        bars = np.unique(panel.grid.bars(np.concatenate(panel.owed(folds, coverage))))
        if not len(bars):
            dates = panel.grid.dates
            raise InputError(
                f"'{self.model.title}' has no score from {dates[since]} to {dates[self.bar]}. "
                "Bring its scores up to date, and check that the universe still has eligible names."
            )
        return bars[bars >= min(start, bars[-1])]

    @cached_property
    def timetable(self) -> Timetable:
        return Timetable(self.model.training.config.sample, *self.validated.setup.cadence)

    @cached_property
    def decided(self) -> Ints:
        """The bars of the rebalances so far."""
        return self.timetable.on(self.dataset.market.dates, self.scheduled)[0]

    @property
    def scheduled(self) -> Ints:
        """The scored bars from which rebalances are counted."""
        return self.scored[self.scored >= self.refits.policy.start]

    @cached_property
    def is_due(self) -> bool:
        """Whether this close brings a rebalance: its own, or an earlier one that a holiday hid."""
        return self.timetable.is_new(self.dataset.market.dates, self.scheduled)

    @cached_property
    def deciding(self) -> Ints:
        """The bars on which the backtest decides. The last is that of today's target, due or not."""
        bars = self.decided if self.is_due else np.union1d(self.decided, self.scored[-1:])
        return bars if self._remembers else bars[-self.strategy.tranches :]

    @cached_property
    def predictions(self) -> list[PredictionSet]:
        """The traded label's scores, then those of any others that the rule blends."""
        first = int(self.deciding[0])
        first = min(first, self.refits.policy.start) if self._remembers else first
        return [self.scores.predictions(each, first, self.bar) for each in self.validated.forecasts]

    @cached_property
    def run(self) -> BacktestRun:
        """The strategy on the bars up to today. It is never stored."""
        for each in self.records:
            self.scores.fit(each.forecasts, f"Fitting {each.title} on the validation folds, for its record")
        return self.validated.continued(self.predictions, record=bool(self.records))

    @property
    def setup(self) -> TradingSetup:
        return self.run.setup

    @cached_property
    def decision(self) -> Decision:
        """What the rule is given for today's target, with the backtest's own holdings."""
        return self._last_decision[1]._replace(explain=True)

    @property
    def model_scores(self) -> dict[str, float]:
        """The scores behind today's target as the model gives them, before the rule makes them neutral."""
        keys = self.setup.keys
        rows = keys.panel.grid.bars(keys.rows) == self.decision.bar
        scores = self.predictions[0].values()[rows].tolist()
        return dict(zip(self.tickers(self.decision.symbol), scores, strict=True))

    def target(self, account: Account | None = None) -> Target:
        """Today's target, from the backtest's own holdings or from an account's."""
        decision = self.decision
        if account:
            held, tradable = np.zeros(len(decision.held)), decision.tradable.copy()
            held[self.columns(list(account.shares))] = list(account.weights.values())
            tradable[self.columns(list(account.doubtful))] = False
            decision = decision._replace(held=held, tradable=tradable, nav=account.capital)
        return self._last_decision[0](decision)

    @cached_property
    def backtest(self) -> Backtest | None:
        """The strategy's own account, traded on every rebalance so far. None before the first."""
        assert self._remembers
        return self._so_far.run(**self._terms) if len(self.decided) else None

    def overlay(self) -> tuple[dict[str, str], list[str]]:
        """The exits that the overlay has ordered, by side, and the names that would be held but for it."""
        if self.strategy.overlay is None or self.backtest is None:
            return {}, []
        if (book := self.backtest.book) is None:
            raise InputError(
                "Traded since the holdout's start, the strategy has lost all its capital, so its overlay "
                "has no positions to watch. Look at the report's holdout before using this study."
            )
        bare = self.strategy.model_copy(update={"overlay": None})
        without = self._so_far.replay(self.backtest, bare, self.validated.costs).book
        sides = np.where(book.weight[book.exiting] > 0, "long", "short").tolist()
        exits = dict(zip(self.tickers(book.symbol[book.exiting]), sides, strict=True))
        return exits, self.tickers(np.setdiff1d(without.symbol, book.symbol)) if without else []

    def tickers(self, columns: Ints) -> list[str]:
        tickers = self.dataset.market.tickers
        return [tickers[column] for column in columns]

    def columns(self, tickers: list[str]) -> Ints:
        """The securities that bear these tickers today."""
        return self.dataset.market.columns(pl.Series(tickers, dtype=pl.String), self.bar)

    def by_ticker(self, weight: Floats) -> dict[str, float]:
        """The weights that are not zero, the largest first."""
        held = np.flatnonzero(weight)
        held = held[np.argsort(-weight[held], kind="stable")]
        return dict(zip(self.tickers(held), weight[held].tolist(), strict=True))

    @cached_property
    def _last_decision(self) -> tuple[Rule, Decision]:
        return self._backtester(self.deciding).last_decision(**self._terms)

    @cached_property
    def _so_far(self) -> Backtester:
        return self._backtester(self.decided)

    @cached_property
    def _terms(self) -> dict[str, Any]:
        return {
            "scores": self.run.scores,
            "strategy": self.strategy,
            "costs": self.validated.costs,
            "outcomes": self.run.outcomes,
            "inputs": self.run.inputs,
        }

    def _backtester(self, bars: Ints) -> Backtester:
        """One that decides on these bars, and holds on until today."""
        keys = self.setup.keys
        grid = keys.panel.grid
        return self.setup.backtester_for(
            held_until(bars, grid.bars(keys.rows), grid.symbol[keys.rows], self.bar)
        )


def held_until(bars: Ints, key_bars: Ints, symbols: Ints, last: int) -> Decisions:
    """Decisions on some of the keys' bars, the last of which is held up to bar `last`."""
    starts, stops = key_bars.searchsorted(bars), key_bars.searchsorted(bars, "right")
    run = np.array([0, len(bars)])
    return Decisions(bars.astype(np.int64), starts, stops, symbols.astype(np.int32), run, np.array([last]))
