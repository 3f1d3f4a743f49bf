"""The data that features are computed from, and the formulas that read it."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from operator import attrgetter

import numpy as np

from ml4t_assets.arrays import Bools, Floats, Ints
from ml4t_assets.features.currencies import dollar_pairs
from ml4t_assets.features.formula import Formula, drop_infinities, over_history
from ml4t_assets.market.bars import Market
from ml4t_assets.market.benchmark import Benchmark
from ml4t_assets.market.groups import Groups

# What a formula's `needs` say of the study's other files.
BENCHMARK_NEED, GROUPS_NEED = "the benchmark", "the groups"
_DOLLAR_PAIR = "a major dollar pair, such as EURUSD"


@dataclass(frozen=True)
class FeatureInputs:
    """Everything that a feature may read.

    Attributes:
        eligible: (dates, symbols); the names that take part in each date's ranks, clips and averages.
        frozen_from: the holdout's first bar. No parameter is fitted on data from that bar on.
        series: market-wide series, one value per date, NaN where there is none.
        column: gives the (dates, symbols) matrix of a feature file's column, or of a plugin, by name.
    """

    market: Market
    eligible: Bools
    frozen_from: int
    series: Mapping[str, Floats] = field(default_factory=dict)
    groups: Groups | None = None
    benchmark: Benchmark | None = None
    column: Callable[[str], Floats] | None = None


def available(
    fields: frozenset[str], symbols: tuple[str, ...], series: frozenset[str], columns: Iterable[str] = ()
) -> frozenset[str]:
    """The needs of formulas that this data meets. Equal weights stand in for a benchmark."""
    pairs = [_DOLLAR_PAIR] if dollar_pairs(symbols) else []
    named = [*map(_symbol_need, symbols), *map(series_need, series), *map(column_need, columns)]
    return fields.union(named, pairs, [BENCHMARK_NEED, GROUPS_NEED])


def symbol_close(symbol: str) -> Formula:
    return Formula(_read_symbol, (symbol,), "inputs", _symbol_need(symbol))


def market_series(name: str) -> Formula:
    return Formula(_read_series, (name,), "inputs", series_need(name))


def supplied_column(name: str) -> Formula:
    """A feature file's column or a plugin. Unlike an input, it is kept while other steps need it."""
    return Formula(_call, (_COLUMN, name), "history", column_need(name))


def group_codes(column: str) -> Formula:
    """Each name's group under a column of the groups file, or −1."""
    return Formula(_read_codes, (column,), "inputs", GROUPS_NEED)


def of_symbol(values: Formula, symbol: str) -> Formula:
    """One symbol's values, for every name to read."""
    return _one_column(values, Formula(_read_position, (symbol,), "inputs", _symbol_need(symbol)))


def column_need(name: str) -> str:
    return f"the column {name}"


def _symbol_need(symbol: str) -> str:
    return f"the symbol {symbol}"


def series_need(name: str) -> str:
    return f"the series {name}"


def _read_symbol(inputs: FeatureInputs, symbol: str) -> Floats:
    return inputs.market.close[:, [inputs.market.symbols.index(symbol)]]


def _read_position(inputs: FeatureInputs, symbol: str) -> int:
    return inputs.market.symbols.index(symbol)


@over_history
def _one_column(values: Floats, position: int) -> Floats:
    return values[:, [position]] if values.shape[1] > 1 else values


def _call(column: Callable[[str], Floats], name: str) -> Floats:
    return column(name)


def _read_codes(inputs: FeatureInputs, column: str) -> Ints:
    assert inputs.groups is not None
    return inputs.groups.codes(column)


def _read_benchmark(inputs: FeatureInputs) -> Floats | None:
    return None if inputs.benchmark is None else inputs.benchmark.returns


def _read_series(inputs: FeatureInputs, name: str) -> Floats:
    return drop_infinities(np.array(inputs.series[name], dtype=np.float64).reshape(-1, 1))


def _read_dollar_prices(inputs: FeatureInputs) -> Floats:
    close = inputs.market.close
    pairs = dollar_pairs(inputs.market.symbols)
    return np.column_stack([close[:, pair] if side > 0 else 1 / close[:, pair] for pair, side in pairs])


def _attribute(path: str, need: str | None = None) -> Formula:
    return Formula(attrgetter(path), (), "inputs", need)


CLOSE = _attribute("market.close")
RAW_CLOSE = _attribute("market.raw_close")
OPEN = _attribute("market.open", "open")
HIGH = _attribute("market.high", "high")
LOW = _attribute("market.low", "low")
RAW_VOLUME = _attribute("market.volume", "volume")
ELIGIBLE = _attribute("eligible")
FROZEN_FROM = _attribute("frozen_from")
BENCHMARK_RETURNS = Formula(_read_benchmark, (), "inputs", BENCHMARK_NEED)
_COLUMN = _attribute("column")
# The dollar's price in each major currency: a column per pair, not per symbol.
DOLLAR_PRICES = Formula(_read_dollar_prices, (), "inputs", _DOLLAR_PAIR)
