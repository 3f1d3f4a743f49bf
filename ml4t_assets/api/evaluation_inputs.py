"""The options of `evaluate`, checked, and the files beside the prices that they name."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from pydantic import Field

from ml4t_assets.backtest.entries import BUILT_IN_RULES, Portfolio
from ml4t_assets.backtest.settings import Strategy
from ml4t_assets.errors import InputError
from ml4t_assets.findings import Finding
from ml4t_assets.market.bars import Market
from ml4t_assets.market.benchmark import Benchmark
from ml4t_assets.market.groups import Groups
from ml4t_assets.market.reading import Layout, Source, load_benchmark, load_groups, load_weights
from ml4t_assets.market.symbols import unmatched
from ml4t_assets.plugins import Plugin
from ml4t_assets.settings import Settings
from ml4t_assets.study.files import BenchmarkEntry
from ml4t_assets.study.plugin_files import load_all, portfolio_plugin
from ml4t_assets.study.validation import validate
from ml4t_assets.study.yaml_text import parse_yaml

MAX_BARS = 9999


class Options(Settings):
    horizon: int = Field(ge=1, le=MAX_BARS)
    lag: int = Field(ge=0, le=MAX_BARS)
    rebalance: int | None = Field(ge=1, le=MAX_BARS)
    top_k: int | None = Field(ge=1, le=1_000_000)
    long_short: bool
    portfolio: Portfolio | None

    def strategy(self) -> Strategy:
        if self.portfolio and self.top_k:
            raise InputError(
                "Give either a portfolio or top_k. As a portfolio, that is {rule: top_k, k: ...}."
            )
        if self.portfolio:
            return self.portfolio.strategy(long_short=self.long_short)
        if self.top_k:
            return Strategy(top_k=self.top_k, long_short=self.long_short)
        return Strategy(portfolio="demeaned", long_short=True)


class _BenchmarkOption(Settings):
    benchmark: BenchmarkEntry


def portfolio_entry(portfolio: Mapping[str, Any] | str | Plugin | None) -> Any:
    """The entry as a study would have it."""
    if isinstance(portfolio, Plugin):
        return {"rule": portfolio.function.__name__}
    if isinstance(portfolio, str):
        return parse_yaml(portfolio, "The portfolio")
    return portfolio and dict(portfolio)


def plugin_function(
    strategy: Strategy, portfolio: Any, files: Iterable[str | Path]
) -> Callable[..., Any] | None:
    """The user's function that the strategy names, if it names one."""
    if isinstance(portfolio, Plugin):
        return portfolio.function
    if strategy.plugin is None:
        return None
    found = load_all(Path(file) for file in files)
    return portfolio_plugin(strategy.plugin.name, found, BUILT_IN_RULES).plugin.function


def read_groups(source: Source | None, market: Market) -> tuple[Groups | None, list[Finding]]:
    if source is None:
        return None, []
    read = load_groups(source)
    return Groups.on(read.table, market), [*read.findings, *unmatched(read.table, market.symbols, "Groups")]


def read_benchmark(
    given: Source | Mapping[str, Any] | None, market: Market
) -> tuple[Benchmark | None, list[Finding]]:
    """From a file or frame of prices, or from a study's `benchmark` entry, which may be YAML text."""
    if given is None:
        return None, []
    if isinstance(given, str) and given.startswith("{"):
        given = parse_yaml(given, "The benchmark")
    layout = Layout()
    if isinstance(given, Mapping):
        named = {key: str(value) if isinstance(value, Path) else value for key, value in given.items()}
        entry = validate(_BenchmarkOption, {"benchmark": named}, "evaluate").benchmark
        given, layout = entry.file, entry.layout()
        if entry.holds == "weights":
            read = load_weights(given, layout)
            lacking = unmatched(read.table, market.symbols, "Benchmark weights")
            return Benchmark.from_weights(read.table, market), [*read.findings, *lacking]
    read = load_benchmark(given, layout)
    return Benchmark.from_prices(read.table, market), list(read.findings)
