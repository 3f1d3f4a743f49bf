"""The real markets on which books are compared, and their walk-forward forecasts."""

import shutil
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import polars as pl
import yaml

from benchmarks.case import DATA
from benchmarks.splice import spliced
from ml4t_assets import Study
from ml4t_assets.market.reading import load_prices

HORIZONS = (5, 21)


@dataclass(frozen=True)
class Source:
    """A market, the first year that is held out, and the study that forecasts both periods.

    Attributes:
        later: a file of adjusted closes that overlaps the end of `prices` and continues it.
        until: the prices are cut before this year.
    """

    prices: str
    holdout: int
    folds: dict[str, int]
    study: dict[str, Any] = field(default_factory=dict)
    later: str | None = None
    until: int | None = None


_RIDGE_AND_ONE_BOOSTER = [
    {"name": "ranked_ridge", "preset": "ridge_1e5", "target": "rank"},
    {"name": "ranked_gbm_31", "preset": "slow_31", "target": "rank"},
    {"name": "blend", "ensemble": ["ranked_ridge", "ranked_gbm_31"]},
]
MARKETS = {
    "etfs": Source("etfs.parquet", 2019, {"count": 10, "train": 2520, "validation": 252}),
    "csi300": Source(
        "csi300.parquet",
        2017,
        {"count": 8, "train": 2520, "validation": 240},
        {"universe": {"members": str(DATA.resolve() / "csi300_members.csv")}},
    ),
    "sp500": Source("sp500_with_delisted.parquet", 2017, {"count": 3, "train": 2520, "validation": 252}),
    "stocks": Source(
        "us_equities",
        2019,
        {"count": 8, "train": 1260, "validation": 252},
        {"universe": {"min_price": 5, "min_dollar_volume": 1e6}, "models": _RIDGE_AND_ONE_BOOSTER},
    ),
}
# Nothing in the optimiser was chosen on the currencies, or on any year from 2021.
LATER_MARKETS = {
    "later_etfs": Source(
        "etfs.parquet", 2021, {"count": 10, "train": 2520, "validation": 252}, later="etfs_recent.parquet"
    ),
    "later_stocks": Source(
        "us_equities",
        2021,
        {"count": 8, "train": 1260, "validation": 252},
        {"models": _RIDGE_AND_ONE_BOOSTER},
        later="us_equities_recent.parquet",
    ),
    "currencies": Source("fx.parquet", 2021, {"count": 10, "train": 2520, "validation": 256}),
}
# Years before all of those.
EARLIER_MARKETS = {
    "earlier_etfs": Source("etfs.parquet", 2006, {"count": 7, "train": 2520, "validation": 252}, until=2011),
    "earlier_stocks": Source(
        "us_equities",
        2009,
        {"count": 6, "train": 1260, "validation": 252},
        MARKETS["stocks"].study,
        until=2013,
    ),
    "earlier_currencies": Source(
        "fx.parquet", 2007, {"count": 11, "train": 2520, "validation": 256}, until=2016
    ),
}
SOURCES = MARKETS | LATER_MARKETS | EARLIER_MARKETS


def prices_of(name: str, folder: Path) -> Path:
    """The market's price file. One that is cut, or joined from two, is kept in `folder`."""
    source, kept = SOURCES[name], folder.resolve() / f"{name}.parquet"
    path = DATA.resolve() / source.prices
    if not (source.later or source.until):
        return path
    if not kept.exists():
        folder.mkdir(parents=True, exist_ok=True)
        prices = _survivors(spliced(path, DATA / source.later)) if source.later else load_prices(path).table
        prices.filter(pl.col("timestamp").dt.year() < (source.until or 9999)).write_parquet(kept)
    return kept


def _survivors(prices: pl.DataFrame) -> pl.DataFrame:
    """The other names end only because the later file lacks them."""
    return prices.filter(pl.col("timestamp").max().over("symbol") == pl.col("timestamp").max())


def forecasts_of(name: str, folder: Path) -> pl.DataFrame:
    """The default blend's, refitted once a year. They take some minutes, and so are kept."""
    path, source = folder / f"{name}.forecasts.parquet", SOURCES[name]
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        labels = [f"fwd_ret_{horizon}d" for horizon in HORIZONS]
        settings = {"name": name, "prices": str(prices_of(name, folder)), "labels": labels}
        settings |= {"holdout": "none", "folds": source.folds, **source.study}
        (folder / f"{name}.yaml").write_text(yaml.safe_dump(settings))
        study = Study.load(folder / f"{name}.yaml", workspace=folder / name)
        study.run(until="predictions")
        columns = "label, config, timestamp, symbol, prediction"
        joined = "predictions JOIN prediction_sets USING (prediction_hash)"
        study.sql(f"SELECT {columns} FROM {joined} WHERE config = 'blend'").write_parquet(path)
        shutil.rmtree(folder / name)
    return pl.read_parquet(path).filter(pl.col("config") == "blend")
