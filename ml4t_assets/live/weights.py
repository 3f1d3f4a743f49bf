"""What a strategy wants to hold, as of one close."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from pydantic import BaseModel, ConfigDict

from ml4t_assets.backtest.ledger import DUST
from ml4t_assets.engine.artifact import Artifact, plain
from ml4t_assets.engine.code_version import code_version
from ml4t_assets.live.day import TradingDay
from ml4t_assets.live.scores import reusable
from ml4t_assets.market.bars import STALE_BARS
from ml4t_assets.market.staleness import Doubt, doubtful_prices
from ml4t_assets.market.wording import some
from ml4t_assets.stages.forecast.fits import fits_behind
from ml4t_resources.store import Contents, Ref


class Advice(BaseModel):
    """A strategy's state at one close.

    Attributes:
        scored_on: the date of the scores. It is before `as_of` in a weekly sample, or if outside scores lag.
        weights: the target from those scores, before any overlay, the largest first.
        scores: of every name that has one.
        kept: the names that the rule leaves as it holds them since the rebalance `kept_since`.
        binding: the limits on the whole book that bind.
        contracts: in a straddle study, the options to sell on each name.
        rebalance: whether the schedule says to trade to `weights` now.
        next_rebalance: the date expected if no holiday comes before it.
        exits: positions that the overlay has ordered closed, each "long" or "short".
        closed: positions that it has closed already, which stay in cash until the next rebalance.
        stale: names that traded lately and have no trusted price now, with the date of their last.
        warnings: what is wrong with the day's inputs.
        trained_until: the last date that the model has seen. None for scores that take no training.
    """

    model_config = ConfigDict(defer_build=True)

    as_of: date
    scored_on: date
    weights: dict[str, float]
    rebalance: bool
    scores: dict[str, float] = {}
    kept: list[str] = []
    kept_since: date | None = None
    binding: list[str] = []
    contracts: dict[str, str] = {}
    last_rebalance: date | None = None
    next_rebalance: date | None = None
    exits: dict[str, str] = {}
    closed: list[str] = []
    stale: dict[str, date] = {}
    warnings: list[str] = []
    trained_until: date | None = None

    def after_exits(self, weights: Mapping[str, float], lag: int) -> dict[str, float]:
        """An exit overrides a rebalance that would keep the position. With no lag, both have been filled already."""
        barred = self.closed if lag == 0 else ()
        return {
            symbol: weight
            for symbol, weight in weights.items()
            if symbol not in barred and self.exits.get(symbol) != ("long" if weight > 0 else "short")
        }


@dataclass(eq=False)
class Weights(Artifact):
    """The advice on one bar. It is whole by itself, so that a day's weights outlive the features behind them.

    Attributes:
        anchored: whether the holdout's start, from which rebalances are counted, stays put as bars arrive.
    """

    kind: ClassVar[str] = "weights"

    day: TradingDay
    anchored: bool

    @classmethod
    def code(cls) -> str:
        return code_version(cls.__module__, TradingDay.__module__)

    def identity(self) -> Any:
        return [self.day.scores.identity(self.day.model, self.day.bar), self.day.validated, self.anchored]

    @property
    def advice(self) -> Advice:
        return Advice.model_validate(self.make().facts["advice"])

    def uses(self) -> list[Ref]:
        """The artifacts that the next bar's weights can reuse."""
        return [Ref(*ref) for ref in self.make().facts["made_from"]]

    def build(self, folder: Path) -> Contents:
        day, market = self.day, self.day.dataset.market
        dates, decision, target = market.dates, day.decision, day.target()
        weights = day.by_ticker(target.weight)
        timetable, counted = day.timetable, day.scheduled
        if not self.anchored:  # Without a fixed bar to count from, every scored date is the first.
            counted = day.scored
            timetable = timetable if isinstance(timetable.rebalance, str) else replace(timetable, rebalance=1)
        decided, next_rebalance = timetable.on(dates, counted)
        exits, closed = day.overlay() if self.anchored else ({}, [])
        kept = (target.weight != 0) & (np.abs(target.weight - decision.held) <= DUST)
        lately = set(day.tickers(np.flatnonzero(np.isfinite(market.close[-STALE_BARS:]).any(axis=0))))
        doubts = {name: doubt for name, doubt in doubtful_prices(market).items() if name in lately}
        is_trained = any(fits_behind(day.model.forecasts))
        advice = Advice(
            as_of=dates[-1].item(),
            scored_on=dates[decision.bar].item(),
            weights=weights,
            rebalance=timetable.is_new(dates, counted),
            scores=day.model_scores,
            kept=day.tickers(np.flatnonzero(kept)),
            kept_since=dates[day.deciding[-2]].item() if kept.any() and len(day.deciding) > 1 else None,
            binding=list(target.binding),
            contracts=day.setup.instrument.contracts(day.dataset, decision.bar, list(weights)),
            last_rebalance=dates[decided[-1]].item() if len(decided) else None,
            next_rebalance=next_rebalance,
            exits=exits,
            closed=closed,
            stale={name: doubt.last_fresh for name, doubt in doubts.items()},
            warnings=self._warnings(doubts, target.conflicts),
            trained_until=dates[day.refits.policy.in_force(decision.bar) - 1].item() if is_trained else None,
        )
        made_from = [*reusable([*day.predictions, *day.records]), day.model.training.keys.panel.make().ref]
        return Contents({"advice": plain(advice), "made_from": made_from})

    def _warnings(self, doubts: Mapping[str, Doubt], conflicts: tuple[str, ...]) -> list[str]:
        dataset, market = self.day.dataset, self.day.dataset.market
        warnings = [finding.message for finding in dataset.lapsed()]
        if doubts:
            cases = some(
                f"{name} (since {doubt.last_fresh}: {doubt.reason})" for name, doubt in doubts.items()
            )
            warnings.append(
                f"Prices that are not trusted on {market.dates[-1]} ({len(doubts):,}): {cases}. "
                "A name without a price is not ranked, so check that the file is complete."
            )
        return warnings + [f"The limit {key} cannot hold on this decision." for key in conflicts]
