"""A study's data as it stood at the close of one day. What came later is absent from it."""

import weakref
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cached_property
from typing import Any

import polars as pl

from ml4t_assets.features.catalog import FamilyChoice
from ml4t_assets.features.expressions import Expression
from ml4t_assets.features.files import FeatureTable
from ml4t_assets.market.bars import Market
from ml4t_assets.market.benchmark import Benchmark, last_matching_day
from ml4t_assets.market.groups import Groups
from ml4t_assets.market.symbols import symbol_positions
from ml4t_assets.panel.dataset import Dataset
from ml4t_assets.stages.data.sources import Source, content_hash
from ml4t_assets.study.definition import Definition


@dataclass(frozen=True)
class FittedChoices:
    """The choices that were fitted to the data before the holdout, and that every later snapshot keeps.

    Attributes:
        symbols: the names to keep, or None for all.
        frozen_from: the holdout's first bar.
    """

    symbols: tuple[str, ...] | None
    families: tuple[FamilyChoice, ...]
    fill: str
    frozen_from: int


@dataclass(eq=False)
class Snapshot:
    """The tables up to `until`, and the dataset that they make.

    Attributes:
        since: the first bar for which panel rows are wanted. Features still see all history.
        known_hashes: the content hashes by role, if they were worked out before.
    """

    study: Definition
    sources: Mapping[str, Source]
    choices: FittedChoices
    until: date
    since: int = 0
    known_hashes: Mapping[str, str] | None = None
    _same_day: "Snapshot | None" = field(default=None, init=False)
    _released: "weakref.ref[Market] | None" = field(default=None, init=False)

    def with_rows_from(self, since: int) -> "Snapshot":
        """The same day with panel rows from another bar on. The two share their hashes and their dataset."""
        other = replace(self, since=since)
        other._same_day = self._same_day or self
        return other

    def table(self, role: str) -> pl.DataFrame:
        """One of the study's tables, with every trace of later days removed."""
        symbols = None if role == "benchmark" else self.choices.symbols
        return cut(self.sources[role].table(), self.last_day(role), symbols, prune=role == "prices")

    def last_day(self, role: str) -> date:
        """The last date that a table keeps. An index may stamp the same week or month later than the prices do."""
        is_index = self.sources[role].holds == "benchmark"
        return last_matching_day(self.sources["prices"].table(), self.until) if is_index else self.until

    @cached_property
    def hashes(self) -> Mapping[str, str]:
        """The content hash of each table."""
        if self._same_day:
            return self._same_day.hashes
        return self.known_hashes or {role: content_hash(self.table(role)) for role in self.sources}

    def identity(self) -> dict[str, Any]:
        """Whatever decides the panel's rows and features."""
        return {
            "prices": [self.hashes.get(role) for role in ("prices", "corrections", "options")],
            "members": self.hashes.get("members"),
            "universe": [self.study.spec.universe.rules(), self.study.instrument.dataset_identity()],
            "groups": self.hashes.get("groups"),
            "benchmark": self.hashes.get("benchmark"),
            "formulas": self.study.formulas,
            "families": self.choices.families,
            "files": [
                [self.hashes[f"features:{number}"], file.lag, file.max_age]
                for number, file in enumerate(self.study.feature_files)
            ],
            "expressions": [code.version for code in self.study.expressions],
            "frozen_from": self.choices.frozen_from,
            "since": self.since,
        }

    @cached_property
    def dataset(self) -> Dataset:
        if self._same_day:
            return self._same_day.dataset
        return self.study.instrument.dataset(self._shares(), self.table)

    @cached_property
    def market(self) -> Market:
        """The settled prices, before the instrument's dataset changes any. It may be set to a stored copy."""
        if self._released and (still_held := self._released()):
            return still_held
        corrections = self.table("corrections") if "corrections" in self.sources else None
        prices = self.table("prices").rechunk()  # Here, so that the table in pieces is freed first.
        return Market.from_prices(prices, corrections, screen=self.study.instrument.screens_prices)

    def _shares(self) -> Dataset:
        study, market = self.study, self.market
        return Dataset(
            market=market,
            universe=study.spec.universe.rules(),
            members=self.table("members") if "members" in self.sources else None,
            lag=study.spec.execution.lag,
            fill=self.choices.fill,
            families=self.choices.families,
            files=[
                FeatureTable(self.table(f"features:{number}"), file.lag, file.max_age)
                for number, file in enumerate(study.feature_files)
            ],
            expressions=[
                Expression(
                    code.name,
                    code.plugin.function,
                    "symbol" if code.plugin.role == "feature" else "timestamp",
                )
                for code in study.expressions
            ],
            frozen_from=self.choices.frozen_from,
            groups=Groups.on(self.table("groups"), market) if "groups" in self.sources else None,
            benchmark=self._benchmark(market) if "benchmark" in self.sources else None,
            formulas=study.formulas,
        )

    def _benchmark(self, market: Market) -> Benchmark:
        is_weights = self.sources["benchmark"].holds == "weights"
        return (Benchmark.from_weights if is_weights else Benchmark.from_prices)(
            self.table("benchmark"), market
        )

    def release(self) -> None:
        """Let go of the matrices. They are rebuilt if they are needed again, unless a backtest still has them."""
        if "market" in vars(self):
            self._released = weakref.ref(self.market)
        for name in ("dataset", "market"):
            vars(self).pop(name, None)
        if self._same_day:
            self._same_day.release()


def cut(
    table: pl.DataFrame, until: date, symbols: Sequence[str] | None = None, prune: bool = False
) -> pl.DataFrame:
    """The table as it would have been on that day. With `prune`, columns that were still empty go too."""
    if symbols is not None and "symbol" in table.columns:
        table = table.filter(symbol_positions(table["symbol"], symbols) >= 0)
    if "timestamp" not in table.columns:
        begun = table.filter(pl.col("start").is_null() | (pl.col("start") <= until))
        return begun.with_columns(pl.when(pl.col("end") < until).then("end"))
    table = table.filter(pl.col("timestamp") <= until)
    return table.select(column.name for column in table if column.count()) if prune and len(table) else table
