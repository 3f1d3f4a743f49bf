"""What a model is trained on: the label itself, or its standing within the date."""

from collections.abc import Callable
from typing import Literal

import numpy as np
import polars as pl

from ml4t_assets.arrays import Floats, Ints

Target = Literal["raw", "demeaned", "zscore", "rank"]
GRADES = 5
_PERCENTILE = (pl.col("value").rank().cast(pl.Float64) - 0.5) / pl.len()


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


def relevance_grades(label: Floats, step: Ints) -> Ints:
    """What a ranker learns: the fifth of its date that holds each label, from 0 to 4. Ties share a grade.

    >>> relevance_grades(np.array([0.3, -0.2, 0.1, 0.0, 0.2]), np.zeros(5, int)).tolist()
    [4, 0, 2, 1, 3]
    """
    frame = pl.DataFrame({"value": label, "step": step})
    return (GRADES * frame.select(_PERCENTILE.over("step")).to_series().to_numpy()).astype(np.int64)


def percentiles(values: Floats) -> Floats:
    """(mean rank − ½) / n of each value."""
    return pl.DataFrame({"value": values}).select(_PERCENTILE).to_series().to_numpy()


def in_units_of(label: Floats, scores: Floats) -> Callable[[Floats], Floats]:
    """The least-squares line from these scores to the label. It never falls, so it keeps the scores' order."""
    centre, level = scores.mean(dtype=np.float64), label.mean()
    slope = abs(np.mean((scores - centre) * (label - level))) / (scores.var(dtype=np.float64) or 1)
    return lambda values: level + slope * (values - centre)


def order_keeping_float32(scores: Floats, step: Ints) -> Floats:
    """Scores as float32. On a date where that would overflow or merge two of them, their z-scored ranks."""
    with np.errstate(over="ignore"):
        narrow = scores.astype(np.float32)
    frame = pl.DataFrame({"wide": scores, "narrow": narrow, "step": step})
    spoilt = (pl.col("narrow").n_unique() < pl.col("wide").n_unique()) | pl.col("narrow").is_infinite().any()
    use_ranks = frame.select(spoilt.over("step")).to_series().to_numpy()
    return np.where(use_ranks, within_date(scores, step, "rank"), narrow).astype(np.float32)
