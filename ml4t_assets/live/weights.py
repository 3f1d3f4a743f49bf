"""What the selected strategy wants to hold, as of one close."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import polars as pl
from pydantic import BaseModel, ConfigDict

from ml4t_assets.arrays import Floats, Ints
from ml4t_assets.backtest.engine import Backtester, Outcomes
from ml4t_assets.backtest.timetable import Timetable
from ml4t_assets.engine.artifact import Artifact, plain
from ml4t_assets.errors import InputError
from ml4t_assets.folds import Fold
from ml4t_assets.labels.label import Label
from ml4t_assets.live.refits import Refits, TrackRecord
from ml4t_assets.market.staleness import stale_prices
from ml4t_assets.panel.grid import Grid
from ml4t_assets.stages.data.panels import Keys, Panel
from ml4t_assets.stages.forecast.fits import fits_behind
from ml4t_assets.stages.forecast.forecasts import Forecasts
from ml4t_assets.stages.strategy.backtests import BacktestRun, TradingSetup
from ml4t_assets.stages.strategy.holdout import first_bar_needed
from ml4t_resources.store import Contents, Ref

TABLE = "weights.parquet"


class Advice(BaseModel):
    """A strategy's state at one close.

    Attributes:
        scored_on: the latest date with scores. It is before `as_of` in a weekly sample, or if outside scores lag.
        weights: the target from those scores, before any overlay, the largest first.
        contracts: in a straddle study, the options to sell on each name.
        rebalance: whether the schedule says to trade to `weights` now.
        next_rebalance: the date expected if no holiday comes before it.
        exits: positions that the overlay has ordered closed, each "long" or "short".
        closed: positions that it has closed already, which stay in cash until the next rebalance.
        stale: names whose price is missing or has stopped moving, with the date of their last fresh one.
        trained_until: the last date that the model has seen. None for outside scores.
    """

    model_config = ConfigDict(defer_build=True)

    as_of: date
    scored_on: date
    weights: dict[str, float]
    contracts: dict[str, str]
    rebalance: bool
    last_rebalance: date | None
    next_rebalance: date
    exits: dict[str, str]
    closed: list[str]
    stale: dict[str, date]
    trained_until: date | None


@dataclass(eq=False)
class Weights(Artifact):
    """The advice on one bar. It is whole by itself, so that a day's weights outlive the features behind them.

    Attributes:
        anchored: whether the holdout's start, from which rebalances are counted, stays put as bars arrive.
    """

    kind: ClassVar[str] = "weights"

    refits: Refits
    chosen: BacktestRun
    bar: int
    anchored: bool

    def identity(self) -> Any:
        return [self.refits.identity(self.bar), self.chosen, self.anchored]

    @property
    def advice(self) -> Advice:
        return Advice.model_validate(self.make().facts["advice"])

    @property
    def made_from(self) -> list[Ref]:
        """The artifacts that the next bar's weights can reuse."""
        return [Ref(*ref) for ref in self.make().facts["made_from"]]

    def columns(self) -> Mapping[str, Any]:
        return {"as_of": str(self.refits.dates[self.bar])}

    def build(self, folder: Path) -> Contents:
        day = _Day(self.refits, self.chosen, self.bar)
        weights, scores = day.target()
        dates, timetable = day.grid.dates, day.timetable(self.anchored)
        scored = day.scored[day.scored >= self.refits.start] if self.anchored else day.scored
        decided, next_rebalance = timetable.on(dates, scored)
        exits, closed = day.overlay(decided) if self.anchored else ({}, [])
        fits = list(fits_behind([day.forecasts]))
        advice = Advice(
            as_of=dates[-1].item(),
            scored_on=dates[day.scored[-1]].item(),
            weights=weights,
            contracts=day.contracts(list(weights)),
            rebalance=timetable.is_new(dates, scored),
            last_rebalance=dates[decided[-1]].item() if len(decided) else None,
            next_rebalance=next_rebalance,
            exits=exits,
            closed=closed,
            stale=stale_prices(day.panel.snapshot.dataset.market),
            trained_until=dates[day.refit - 1].item() if fits else None,
        )
        columns = {"symbol": list(weights), "weight": list(weights.values()), "score": scores}
        table = pl.DataFrame(columns, {"symbol": pl.String, "weight": pl.Float64, "score": pl.Float32})
        table = table.select(pl.lit(advice.as_of).alias("timestamp"), pl.all(), rebalance=advice.rebalance)
        table.write_parquet(folder / TABLE)
        made_from: list[Artifact] = [each for fit in fits for each in (fit, fit.panel, fit.panel.features)]
        made_from += [day.record] if day.remembers and day.refit > self.refits.start else []
        return Contents(
            {"advice": plain(advice), "made_from": list(dict.fromkeys(each.ref for each in made_from))}
        )


@dataclass(eq=False)
class _Unstored(Panel):
    """A panel's keys and labels from bar `since` on. They need no features, so nothing is written."""

    since: int

    @cached_property
    def grid(self) -> Grid:
        return self.snapshot.dataset.grid(self.features.sample, self.since)

    @cached_property
    def label(self) -> Label:
        return self.snapshot.dataset.label(self.label_name, self.grid)


