"""LightGBM presets on one fold: fits with all their checkpoints, and the checkpoints' forecasts alone."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import lightgbm
import numpy as np

from benchmarks.case import Case, Size
from benchmarks.fold import Fold, Presets, forecasts_agree, presets
from ml4t_assets.arrays import Floats
from ml4t_assets.models.contract import Labels, Runtime
from ml4t_assets.models.tabular_kinds import GbmSettings
from ml4t_assets.models.trees.gbm import Gbm
from ml4t_assets.parallel import cores

SHAPES = {"tiny": (50, 40, 12), "small": (1260, 100, 70), "large": (2520, 250, 70)}
MENU = ("leaves_7_mse", "leaves_15_huber", "leaves_31_mse")


def configured(preset: dict[str, Any]) -> tuple[Gbm, Runtime]:
    settings = GbmSettings(**{key: value for key, value in preset.items() if key != "model"})
    return Gbm(**dict(settings)), Runtime(checkpoints=settings.checkpoints(), threads=cores())


def plain_fit(fold: Fold, preset: dict[str, Any]) -> tuple[lightgbm.Booster, list[int]]:
    """The booster and its size at each checkpoint, which falls behind when a round finds no split."""
    model, runtime = configured(preset)
    objective = {"objective": model.objective, "alpha": 0.5 * fold.label.std(ddof=1)}
    sizes: list[int] = []
    booster = lightgbm.train(
        model.parameters(runtime) | objective,
        lightgbm.Dataset(fold.train, fold.label),
        model.trees,
        callbacks=[lambda progress: sizes.append(progress.model.current_iteration())],
    )
    return booster, [sizes[trees - 1] for trees in runtime.checkpoints]


def plain_checkpoints(fold: Fold, booster: lightgbm.Booster, sizes: list[int]) -> Floats:
    matrix = np.ascontiguousarray(fold.validation)
    return np.array([booster.predict(matrix, num_iteration=size, num_threads=cores()) for size in sizes])


def plain_menu(fold: Fold, menu: Presets) -> Floats:
    return np.vstack([plain_checkpoints(fold, *plain_fit(fold, preset)) for preset in menu.values()])


def shortened(trees: int) -> Presets:
    return {name: presets("gbm")[name] | {"trees": trees, "checkpoint_every": trees // 10} for name in MENU}


def fits(fold: Fold, menu: Presets) -> Case:
    return Case(
        work="LightGBM presets, fit and all checkpoints",
        shape=f"{fold.shape()}, {len(menu)} presets of {menu[MENU[0]]['trees']} trees",
        goal=1.5,
        ours=partial(fold.forecasts, menu),
        peers={"LightGBM": partial(plain_menu, fold, menu)},
        agree=agree,
    )


def agree(ours: Floats, theirs: Floats) -> str:
    return forecasts_agree(ours, theirs, tolerance=1e-6)


def cases(size: Size) -> Iterator[Case]:
    fold, menu = Fold.make(*SHAPES[size], missing=0.02), shortened(20 if size == "tiny" else 500)
    yield fits(fold, menu)
    model, runtime = configured(menu["leaves_31_mse"])
    train = fold.rows(fold.train)
    model.fit(train, Labels(fold.label, train.step + 1), runtime)
    yield Case(
        work="Predicting ten LightGBM checkpoints",
        shape=f"{len(fold.validation):,} rows, {model.trees} trees",
        goal=5,
        ours=lambda: model.predict(fold.rows(fold.validation), runtime),
        peers={
            "ten predict calls": partial(plain_checkpoints, fold, *plain_fit(fold, menu["leaves_31_mse"]))
        },
        agree=agree,
    )
