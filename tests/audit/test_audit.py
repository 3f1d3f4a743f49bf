import re
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from ml4t_assets.audit.guard import refuse_look_ahead
from ml4t_assets.audit.plugins import leaking_plugins
from ml4t_assets.audit.refitting import one_of_each_kind
from ml4t_assets.audit.study import audit_study
from ml4t_assets.errors import InputError
from ml4t_assets.features.catalog import FAMILIES
from ml4t_assets.market import universe
from ml4t_assets.models.catalog import KINDS
from ml4t_assets.models.linear.least_squares import Ols
from ml4t_assets.panel import dataset
from ml4t_assets.study.shipped import presets
from tests.in_process import invoke
from tests.markets import random_prices
from tests.studies import small_study, write_study

PRICES = random_prices(ragged=True)
HEAD = """
import numpy as np
import polars as pl
from sklearn.linear_model import Ridge
from ml4t_assets import date_feature, estimator, feature
close = pl.col("close")
ret = close.pct_change()
month = pl.col("timestamp").dt.month()
"""
HONEST = {
    "own_mean": "close / close.rolling_mean(20)",
    "own_z": "(ret - ret.rolling_mean(20, min_samples=5)) / ret.rolling_std(20, min_samples=5)",
    "own_skew": "ret.rolling_skew(30)",
    "own_corr": "pl.rolling_corr(ret, pl.col('volume'), window_size=15)",
    "own_ewm": "ret.ewm_std(span=10)",
    "own_peak": "close / close.cum_max()",
    "own_filled": "close.forward_fill().pct_change(5)",
    "own_bridged": "close.interpolate().pct_change()",  # A row with a price closes every gap before it.
    "own_weekday": "pl.col('timestamp').dt.weekday()",
}
LEAKY = {
    "shifted_label": "close.shift(-6) / close.shift(-1) - 1",
    "centred_window": "close / close.rolling_mean(11, center=True)",
    "full_sample_z": "(ret - ret.mean()) / ret.std()",
    "small_leak": "ret + 1e-7 * ret.shift(-1).fill_null(0)",
    "all_time_high": "close / close.max()",
    "filled_warm_up": "ret.rolling_std(5).fill_null(strategy='backward')",
    "rows_to_come": "close.count()",
    "each_months_first": "pl.when(month != month.shift()).then(close.shift(-2) / close).forward_fill()",
    "each_years_first": "pl.when(month < month.shift()).then(ret.shift(-1)).otherwise(ret)",
}
MODELS = """
@date_feature
def own_rank():
    return pl.col("own_mean").rank() / pl.len()

class Normalising(Ridge):
    def predict(self, features):
        return super().predict(features / features.std(axis=0).clip(1e-6))

class Counting(Ridge):
    def predict(self, features):
        return super().predict(features) * len(features)

@estimator
def honest():
    return Ridge()

@estimator
def normalising():
    return Normalising()

@estimator
def counting():
    return Counting()

@estimator
def broken():
    return Ridge(alpha=-1)
"""


def with_plugin(folder, features, /, **changes):
    functions = "".join(f"@feature\ndef {name}():\n    return {body}\n" for name, body in features.items())
    (folder / "own.py").write_text(HEAD + functions + MODELS)
    chosen = {"plugins": ["own.py"], "features": ["reversal", *features, "own_rank"]}
    return small_study(folder, PRICES, **chosen | changes)


def test_planted_leaks_are_named_and_nothing_else(tmp_path):
    with_plugin(tmp_path, HONEST | LEAKY, models=["ols", "honest", "normalising", "counting"])
    done = invoke("audit", tmp_path / "study.yaml", "--workspace", tmp_path / "storage", "--json")
    assert done.status == 1 and not done.json()["unchecked"]
    assert sorted(leak["name"] for leak in done.json()["leaks"]) == sorted(
        [*LEAKY, "normalising", "counting"]
    )
    assert not (tmp_path / "storage").exists()


def test_a_clean_study_passes_and_a_model_that_cannot_be_fitted_does_not(tmp_path):
    with_plugin(tmp_path, HONEST, models=["ols", "honest"])
    done = invoke("audit", tmp_path / "study.yaml")
    assert done.status == 0 and "No look-ahead found." in done.out
    done = invoke("audit", tmp_path / "study.yaml", "--set", "models=[broken]")
    assert done.status == 1 and "Could not be checked (1):\n  broken" in done.out


def test_the_quick_guard_refuses_the_same_features(tmp_path):
    refuse_look_ahead(with_plugin(tmp_path, HONEST).fitted().data.validation)
    with pytest.raises(InputError) as error:
        refuse_look_ahead(with_plugin(tmp_path, HONEST | LEAKY).fitted().data.validation)
    assert {name for name in HONEST | LEAKY if f"'{name}' looks ahead" in str(error.value)} == set(LEAKY)


