"""The classes that a classifier derives from a continuous label."""

from itertools import pairwise
from typing import Literal

import numpy as np

from ml4t_assets.arrays import Floats, Ints
from ml4t_assets.errors import FitError
from ml4t_assets.models.contract import Labels, Rows
from ml4t_assets.models.preprocessing.preparation import date_edges

Classes = Literal["binary", "tercile"]
CLASS_NAMES = {"binary": ("down", "up"), "tercile": ("bottom", "middle", "top")}


def classes_of(value: Floats, step: Ints, classes: Classes) -> Ints:
    """The class of each finite label, numbered from the lowest. Rows may come in any order.

    "binary" is 1 where the label is above 0. "tercile" is the third of its date that holds the label's
    percentile (mean rank − ½)/names, so equal labels share a class. A percentile of exactly ⅓ or ⅔ is in
    the middle, which keeps top and bottom symmetric.
    """
    if classes == "binary":
        return (value > 0).astype(np.int64)
    terciles = np.empty(len(value), np.int64)
    by_date = np.argsort(step, kind="stable")
    for start, stop in pairwise(date_edges(step[by_date])):
        members = by_date[start:stop]
        members = members[np.argsort(value[members])]
        ordered = value[members]
        sixths = 3 * (ordered.searchsorted(ordered, "left") + ordered.searchsorted(ordered, "right"))
        terciles[members] = 1 + (sixths > 4 * len(members)) - (sixths < 2 * len(members))
    return terciles


def training_classes(rows: Rows, labels: Labels, classes: Classes) -> Ints:
    """The classes of the training rows. Raises `FitError` if one of them never occurs."""
    target = classes_of(labels.value, rows.step[rows.at], classes)
    names = CLASS_NAMES[classes]
    counts = np.bincount(target, minlength=len(names))
    if not counts.all():
        raise FitError(
            f"no training label is in the class '{names[counts.argmin()]}'. "
            "Lengthen the training window, add symbols or use a regression model."
        )
    return target


def log_probabilities(logits: Floats) -> Floats:
    """Softmax over the first axis, in logs. A single logit is that of the upper of two classes."""
    if len(logits) == 1:
        logits = np.concatenate([np.zeros_like(logits), logits])
    shifted = logits - logits.max(axis=0)
    return shifted - np.log(np.exp(shifted).sum(axis=0))
