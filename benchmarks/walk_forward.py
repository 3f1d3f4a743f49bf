"""A menu of linear and LightGBM presets over several folds, against the loop that one would write by hand.

Our side is a whole run in an empty workspace: it reads the file, builds the features, goes through Dagster and
stores everything. The loop is handed the finished features and stores nothing. Both end with every IC.
"""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import Any

import numpy as np
import polars as pl
import yaml
from sklearn.linear_model import ElasticNet, Ridge

from benchmarks.case import DATA, Case, Size
from benchmarks.fold import Fold, Presets, presets
from benchmarks.gbm import plain_checkpoints, plain_fit
from benchmarks.linear import standardised
from ml4t_assets import Study
from ml4t_assets.arrays import Floats
from ml4t_assets.features.catalog import FamilyChoice
from ml4t_assets.folds import FoldSettings, walk_forward
from ml4t_assets.market.bars import Market
from ml4t_assets.market.reading import load_prices
from ml4t_assets.market.universe import UniverseRules
from ml4t_assets.panel.dataset import Dataset
from ml4t_assets.panel.rows import training_rows
from tests.markets import random_prices

LABEL = "fwd_ret_5d"
FAMILIES = ("momentum", "volatility", "trend", "oscillators")
BOOSTERS = ("leaves_7_mse", "leaves_31_huber")
FOLDS = {
    "tiny": FoldSettings(count=2, train=150, validation=60),
    "small": FoldSettings(count=4, train=1260, validation=252),
    "large": FoldSettings(count=8, train=2520, validation=252),
}
IC_TOLERANCE = 0.003

# The mean daily IC by preset and checkpoint.
Ics = dict[tuple[str, int | None], float | None]


def cases(size: Size) -> Iterator[Case]:
    folds, menu = FOLDS[size], presets("linear") | {name: presets("gbm")[name] for name in BOOSTERS}
    if size == "tiny":
        menu = {name: menu[name] for name in ("ols", "ridge_1e4", "enet_f200")}
        menu["leaves_7_mse"] = presets("gbm")["leaves_7_mse"] | {"trees": 10, "checkpoint_every": 5, "l1": 0}
    real = size != "tiny" and (DATA / "etfs.parquet").exists()
    with TemporaryDirectory() as name:
        folder = Path(name)
        prices = DATA.resolve() / "etfs.parquet" if real else folder / "prices.parquet"
        if not real:
            random_prices(*((20, 560) if size == "tiny" else (100, 5000)), ragged=True).write_parquet(prices)
        loop = _Loop(prices, folds)
        yield Case(
            work=f"A menu of presets, walk-forward, {'ETF' if real else 'seeded'} prices",
            shape=f"{len(menu)} presets, {folds.count} folds of {loop.folds[-1][0].shape()}",
            goal=3 if size == "large" else 2,
            ours=partial(_run, _write_study(folder, prices, folds, menu)),
            peers={"scikit-learn and LightGBM loop": partial(loop.run, menu)},
            agree=_agree,
        )


def _write_study(folder: Path, prices: Path, folds: FoldSettings, menu: Presets) -> Path:
    study = {
        "name": "menu",
        "prices": str(prices),
        "labels": [LABEL],
        "features": list(FAMILIES),
        "folds": folds.model_dump(),
        "holdout": "none",
        "models": [
            {"preset": name, **{key: value for key, value in preset.items() if key != "model"}}
            for name, preset in menu.items()
        ],
    }
    (folder / "study.yaml").write_text(yaml.safe_dump(study))
    return folder / "study.yaml"


def _run(path: Path) -> Ics:
    study = Study.load(path, workspace=mkdtemp(dir=path.parent))
    study.run(until="predictions")
    found = study.sql("SELECT config, checkpoint, ic_daily_mean FROM prediction_sets")
    return {(config, checkpoint): ic for config, checkpoint, ic in found.rows()}


class _Loop:
    def __init__(self, prices: Path, settings: FoldSettings) -> None:
        market = Market.from_prices(load_prices(prices).table)
        families = [FamilyChoice(family=family) for family in FAMILIES]
        dataset = Dataset(market, UniverseRules(), None, 1, "close", families, [], [], len(market.dates))
        grid, matrices = dataset.grid("daily"), dict(dataset.features())
        label, cells = dataset.label(LABEL, grid), grid.cells()
        features = np.array([matrices[name].take(cells) for name in dataset.feature_names()], np.float32)
        self.folds = []
        for fold in walk_forward(settings, 0, len(market.dates)):
            train, later = training_rows(grid, label, fold), grid.windowed(fold.first, fold.last)
            x, later_x = (np.asfortranarray(features[:, rows].T) for rows in (train, later))
            keys = pl.DataFrame({"step": grid.step[later], "label": label.value[later]}, nan_to_null=True)
            self.folds.append((Fold(x, label.value[train], later_x, len(market.symbols)), keys))

    def run(self, menu: Presets) -> Ics:
        frames = []
        for fold, keys in self.folds:
            forecasts = dict(_plain_forecasts(fold, menu))
            frames.append(keys.hstack(pl.DataFrame(list(forecasts.values()))))
        table = pl.concat(frames).drop_nulls("label")
        daily = [pl.corr(name, "label", method="spearman") for name in table.columns[2:]]
        means = table.group_by("step").agg(daily).drop("step").fill_nan(None).mean()
        return dict(zip(forecasts, means.row(0), strict=True))


def _plain_forecasts(fold: Fold, menu: Presets) -> Iterator[tuple[tuple[str, int | None], Floats]]:
    x, later = standardised(fold)
    largest_alpha = np.abs(x.T @ (fold.label - fold.label.mean())).max() / len(x)
    for name, preset in menu.items():
        if preset["model"] == "gbm":
            for block, values in enumerate(plain_checkpoints(fold, *plain_fit(fold, preset)), 1):
                yield (name, block * preset["checkpoint_every"]), values
        else:
            yield (name, None), _estimator(preset, largest_alpha).fit(x, fold.label).predict(later)


def _estimator(preset: dict[str, Any], largest_alpha: float) -> Ridge | ElasticNet:
    if "l1_ratio" not in preset:
        # Some features are sums of others, so least squares needs a trace of a penalty. It is also faster.
        return Ridge(preset.get("alpha", 1e-3), solver="cholesky")
    alpha = preset["alpha_fraction"] * largest_alpha / preset["l1_ratio"]
    return ElasticNet(alpha, l1_ratio=preset["l1_ratio"], precompute=True, max_iter=5000)


def _agree(ours: Ics, theirs: Ics) -> str:
    assert ours.keys() == theirs.keys(), "the prediction sets differ"
    mine, other = (np.array([side[key] for key in ours], float) for side in (ours, theirs))
    np.testing.assert_allclose(mine, other, rtol=0, atol=IC_TOLERANCE)
    return f"{len(ours)} mean ICs within {np.nanmax(np.abs(mine - other)):.0e}"