def test_supplied_columns_that_know_the_future_are_flagged(tmp_path):
    def forward(first, last):
        return (pl.col("close").shift(-last) / pl.col("close").shift(-first) - 1).over("symbol")

    noise = pl.Series(np.random.default_rng(1).normal(0, 0.033, len(PRICES)))
    keyed = ("timestamp", "symbol")
    columns = {"label": -forward(1, 6), "tomorrow": forward(0, 1), "strong": forward(1, 6) + 12 * noise}
    PRICES.select(*keyed, **columns, past=forward(-5, 0)).write_parquet(tmp_path / "f.parquet")
    PRICES.select(*keyed, score=forward(1, 6) + noise).write_csv(tmp_path / "oracle.csv")
    PRICES.select(*keyed, score=noise).write_csv(tmp_path / "vendor.csv")
    models = ["ols", *({"name": name, "scores": f"{name}.csv"} for name in ("oracle", "vendor"))]

    def flagged(lag):
        study = small_study(tmp_path, PRICES, features=[{"file": "f.parquet", "lag": lag}], models=models)
        return {leak.name: leak.reason for leak in audit_study(study.fitted().data).leaks}

    found = flagged(0)
    assert found.keys() == {"label", "tomorrow", "oracle"}
    assert "fwd_ret_5d is -0.99" in found["label"] and "next bar's return is +1.00" in found["tomorrow"]
    assert flagged(6).keys() == {"oracle"}

    study = write_study(tmp_path, PRICES, features=[{"file": "f.parquet"}], models=models)
    done = invoke("run", study, "--workspace", tmp_path / "unused")
    assert done.status == 2 and not (tmp_path / "unused").exists()
    assert set(re.findall(r"'(\w+)' looks ahead", done.err)) == found.keys()
    trusting = small_study(
        tmp_path, PRICES, features=[{"file": "f.parquet"}], models=models, trusted=[*found]
    )
    refuse_look_ahead(trusting.fitted().data.validation)


def test_a_plugin_is_tested_with_the_columns_that_it_reads(tmp_path):
    PRICES.select("timestamp", "symbol", size="volume").write_parquet(tmp_path / "f.parquet")
    features = {"own_mean": "pl.col('size').rolling_mean(3)", "next_size": "pl.col('size').shift(-1)"}
    study = with_plugin(tmp_path, features, features=[{"file": "f.parquet"}, *features, "own_rank"])
    assert [fault.name for fault in leaking_plugins(study.fitted().data.validation.dataset.feature_set)] == [
        "next_size"
    ]


NAMED_SETS = ["us_equities", "etfs", "fx"]


@pytest.mark.parametrize(
    "families", [sorted(FAMILIES.keys() - set(NAMED_SETS)), *([name] for name in NAMED_SETS)]
)
def test_every_shipped_family_passes(tmp_path, families):
    named = {"S000": "SPY", "S001": "TLT", "S002": "EURUSD"}
    prices = PRICES.with_columns(pl.col("symbol").replace(named))
    days = prices["timestamp"].unique().sort()
    yields = dict(
        zip(("yield_10y", "yield_2y"), np.random.default_rng(0).normal(2, 1, (2, len(days))), strict=True)
    )
    pl.DataFrame({"timestamp": days, **yields}).write_csv(tmp_path / "yields.csv")
    short = {"burn_in": 100, "refit": 400, "d": 0.95}
    features = [
        {"family": name, **{k: v for k, v in short.items() if k in FAMILIES[name]}} for name in families
    ]
    study = small_study(
        tmp_path,
        prices,
        features=[*features, {"file": "yields.csv"}],
        universe={"min_price": 40},
        models=["ols"],
    )
    audit = audit_study(study.fitted().data)
    assert audit.passed, audit
    assert len(audit.features) > 30


def test_every_kind_of_model_is_fitted_once_and_passes(tmp_path):
    families = sorted({preset.family for preset in presets().values()})
    whole = small_study(
        tmp_path, random_prices(8, 800), models=families, holdout="none", folds={"count": 1, "validation": 20}
    )
    kinds = one_of_each_kind(whole.definition)
    assert sorted(config.model for config in kinds) == sorted(KINDS)
    # The networks that differ in how they read rows; importing Darts alone takes seconds.
    kept = [config for config in kinds if not config.kind.neural or config.model in ("nlinear", "cae", "sdf")]
    audit = audit_study(
        replace(whole, definition=replace(whole.definition, configs=tuple(kept))).fitted().data
    )
    assert audit.passed, audit
    assert len(audit.models) == len(kept)


def test_built_in_code_that_looked_ahead_would_be_caught(tmp_path, monkeypatch):
    def survivors(market, rules, members):
        return universe.eligibility(market, rules, members) & np.isfinite(market.close[-1])

    study, predict = write_study(tmp_path, PRICES, features=["oscillators"]), Ols.predict
    monkeypatch.setattr(dataset, "eligibility", survivors)
    monkeypatch.setattr(Ols, "predict", lambda *a, **k: (found := predict(*a, **k)) - found.mean())
    assert {leak["name"] for leak in invoke("audit", study, "--json").json()["leaks"]} == {
        "eligibility",
        "ols",
    }
