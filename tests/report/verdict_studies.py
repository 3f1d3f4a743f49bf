"""A small seeded study for each verdict."""

import polars as pl

from benchmarks.verdicts import materialize, write_market, write_study
from ml4t_assets import Study

_STRONG, _HOLDOUT = 0.004, 130
_LONG_SHORT = {"top_k": [3], "long_short": True}
# The planted signal's strength, the book, and the cost a side.
_RECIPES = {
    "skill": (_STRONG, {"portfolios": [{"rule": "optimiser", "risk": 0.05, "neutral": ["sector"]}]}, 5),
    "contradicted": (_STRONG, _LONG_SHORT, 5),
    "benchmark": (0.0, {"top_k": [15]}, 100),
    "luck": (0.0006, _LONG_SHORT, 0),
    "loss": (0.0, _LONG_SHORT, 100),
    "nothing": (0.0, _LONG_SHORT, 5),
}
OUTCOMES = list(_RECIPES)


def judged_study(folder, outcome):
    """The study, run as far as its report, and that file."""
    loading, book, cost = _RECIPES[outcome]
    write_market(folder, 3, loading, names=16, bars=600)
    if outcome == "contradicted":
        features = pl.read_parquet(folder / "features.parquet")
        in_holdout = pl.col("timestamp") >= features["timestamp"].unique().sort()[-_HOLDOUT]
        flipped = features.with_columns(x0=pl.when(in_holdout).then(-pl.col("x0")).otherwise("x0"))
        flipped.write_parquet(folder / "features.parquet")
    overrides = {
        "folds": {"count": 2, "train": "expanding", "validation": 150},
        "trusted": ["x0"],
        "holdout": {"last": _HOLDOUT},
        "models": ["zero"] if outcome == "nothing" else [{"name": "x0", "preset": "ols", "features": "x0"}],
    }
    path = write_study(folder, book | {"cost_sweep_bps": [0, 20]}, cost, holdout=True)
    study = Study.load(path, workspace=folder / "storage", overrides=overrides)
    materialize(study, "report")
    return study, study.workspace / "reports" / "seeded.html"
