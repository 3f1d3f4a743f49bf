"""IPCA on one fold, from raw features to forecasts. Every side ranks with the same code."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from ipca import InstrumentedPCA
from ml4t.models import CrossSectionBatch, IPCAConfig, IPCAModel

from benchmarks.case import Case, Size
from benchmarks.fold import Fold, forecasts_agree, presets
from ml4t_assets.arrays import Floats
from ml4t_assets.models.preprocessing.preparation import rank_within_date

SHAPES = {"tiny": (60, 200, 12), "small": (1260, 100, 40), "large": (2520, 500, 70)}
FACTORS, TOLERANCE = 5, 1e-6


def instruments(fold: Fold, features: Floats) -> Floats:
    return np.column_stack([np.ones(len(features)), rank_within_date(fold.rows(features))])


def ipca_package(fold: Fold) -> Floats:
    rows = fold.rows(fold.train)
    model = InstrumentedPCA(n_factors=FACTORS, iter_tol=TOLERANCE)
    model.fit(
        instruments(fold, fold.train), fold.label, np.column_stack([rows.symbol, rows.step]), quiet=True
    )
    return (instruments(fold, fold.validation) @ (model.Gamma @ model.Factors.mean(axis=1)))[None]


def ml4t_models(fold: Fold) -> Floats:
    returns = fold.label.reshape(-1, fold.names)
    ranks = rank_within_date(fold.rows(fold.train)).reshape(*returns.shape, -1)
    model = IPCAModel(IPCAConfig(n_factors=FACTORS, tol=TOLERANCE))
    model.fit(CrossSectionBatch(characteristics=ranks, returns=returns))
    return (instruments(fold, fold.validation) @ (model.gamma @ model.train_factor_returns.mean(axis=0)))[
        None
    ]


def cases(size: Size) -> Iterator[Case]:
    fold = Fold.make(*SHAPES[size])
    preset = presets("latent")["ipca"] | {"factors": FACTORS, "tolerance": TOLERANCE}
    yield Case(
        work="IPCA",
        shape=f"{fold.shape()}, {FACTORS} factors",
        goal=8,
        ours=partial(fold.forecasts, {"ipca": preset}),
        peers={"ipca": partial(ipca_package, fold), "ml4t-models": partial(ml4t_models, fold)},
        agree=partial(forecasts_agree, tolerance=5e-3),
    )
