"""All of a study's features: built-in families, feature files, plugins and written formulas."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from typing import TYPE_CHECKING

from ml4t_assets.arrays import Floats, Ints
from ml4t_assets.errors import InputError
from ml4t_assets.features.catalog import FeaturePlan, readable_features
from ml4t_assets.features.definition import FeatureDefinition, describe_steps
from ml4t_assets.features.engine import evaluate
from ml4t_assets.features.expressions import PRICE_COLUMNS, Expression, columns_read, expression_features
from ml4t_assets.features.files import FeatureTable
from ml4t_assets.features.formula import Features, Formula
from ml4t_assets.features.inputs import (
    BENCHMARK_NEED,
    GROUPS_NEED,
    FeatureInputs,
    available,
    column_need,
    group_codes,
    series_need,
    supplied_column,
)
from ml4t_assets.features.spacing import Spacing
from ml4t_assets.features.text.entry import NamedFormula

if TYPE_CHECKING:
    from ml4t_assets.features.text.compiler import Namespace

_TRIAL_BARS = 30


@dataclass(frozen=True)
class FeatureSet:
    """Formulas may read every other feature. Plugins may read all but the formulas and later plugins.

    Attributes:
        base: the market, its groups and its benchmark. The feature files and plugins are added to it here.
    """

    plan: FeaturePlan
    files: Sequence[FeatureTable]
    expressions: Sequence[Expression]
    written: Sequence[NamedFormula]
    base: FeatureInputs
    spacing: Spacing

    @property
    def names(self) -> list[str]:
        """In the order of a model's columns, which does not follow the order of the study's list."""
        files = sorted(file.names for file in self.files)
        return [
            *self.plan.names,
            *(name for names in files for name in names),
            *self._plugins,
            *sorted(each.name for each in self.written),
        ]

    @cached_property
    def namespace(self) -> "Namespace":
        """What a written formula may read."""
        return self._namespace(self._plugins, self.written)

    def definitions(self) -> list[FeatureDefinition]:
        """In the order of `names`."""
        blocks = {name: self.plan.families.get(name, "instrument") for name in self.plan.names}
        blocks |= {name: f"file:{file.names[0]}" for file in self.files for name in file.names}
        return [
            self.define(name, self._formula(name), blocks.get(name, f"own:{name}")) for name in self.names
        ]

    def define(self, name: str, formula: Formula, block: str = "") -> FeatureDefinition:
        """The definition of any formula on this study's data. It covers what the plugins in it read."""
        plugins = self._with_earlier(each for each in self._plugins if column_need(each) in formula.needs)
        formulas = [
            formula,
            *self._numbers_read(plugins).values(),
            *map(group_codes, self._groups_read(plugins)),
        ]
        sources = {BENCHMARK_NEED: "benchmark", GROUPS_NEED: "groups"} | {
            need(column): f"features:{number}"
            for number, file in enumerate(self.files)
            for column in file.names
            for need in (column_need, series_need)
        }
        reads = {sources[need] for each in formulas for need in each.needs if need in sources}
        reads |= {f"plugin:{each.name}" for each in plugins}
        return FeatureDefinition(name, block, *describe_steps(formulas), tuple(sorted(reads)))

    def check(self) -> None:
        """Raise an InputError for a name used twice, a faulty formula or a faulty plugin."""
        if twice := [name for name, count in Counter(self.names).items() if count > 1]:
            raise InputError(
                f"Two features are called '{twice[0]}'. Rename the column, the formula or the plugin function."
            )
        if clashing := [each.name for each in self.written if each.name in PRICE_COLUMNS]:
            raise InputError(f"The formula '{clashing[0]}' has the name of a price column. Rename it.")
        for name in self.names:
            self._formula(name)
        base, plugins = self.base, self.expressions
        inputs = dict.fromkeys(self._numbers_read(plugins), base.market.close), self._group_columns(plugins)
        list(expression_features(plugins, base.market, base.eligible, *inputs, bars=_TRIAL_BARS))

    def compute(self, names: Collection[str] | None = None, since: int = 0) -> Iterator[tuple[str, Floats]]:
        """These features, or all, as (dates, symbols) matrices from bar `since` on.

        They come one at a time: each file's columns, the plugins, and then the rest in the order given.
        """
        names = dict.fromkeys(self.names if names is None else names)
        for name, matrix in self._supplied(names):
            yield name, matrix[since:]
        supplied = {*self._columns, *self._plugins}
        yield from self.evaluate({name: self._formula(name) for name in names if name not in supplied}, since)

    def evaluate(self, formulas: Mapping[str, Formula], since: int = 0) -> Iterator[tuple[str, Floats]]:
        """Any formulas, on this study's data."""
        return evaluate(formulas, self._inputs, since)

    def plugin_inputs(
        self, plugins: Sequence[Expression]
    ) -> tuple[dict[str, Floats], dict[str, tuple[Ints, Sequence[str]]]]:
        """The `columns` and `groups` that `expression_features` needs for these plugins."""
        return dict(self.evaluate(self._numbers_read(plugins))), self._group_columns(plugins)

    def _formula(self, name: str) -> Formula:
        if name in self.plan.formulas:
            return self.plan.formulas[name]
        is_written = any(each.name == name for each in self.written)
        return self.namespace.compiled(name) if is_written else supplied_column(name)

    def _supplied(self, names: Collection[str]) -> Iterator[tuple[str, Floats]]:
        for file in self.files:
            if not set(names).isdisjoint(file.names):
                others = [name for name in file.names if name not in names]
                yield from replace(file, table=file.table.drop(others)).as_known(self.base.market)
        if plugins := self._with_earlier(name for name in self._plugins if name in names):
            base, inputs = self.base, self.plugin_inputs(plugins)
            computed = expression_features(plugins, base.market, base.eligible, *inputs)
            yield from ((name, matrix) for name, matrix in computed if name in names)

    def _group_columns(self, plugins: Sequence[Expression]) -> dict[str, tuple[Ints, Sequence[str]]]:
        groups, names = self.base.groups, self._groups_read(plugins)
        return {name: (groups.codes(name), groups.names(name)) for name in names if groups}

    def _with_earlier(self, names: Iterable[str]) -> list[Expression]:
        """These plugins and the earlier ones that they read, in their order."""
        wanted = set(names)
        for name in reversed(self._plugins):
            if name in wanted:
                wanted |= self._read_by[name]
        return [each for each in self.expressions if each.name in wanted]

    def _numbers_read(self, plugins: Sequence[Expression]) -> Features:
        """The feature files' columns and built-in features that these plugins read."""
        names = {name for each in plugins for name in self._read_by[each.name]}
        others = sorted(names - {*self._plugins, *self._group_names})
        found = {name: self._plugins_namespace.find(name) for name in others}
        return {
            name: formula for name, formula in found.items() if formula and formula.needs <= self._present
        }

    def _groups_read(self, plugins: Sequence[Expression]) -> list[str]:
        return [
            name for name in self._group_names if any(name in self._read_by[each.name] for each in plugins)
        ]

    @cached_property
    def _read_by(self) -> dict[str, set[str]]:
        return columns_read(self.expressions, [*self._columns, *self._group_names])

    @cached_property
    def _plugins_namespace(self) -> "Namespace":
        return self._namespace((), ())

    def _namespace(self, plugins: Sequence[str], written: Sequence[NamedFormula]) -> "Namespace":
        # It loads the compiled kernels, which reading a study must not.
        from ml4t_assets.features.text.compiler import Namespace

        supplied = {name: supplied_column(name) for name in (*self._columns, *plugins)}
        return Namespace(
            features={**self.plan.formulas, **supplied},
            written={each.name: each.formula for each in written},
            built_in=cache(partial(readable_features, self.spacing)),
            groups=self._group_names,
            present=self._present,
        )

    @cached_property
    def _inputs(self) -> FeatureInputs:
        series = {name: matrix[:, 0] for name, matrix in self._supplied(self._series_names)}
        return replace(self.base, series=series, column=lambda name: next(self._supplied([name]))[1])

    @cached_property
    def _present(self) -> frozenset[str]:
        market = self.base.market
        return available(market.fields, market.symbols, self._series_names, [*self._columns, *self._plugins])

    @property
    def _plugins(self) -> list[str]:
        return [each.name for each in self.expressions]

    @property
    def _columns(self) -> list[str]:
        return [name for file in self.files for name in file.names]

    @property
    def _series_names(self) -> frozenset[str]:
        return frozenset(name for file in self.files if file.market_wide for name in file.names)

    @property
    def _group_names(self) -> tuple[str, ...]:
        return self.base.groups.columns if self.base.groups else ()
