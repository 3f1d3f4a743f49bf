"""Alpha158 against Qlib, and against KunQuant compiled beforehand.

Qlib takes minutes on 1,000 names, so only the large size gives it that many. Its time is linear in the names.
"""

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

import numpy as np
from KunQuant.Driver import KunCompilerConfig
from KunQuant.jit import cfake
from KunQuant.Op import Builder, Input, Output
from KunQuant.predefined.Alpha158 import AllData
from KunQuant.runner import KunRunner
from KunQuant.Stage import Function

from benchmarks.case import Case, Size, panel_shape
from benchmarks.qlib_features import KEPT_NAMES, qlib_on
from ml4t_assets.arrays import Floats
from ml4t_assets.features.catalog import FamilyChoice, FeatureInputs, compute_features, plan_features
from ml4t_assets.market.bars import Market
from ml4t_assets.parallel import cores

Values = dict[str, Floats]
_PRICES = ("open", "high", "low", "close", "volume")
# KunQuant waits for full windows.
_FULL_FROM = 61


def cases(size: Size) -> Iterator[Case]:
    n_dates, n_symbols, for_qlib = {
        "tiny": (100, 8, 8),
        "small": (4032, 1000, 120),
        "large": (4032, 1000, 1000),
    }[size]
    market = _market(n_dates, n_symbols)
    yield _case(market, 1, "KunQuant", _kunquant(market))
    market = _market(n_dates, for_qlib)
    with qlib_on(market) as qlib:
        yield _case(market, 30, "Qlib", qlib)


def _market(n_dates: int, n_symbols: int) -> Market:
    """Prices that float32 holds exactly, since both peers read them so."""
    rng, shape = np.random.default_rng(0), (n_dates, n_symbols)
    close = 100 * np.exp(np.cumsum(rng.normal(0, 0.015, shape), axis=0))
    opening, reach = close * np.exp(rng.normal(0, 0.006, shape)), np.exp(np.abs(rng.normal(0, 0.004, shape)))
    high, low = np.maximum(opening, close) * reach, np.minimum(opening, close) / reach
    matrices = (close, close, opening, high, low, rng.lognormal(13, 0.5, shape))
    dates, symbols = (
        np.busday_offset("2000-01-03", np.arange(n_dates)),
        tuple(f"S{n:04}" for n in range(n_symbols)),
    )
    return Market(dates, symbols, *(each.astype(np.float32).astype(np.float64) for each in matrices))


def _case(market: Market, goal: float, name: str, peer: Callable[[], Values]) -> Case:
    inputs = FeatureInputs(market, np.isfinite(market.close), len(market.dates))
    plan = plan_features([FamilyChoice(family="alpha158")], market.fields, market.symbols)

    def ours() -> Values:
        """Each feature is made whole and then let go, as when a study stores it."""
        return {name: values[:, :KEPT_NAMES].copy() for name, values in compute_features(plan, inputs)}

    return Case(f"Alpha158 against {name}", panel_shape(inputs.eligible), goal, ours, {name: peer}, _agree)


def _agree(ours: Values, theirs: Values) -> str:
    assert ours.keys() == theirs.keys()
    shares = {
        name: np.isclose(values, theirs[name][:, :KEPT_NAMES], rtol=1e-3, atol=1e-3)[_FULL_FROM:].mean()
        for name, values in ours.items()
    }
    assert not (differing := [name for name, share in shares.items() if share < 0.99]), differing
    return f"{np.mean(list(shares.values())):.3%} of values within 0.001"


@cache
def _compiled() -> Any:
    builder = Builder()
    with builder:
        prices = {name: Input(name) for name in _PRICES}
        data = AllData(**prices, amount=prices["close"])
        vwap = (prices["high"] + prices["low"] + prices["close"]) / 3
        own = [(name.upper(), prices[name]) for name in ("open", "high", "low")]
        config = {"kbar": {}, "price": {"windows": [0], "feature": [*own, ("VWAP", vwap)]}, "rolling": {}}
        for field, name in zip(*data.build(config), strict=True):
            Output(field, name)
    settings = KunCompilerConfig(dtype="double", input_layout="TS", output_layout="TS", partition_factor=4)
    return cfake.compileit(
        [("alpha158", Function(builder.ops), settings)], "alpha158", cfake.CppCompilerConfig()
    )


def _kunquant(market: Market) -> Callable[[], Values]:
    """In double precision, since in single its rolling regressions no longer agree."""
    module, executor = _compiled().getModule("alpha158"), KunRunner.createMultiThreadExecutor(cores())
    prices = {name: getattr(market, name) for name in _PRICES}
    return lambda: KunRunner.runGraph(executor, module, prices, 0, len(market.dates))
