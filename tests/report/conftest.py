import numpy as np
import polars as pl
import pytest

from tests.markets import random_prices
from tests.studies import small_study

HOSTILE = "</script><img src=x onerror=document.title='run'><b>x</b> & {{7*7}}"


@pytest.fixture(scope="session")
def hostile():
    return HOSTILE


@pytest.fixture(scope="session")
def finished(tmp_path_factory):
    """A study with every section, two eligibility groups, and markup in its names. It has been run."""
    folder, prices = tmp_path_factory.mktemp("finished"), random_prices()
    random = np.random.default_rng(1)
    prices.select("timestamp", "symbol", pl.Series(HOSTILE, random.normal(size=len(prices)))).write_parquet(
        folder / "own.parquet"
    )
    days = prices["timestamp"].unique().sort()
    factors = {"timestamp": days, "mkt": random.normal(0, 1, len(days)), "rf": np.full(len(days), 0.01)}
    pl.DataFrame(factors).write_parquet(folder / "factors.parquet")
    study = small_study(
        folder,
        labels=["fwd_ret_5d", "fwd_ret_1d"],
        features=["reversal", {"file": "own.parquet"}],
        folds={"count": 5, "train": 150, "validation": 30},
        models=[
            "zero",
            "ols",
            {"preset": "ols", "sample": "friday"},
            {"preset": "ipca", "max_rounds": 1, "factors": 2},
            {"name": "trees", "preset": "default_mse", "trees": 4, "checkpoint_every": 2},
        ],
        factors="factors.parquet",
        causal={"treatment": HOSTILE, "confounders": ["ret_1"], "placebos": 3},
        caveats=[HOSTILE],
    )
    return study, study.run()


@pytest.fixture(scope="session")
def report_data(finished):
    return finished[0].fitted().artifact("report").sources.data()
