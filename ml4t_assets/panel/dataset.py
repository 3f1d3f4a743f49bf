"""Everything that follows from a study's data alone: eligibility, features and labels."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import polars as pl

from ml4t_assets.arrays import Bools, Floats, Ints
from ml4t_assets.errors import InputError, suggest
from ml4t_assets.features.catalog import (
    FamilyChoice,
    FeatureInputs,
    FeaturePlan,
    plan_features,
)
from ml4t_assets.features.expressions import Expression
from ml4t_assets.features.feature_set import FeatureSet
from ml4t_assets.features.files import FeatureTable
from ml4t_assets.features.spacing import Spacing
from ml4t_assets.features.text.entry import NamedFormula
from ml4t_assets.findings import Finding
from ml4t_assets.labels.forward_return import forward_return, horizon_of, known_return
from ml4t_assets.labels.label import Label
from ml4t_assets.market.bars import Market
from ml4t_assets.market.benchmark import Benchmark
from ml4t_assets.market.calendar import Sample, bars_per_year
from ml4t_assets.market.groups import Groups
from ml4t_assets.market.universe import UniverseRules, eligibility
from ml4t_assets.panel.grid import Grid


@dataclass(frozen=True)
class Dataset:
    """Shares, funds or currencies, as their data stood on some day. Another instrument overrides its parts.

    Attributes:
        frozen_from: the bar from which no model-based feature fits a parameter.
        benchmark: the market of features such as beta. Without one, it is the eligible names' mean.
        formulas: the features that are written as text.
    """

    market: Market
    universe: UniverseRules
    members: pl.DataFrame | None
    lag: int
    fill: str
    families: Sequence[FamilyChoice]
    files: Sequence[FeatureTable]
    expressions: Sequence[Expression]
    frozen_from: int
    groups: Groups | None = field(default=None, kw_only=True)
    benchmark: Benchmark | None = field(default=None, kw_only=True)
    formulas: Sequence[NamedFormula] = field(default=(), kw_only=True)

    @cached_property
    def eligible(self) -> Bools:
        """A (dates, symbols) mask of the cells that are scored."""
        return eligibility(self.market, self.universe, self.members)

    def grid(self, sample: Sample, since: int = 0) -> Grid:
        """The panel's rows from bar `since` on."""
        return Grid.of(self.market.dates, self.market.symbols, self.eligible, sample, since)

    @cached_property
    def spacing(self) -> Spacing:
        """The bars before the holdout decide the length of the built-in features' windows."""
        return Spacing.of(bars_per_year(self.market.dates[: self.frozen_from]))

    @cached_property
    def feature_plan(self) -> FeaturePlan:
        """The built-in features that this data supports."""
        series = frozenset(name for file in self.files if file.market_wide for name in file.names)
        return plan_features(self.families, self.market.fields, self.market.symbols, series, self.spacing)

    @cached_property
    def feature_set(self) -> FeatureSet:
        """Every feature: built in, from a file, from a plugin or written as a formula."""
        base = replace(self.feature_inputs({}), groups=self.groups, benchmark=self.benchmark)
        return FeatureSet(self.feature_plan, self.files, self.expressions, self.formulas, base, self.spacing)

    def feature_names(self) -> list[str]:
        """The name of every feature. Nothing is computed."""
        return self.feature_set.names

    def features(self, since: int = 0, names: Collection[str] | None = None) -> Iterator[tuple[str, Floats]]:
        """These features, or all, as (dates, symbols) matrices from bar `since` on, one at a time."""
        return self.feature_set.compute(names, since)

    def columns(self, names: Collection[str], grid: Grid, since: int = 0) -> Iterator[tuple[str, Floats]]:
        """These features on the rows of a grid that starts at bar `since`. What overflows float32 is missing."""
        known = self.feature_names()
        if unknown := [name for name in names if name not in known]:
            raise InputError(f"The study has no feature '{unknown[0]}'. {suggest(unknown[0], known)}")
        cells = grid.cells() - since * len(grid.symbols)
        for name, matrix in self.features(since, names):
            with np.errstate(over="ignore"):
                column = matrix.astype("<f4", order="C").take(cells)
            column[np.isinf(column)] = np.nan
            yield name, column

    def feature_inputs(self, series: Mapping[str, Floats]) -> FeatureInputs:
        """What the plan's formulas read."""
        return FeatureInputs(self.market, self.eligible, self.frozen_from, series)

    def check(self) -> None:
        """Raise an InputError if the data cannot serve this instrument."""

    def findings(self) -> list[Finding]:
        """What a reader should know of how the data was used."""
        return list(self.feature_plan.left_out)

    def lapsed(self) -> list[Finding]:
        """A finding for each feature file, and the benchmark, that has stopped before the last bar."""
        inputs: list[FeatureTable | Benchmark] = [*self.files, *filter(None, [self.benchmark])]
        return [finding for each in inputs for finding in each.lapsed(self.market)]

    def horizon(self, label: str) -> int:
        """The bars from a label's entry to its exit, at the most."""
        horizon = horizon_of(label)
        assert horizon is not None
        return horizon

    def label(self, name: str, grid: Grid) -> Label:
        """A label on the grid's rows."""
        return forward_return(self.market, grid.bars(), grid.symbol, self.horizon(name), self.lag, self.fill)

    def past_labels(self, name: str, grid: Grid) -> Floats:
        """(rows, 2): the labels of the symbol's two previous steps, as known at each row's close."""
        known = np.full((len(grid), 2), np.nan, dtype=np.float32)
        for back in (1, 2):
            rows = slice(np.searchsorted(grid.step, back), None)
            earlier, now = grid.step_bars[grid.step[rows] - back], grid.bars(rows)
            known[rows, back - 1] = self.known_label(name, earlier, now, grid.symbol[rows])
        return known

    def known_label(self, name: str, earlier: Ints, now: Ints, symbol: Ints) -> Floats:
        """The label of a decision at bar `earlier` as known at the close of `now`: so far, if not yet settled."""
        return known_return(self.market, earlier, now, symbol, self.horizon(name), self.lag, self.fill)
