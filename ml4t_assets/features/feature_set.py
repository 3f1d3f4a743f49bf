"""All of a study's features: built-in families, feature files, plugins and written formulas."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from typing import TYPE_CHECKING

from ml4t_assets.arrays import Floats
from ml4t_assets.errors import InputError
from ml4t_assets.features.catalog import FeaturePlan, readable_features
from ml4t_assets.features.engine import evaluate
from ml4t_assets.features.expressions import PRICE_COLUMNS, Expression, columns_read, expression_features
from ml4t_assets.features.files import FeatureTable
from ml4t_assets.features.formula import Features, Formula
from ml4t_assets.features.inputs import FeatureInputs, available, supplied_column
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
            *(expression.name for expression in self.expressions),
            *sorted(each.name for each in self.written),
        ]

    @cached_property
    def formulas(self) -> Features:
        """The built-in features and the written ones."""
        texts = {each.name: each.formula for each in self.written}
        return {
            **self.plan.formulas,
            **{name: self.namespace.compile(text, [name]) for name, text in texts.items()},
        }

    @cached_property
    def namespace(self) -> "Namespace":
        """What a written formula may read."""
        return self._namespace([each.name for each in self.expressions], self.written)

    @cached_property
    def read_by_plugins(self) -> Features:
        """The numeric columns that the plugins read, beyond the prices and each other."""
        if not self.expressions:
            return {}
        namespace = self._namespace()
        found = {name: namespace.find(name) for name in self._plugin_names if name not in self._group_names}
        return {
            name: formula for name, formula in found.items() if formula and formula.needs <= self._present
        }

    @property
    def groups_read_by_plugins(self) -> list[str]:
        return [name for name in self._plugin_names if name in self._group_names]

    def check(self) -> None:
        """Raise an InputError for a name used twice, a faulty formula or a faulty plugin."""
        if twice := [name for name, count in Counter(self.names).items() if count > 1]:
            raise InputError(
                f"Two features are called '{twice[0]}'. Rename the column, the formula or the plugin function."
            )
        if clashing := [each.name for each in self.written if each.name in PRICE_COLUMNS]:
            raise InputError(f"The formula '{clashing[0]}' has the name of a price column. Rename it.")
        for name in sorted(each.name for each in self.written):
            self.namespace.find(name)
        stand_ins = dict.fromkeys(self.read_by_plugins, self.base.market.close)
        list(self._run_plugins(stand_ins, _TRIAL_BARS))

    def compute(self, names: Collection[str] | None = None, since: int = 0) -> Iterator[tuple[str, Floats]]:
        """These features, or all, as (dates, symbols) matrices from bar `since` on.

        They come one at a time: the files' columns, the plugins, and then the rest in the order given.
        """
        names = dict.fromkeys(self.names if names is None else names)
        for name, matrix in self._supplied(names):
            yield name, matrix[since:]
        yield from self.evaluate(
            {name: self.formulas[name] for name in names if name in self.formulas}, since
        )

    def evaluate(self, formulas: Mapping[str, Formula], since: int = 0) -> Iterator[tuple[str, Floats]]:
        """Any formulas, on this study's data."""
        return evaluate(formulas, self._inputs, since)

    def _supplied(self, names: Collection[str]) -> Iterator[tuple[str, Floats]]:
        for file in self.files:
            if not set(names).isdisjoint(file.names):
                others = [name for name in file.names if name not in names]
                yield from replace(file, table=file.table.drop(others)).as_known(self.base.market)
        if any(each.name in names for each in self.expressions):
            columns = dict(self.evaluate(self.read_by_plugins))
            yield from ((name, matrix) for name, matrix in self._run_plugins(columns) if name in names)

    def _run_plugins(
        self, columns: Mapping[str, Floats], bars: int | None = None
    ) -> Iterator[tuple[str, Floats]]:
        base, names = self.base, self.groups_read_by_plugins
        groups = {name: (base.groups.codes(name), base.groups.names(name)) for name in names if base.groups}
        return expression_features(self.expressions, base.market, base.eligible, columns, groups, bars)

    @cached_property
    def _inputs(self) -> FeatureInputs:
        series = {name: matrix[:, 0] for name, matrix in self._supplied(self._series_names)}
        return replace(self.base, series=series, column=lambda name: next(self._supplied([name]))[1])

    def _namespace(self, plugins: Sequence[str] = (), written: Sequence[NamedFormula] = ()) -> "Namespace":
        # It loads the compiled kernels, which reading a study must not.
        from ml4t_assets.features.text.compiler import Namespace

        return Namespace(
            features={
                **self.plan.formulas,
                **{name: supplied_column(name) for name in (*self._columns, *plugins)},
            },
            written={each.name: each.formula for each in written},
            built_in=cache(partial(readable_features, self.spacing)),
            groups=self._group_names,
            present=self._present,
        )

    @cached_property
    def _present(self) -> frozenset[str]:
        market, columns = self.base.market, [*self._columns, *(each.name for each in self.expressions)]
        return available(market.fields, market.symbols, self._series_names, columns)

    @cached_property
    def _plugin_names(self) -> list[str]:
        return columns_read(self.expressions, [*self._columns, *self._group_names])

    @property
    def _columns(self) -> list[str]:
        return [name for file in self.files for name in file.names]

    @property
    def _series_names(self) -> frozenset[str]:
        return frozenset(name for file in self.files if file.market_wide for name in file.names)

    @property
    def _group_names(self) -> tuple[str, ...]:
        return self.base.groups.columns if self.base.groups else ()