class _Day:
    """The selected strategy's desk, carried from the holdout's start to one bar."""

    def __init__(self, refits: Refits, chosen: BacktestRun, bar: int) -> None:
        self.refits, self.chosen, self.bar = refits, chosen, bar
        coverage, latest = refits.config.coverage, refits.panel(bar, bar)
        since = first_bar_needed(refits.start, coverage)
        self.panel = _Unstored(latest.context, latest.features, latest.label_name, latest.horizon, since)
        self.grid = self.panel.grid
        self.scored = np.unique(self.grid.bars(self._keys(since).rows))
        if not len(self.scored):
            raise InputError(
                f"'{refits.config.name}' has no score from {self.grid.dates[since]} to {self.grid.dates[bar]}. "
                "Bring its scores up to date, and check that the universe still has eligible names."
            )
        self.refit = refits.in_force(int(self.scored[-1]))
        self.record = TrackRecord(refits.data.context, refits, self.refit)
        self.conformal = chosen.strategy.allocator == "conformal_weighted"
        self.remembers = self.conformal or chosen.strategy.overlay is not None

    def timetable(self, anchored: bool) -> Timetable:
        """Without a fixed bar to count from, every scored date is the first."""
        every, gap = self.chosen.setup.cadence
        return Timetable(self.refits.config.sample, every if anchored or isinstance(every, str) else 1, gap)

    @cached_property
    def forecasts(self) -> Forecasts:
        return self.refits.forecasts(self._first_needed(self.refit), self.bar, self.bar)

    def target(self) -> tuple[dict[str, float], Floats]:
        """The weights from the latest scores, the largest first, and those names' scores."""
        scores, backtester = self._scores, self._backtester(self.scored[-1:])
        decisions = backtester.decisions
        rows = slice(decisions.starts[0], decisions.stops[0])
        held = backtester.targets(scores, self.chosen.strategy, outcomes=self._outcomes)
        order = np.argsort(-held.weight, kind="stable")
        weights = dict(zip(self._names(held.symbol[order]), held.weight[order].tolist(), strict=True))
        return weights, scores[rows][np.searchsorted(decisions.symbol[rows], held.symbol[order])]

    def contracts(self, names: list[str]) -> dict[str, str]:
        dataset = self.panel.snapshot.dataset
        return self.chosen.setup.instrument.contracts(dataset, int(self.scored[-1]), names)

    def overlay(self, decided: Ints) -> tuple[dict[str, str], list[str]]:
        """The exits that it has ordered, and the names that the strategy would hold but for it."""
        if self.chosen.strategy.overlay is None or not len(decided):
            return {}, []
        scores, backtester = self._scores, self._backtester(decided)
        strategy = self.chosen.strategy
        book, without = (
            backtester.run(scores, each, self.chosen.costs, outcomes=self._outcomes).book
            for each in (strategy, strategy.model_copy(update={"overlay": None}))
        )
        if book is None:
            raise InputError(
                "Traded since the holdout's start, the selected strategy has lost all its capital, so its overlay "
                "has no positions to watch. Look at the report's holdout before using this study."
            )
        sides = np.where(book.weight[book.exiting] > 0, "long", "short").tolist()
        exits = dict(zip(self._names(book.symbol[book.exiting]), sides, strict=True))
        return exits, self._names(np.setdiff1d(without.symbol, book.symbol)) if without else []

    def _first_needed(self, wanted: int) -> int:
        latest = int(self.scored[-1])
        return min(wanted, latest) if self.remembers else latest

    def _keys(self, first: int) -> Keys:
        fold = Fold(0, 0, first - 1, first - 1, first, self.bar)
        return Keys(self.panel.context, self.panel, [fold], self.refits.config.coverage)

    @cached_property
    def _setup(self) -> TradingSetup:
        """It decides on every scored date, so that any of them can be picked out."""
        keys, record = self._keys(self._first_needed(self.refits.start)), self.refits.selected
        return replace(
            self.chosen.setup,
            snapshot=self.panel.snapshot,
            keys=keys,
            rebalance=1,
            records=[record] if self.conformal else (),
        )

    @cached_property
    def _scores(self) -> Floats:
        earlier = [self.record.values()] if self.remembers else []
        return self._setup.aligned(np.concatenate([*earlier, self.forecasts.values()[0]]))

    @property
    def _outcomes(self) -> Outcomes | None:
        return self._setup.outcomes_of(self.refits.selected) if self.conformal else None

    def _backtester(self, bars: Ints) -> Backtester:
        """One that decides on these bars, and holds on to the latest."""
        daily = self._setup.backtester
        picked = np.searchsorted(daily.decisions.bars, bars)
        spans = {name: getattr(daily.decisions, name)[picked] for name in ("bars", "starts", "stops")}
        run = {"run_edges": np.array([0, len(bars)]), "run_ends": np.array([self.bar])}
        symbol = daily.decisions.symbol[: len(self._setup.keys.rows)]
        return self._setup.backtester_for(replace(daily.decisions, **spans, **run, symbol=symbol))

    def _names(self, symbols: Sequence[int] | Ints) -> list[str]:
        return [self.grid.symbols[symbol] for symbol in symbols]
