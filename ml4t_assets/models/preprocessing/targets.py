"""What a model is trained on: the label itself, or its standing within the date."""

from typing import Literal

import numpy as np
import polars as pl

from ml4t_assets.arrays import Floats, Ints

Target = Literal["raw", "demeaned", "zscore", "rank"]


def within_date(values: Floats, step: Ints, target: Target) -> Floats:
    """Values less their date's mean; as z-scores; or as z-scores of their ranks. A constant date gives 0."""
    if target == "raw":
        return values
    value = pl.col("value").rank().cast(pl.Float64) if target == "rank" else pl.col("value")
    centred = value - value.mean()
    scaled = centred if target == "demeaned" else centred / value.std()
    varied = pl.when(value.max() > value.min()).then(scaled).otherwise(0.0)
    frame = pl.DataFrame({"value": values.astype(np.float64), "step": step})
    return frame.select(varied.over("step")).to_series().to_numpy()


def training_target(label: Floats, step: Ints, target: Target) -> Floats:
    """The target in the label's units, so that penalties and forecast errors keep their scale."""
    if target in ("raw", "demeaned"):
        return within_date(label, step, target)
    return within_date(label, step, target) * within_date(label, step, "demeaned").std()


def order_keeping_float32(scores: Floats, step: Ints) -> Floats:
    """Scores as float32. On a date where that would overflow or merge two of them, their z-scored ranks."""
    with np.errstate(over="ignore"):
        narrow = scores.astype(np.float32)
    frame = pl.DataFrame({"wide": scores, "narrow": narrow, "step": step})
    spoilt = (pl.col("narrow").n_unique() < pl.col("wide").n_unique()) | pl.col("narrow").is_infinite().any()
    use_ranks = frame.select(spoilt.over("step")).to_series().to_numpy()
    return np.where(use_ranks, within_date(scores, step, "rank"), narrow).astype(np.float32)
