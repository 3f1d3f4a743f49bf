"""A study of short straddles: a row is one name's straddle on one day."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from ml4t_assets.arrays import Bools, Floats, Ints
from ml4t_assets.errors import InputError
from ml4t_assets.features.catalog import FeaturePlan
from ml4t_assets.features.engine import evaluate
from ml4t_assets.features.inputs import FeatureInputs
from ml4t_assets.findings import Finding
from ml4t_assets.instruments.straddles import labels, underlying
from ml4t_assets.instruments.straddles.features import VRP, StraddleInputs, describe, straddle_features
from ml4t_assets.instruments.straddles.findings import assumptions, losses
from ml4t_assets.instruments.straddles.paths import Follower
from ml4t_assets.instruments.straddles.quotes import Quotes
from ml4t_assets.instruments.straddles.settings import StraddleLabel, StraddleRules, straddle_label
from ml4t_assets.instruments.straddles.straddles import Straddles, choose_straddles
from ml4t_assets.labels.label import Label
from ml4t_assets.market.calendar import bars_per_year
from ml4t_assets.market.universe import eligibility
from ml4t_assets.panel.dataset import Dataset
from ml4t_assets.panel.grid import Grid


def straddles_on(
    shares: Dataset, chains: pl.DataFrame, rules: StraddleRules, adjusted: bool
) -> "StraddleDataset":
    """The straddles on these shares. `adjusted` says that the prices came with their splits."""
    parts: dict[str, Any] = {field.name: getattr(shares, field.name) for field in fields(shares)}
    inferred = rules.infer_splits and not adjusted
    if inferred:
        parts["market"] = underlying.with_inferred_splits(shares.market)
    return StraddleDataset(**parts, chains=chains, rules=rules, inferred_splits=inferred)


@dataclass(frozen=True)
class StraddleDataset(Dataset):
    """`market` holds the underlying shares, and `chains` is as `load_chains` gives it."""

    chains: pl.DataFrame
    rules: StraddleRules
    inferred_splits: bool

    @cached_property
    def straddles(self) -> Straddles:
        quotes = Quotes.of(self.chains, self.market, self.rules)
        return choose_straddles(quotes, self.rules, len(self.market.symbols))

    @cached_property
    def follower(self) -> Follower:
        spots, splits = underlying.spots(self.market), underlying.splits(self.market)
        return Follower(self.straddles, self.rules, self.lag, spots, splits)

    @cached_property
    def eligible(self) -> Bools:
        """The names in the universe that have a straddle and a variance premium."""
        listed = eligibility(self.market, self.universe, self.members)
        inputs = StraddleInputs(self.market, listed, self.frozen_from, straddle=self._described)
        return listed & np.isfinite(dict(evaluate({"vrp": VRP}, inputs))["vrp"])

    def liquid(self, share: float) -> Bools:
        """Each date's tightest eligible straddles, ties included. With an assumed spread, the most traded."""
        quoted = self.rules.assumed_spread is None
        cost = self._described["spread"] if quoted else -np.nan_to_num(self._described["volume"])
        cost = np.where(self.eligible, cost, np.inf)
        count = np.ceil(share * self.eligible.sum(axis=1, keepdims=True) - 1e-9).astype(np.int64)
        # A ranking takes two names.
        limit = np.take_along_axis(np.sort(cost, axis=1), np.clip(count, 2, cost.shape[1]) - 1, axis=1)
        return self.eligible & (cost <= limit)

    def contract_names(self, legs: Ints) -> list[str]:
        """The straddles with these (2, straddles) rows of quotes, as in 'AAPL 2024-03-15 175P/175C'."""
        quotes = self.straddles.quotes
        terms = quotes.symbol[legs[0]], quotes.expiration[legs[0]], *quotes.strike[legs]
        return [
            f"{self.market.symbols[symbol]} {expiration} {put:.10g}P/{call:.10g}C"
            for symbol, expiration, call, put in zip(*(each.tolist() for each in terms), strict=True)
        ]

    @cached_property
    def feature_plan(self) -> FeaturePlan:
        plan = super().feature_plan
        own = straddle_features(self.rules.stochastic_vol, plan.formulas)
        supported = {name: formula for name, formula in own.items() if formula.needs <= self.market.fields}
        lacking = [
            Finding("features_left_out", 1, f"{name} is left out because the data lacks volume.")
            for name in own
            if name not in supported
        ]
        return replace(
            plan,
            formulas={**supported, **plan.formulas},
            left_out=[*plan.left_out, *lacking],
        )

    def feature_inputs(self, series: Mapping[str, Floats]) -> FeatureInputs:
        return StraddleInputs(self.market, self.eligible, self.frozen_from, series, straddle=self._described)

    def check(self) -> None:
        if bars_per_year(self.market.dates) < 252:
            raise InputError(
                "A straddle study needs daily prices, to hedge and to settle on. These are slower."
            )
        if self.rules.assumed_spread is None and len(self.chains) and not self.chains["ask"].count():
            raise InputError(
                "The options have closes but no bids and asks, so the cost of selling them is unknown. State the "
                "spread to assume, as in `assumed_spread: 0.05` under `options` for 5% of the price."
            )
        if not self.straddles.exists.any():
            steps = "; ".join(f"{count:,} {words}" for words, count in self.straddles.funnel.items())
            faults = "".join(f" {finding.message}" for finding in self.straddles.quotes.findings)
            raise InputError(
                f"No straddle meets the rules under `options` before the holdout. Of {len(self.chains):,} option "
                f"rows, {steps}. Widen the rule at which they run out.{faults}"
            )

    def findings(self) -> list[Finding]:
        return [
            *assumptions(self.rules),
            *self.straddles.quotes.findings,
            *losses(self.market, self.follower, self.eligible, self.inferred_splits),
            *super().findings(),
        ]

    def horizon(self, label: str) -> int:
        days = self.rules.days[1]
        to_expiry = days if bars_per_year(self.market.dates) == 365 else days // 7 * 5 + min(days % 7, 5)
        return _kind(label).bars or to_expiry

    def label(self, name: str, grid: Grid) -> Label:
        return labels.straddle_return(
            self.follower, grid.bars(), grid.symbol, _kind(name), self.horizon(name)
        )

    def known_label(self, name: str, earlier: Ints, now: Ints, symbol: Ints) -> Floats:
        return labels.known_return(self.follower, earlier, now, symbol, _kind(name), self.horizon(name))

    @cached_property
    def _described(self) -> dict[str, Floats]:
        return describe(self.straddles)


def _kind(label: str) -> StraddleLabel:
    kind = straddle_label(label)
    assert kind is not None
    return kind
