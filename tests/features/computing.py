"""Run families on a market, and reshape markets for tests."""

from dataclasses import replace

import numpy as np
import polars as pl

from ml4t_assets.features.catalog import FamilyChoice, FeatureInputs, compute_features, plan_features
from ml4t_assets.features.text.entry import NamedFormula
from ml4t_assets.market.bars import Market
from ml4t_assets.market.universe import UniverseRules
from ml4t_assets.panel.dataset import Dataset

MATRICES = ("close", "raw_close", "open", "high", "low", "volume")


def computed(market, *families, eligible=None, frozen_from=10**6, series=None, since=0):
    series = series or {}
    choices = [FamilyChoice.model_validate(family) for family in families]
    plan = plan_features(choices, market.fields, market.symbols, frozenset(series))
    eligible = np.isfinite(market.close) if eligible is None else eligible
    pairs = list(compute_features(plan, FeatureInputs(market, eligible, frozen_from, series), since))
    assert sorted(name for name, _ in pairs) == sorted(plan.names)
    return dict(pairs)


def closes_only(close, symbols=None):
    close = np.asarray(close, dtype=float).reshape(len(close), -1)
    symbols = symbols or tuple(f"S{number}" for number in range(close.shape[1]))
    return Market(np.busday_offset("2015-01-02", np.arange(len(close))), symbols, close, close)


def changed(market, change):
    """The market with `change` applied to each of its matrices."""
    return replace(market, **{name: np.ascontiguousarray(change(getattr(market, name))) for name in MATRICES})


def dataset_of(market, formulas=None, families=(), files=(), expressions=(), **others):
    """A study's data, in which names priced under 40 are not eligible."""
    return Dataset(
        market,
        UniverseRules(min_price=40),
        members=None,
        lag=1,
        fill="close",
        families=[FamilyChoice.model_validate(family) for family in families],
        files=files,
        expressions=expressions,
        frozen_from=10**6,
        formulas=[NamedFormula(name=name, formula=text) for name, text in (formulas or {}).items()],
        **others,
    )


def group_table(market):
    """Three sectors and two regions. S001 changes sector on bar 60, and S002 has none."""
    rows = [
        (market.dates[0].item(), symbol, None if number == 2 else "abc"[number % 3], "xy"[number // 5 % 2])
        for number, symbol in enumerate(market.symbols)
    ]
    rows.append((market.dates[60].item(), "S001", "a", "x"))
    return pl.DataFrame(rows, schema=["timestamp", "symbol", "sector", "region"], orient="row")


def earnings_table(market):
    """A figure for each name every 20 bars, from bar 10 on."""
    days, symbols = market.dates[10::20], market.symbols
    earnings = np.random.default_rng(5).normal(2, 1, len(days) * len(symbols))
    return pl.DataFrame(
        {"timestamp": np.repeat(days, len(symbols)), "symbol": symbols * len(days), "earnings": earnings}
    )
