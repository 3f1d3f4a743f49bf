"""A study's features, forecasts and backtests as frames."""

from collections.abc import Sequence
from typing import Literal

import polars as pl

from ml4t_assets.api.hashes import whole_hash
from ml4t_assets.engine.artifact import NotMadeError
from ml4t_assets.errors import InputError, suggest
from ml4t_assets.run.registry import registry_of
from ml4t_assets.run.resolved import ResolvedStudy
from ml4t_assets.stages.data.features import Features
from ml4t_assets.stages.strategy.backtests import BacktestRun
from ml4t_assets.stages.strategy.holdout import HoldoutTest

Split = Literal["validation", "holdout"]


def features_frame(resolved: ResolvedStudy, names: Sequence[str] | None, split: Split) -> pl.DataFrame:
    plan, features = resolved.plan, resolved.get(Features, "features")
    wanted = [names] if isinstance(names, str) else list(dict.fromkeys(names or plan.feature_names))
    for name in wanted:
        if name not in plan.feature_names:
            raise InputError(f"The study has no feature '{name}'. {suggest(name, plan.feature_names)}")
    if _is_holdout(split):
        if plan.holdout is None:
            raise InputError(f"{resolved.study.name} has no holdout.")
        features = features.on(resolved.data.snapshot(plan.holdout, plan.choices.frozen_from), "daily")
    resolved.store_data()
    with resolved.context.workspace.in_use():
        grid, values = features.grid, features.values(wanted)
    keys = {"timestamp": grid.dates[grid.bars()], "symbol": pl.Series(grid.symbols).gather(grid.symbol)}
    return pl.DataFrame(keys | dict(zip(wanted, values.T, strict=True)), nan_to_null=True)


def predictions_frame(
    resolved: ResolvedStudy, model: str | None, label: str | None, split: Split
) -> pl.DataFrame:
    if model is None and label is None:
        predictions = _selected(resolved, split).predictions
    elif _is_holdout(split):
        raise InputError("Only the selected model forecasts the holdout. Leave out `model` and `label`.")
    else:
        if (label := label or resolved.spec.labels[0]) not in resolved.spec.labels:
            raise InputError(f"The study has no label '{label}'. {suggest(label, resolved.spec.labels)}")
        runs = [run for run in resolved.trainings() if run.label == label]
        sets = {run.config.name: run.sets[-1] for run in runs} | {
            s.title: s for run in runs for s in run.sets
        }
        if model is None and (chosen := _selected(resolved, split).predictions):
            model = chosen.title
        if model not in sets:
            raise InputError(f"The study has no model '{model}'. {suggest(str(model), sets)}")
        predictions = sets[model]
    assert predictions
    if not predictions.find():
        raise _not_run(resolved)
    return _rows(resolved, "predictions", "prediction_hash", predictions.hash, "timestamp, symbol")


def backtest_frame(resolved: ResolvedStudy, view: str, backtest: str | None, split: Split) -> pl.DataFrame:
    """One backtest's rows of a view of the registry."""
    if backtest is None:
        whole = _selected(resolved, split).hash
    else:
        refs = resolved.context.workspace.store.refs()
        whole = whole_hash(backtest, (ref.hash for ref in refs if ref.kind == BacktestRun.kind), "backtest")
    return _rows(
        resolved, view, "backtest_hash", whole, "timestamp" if view == "nav" else "timestamp, symbol"
    )


def _selected(resolved: ResolvedStudy, split: Split) -> BacktestRun:
    try:
        if (chosen := resolved.chosen) is None:
            raise InputError(f"{resolved.study.name} selected no strategy. Name a backtest or a model.")
        if not _is_holdout(split):
            return chosen
        if (holdout := resolved.optional(HoldoutTest, "holdout_backtest")) is None or not holdout.traded:
            raise InputError(f"{resolved.study.name} traded no holdout.")
    except NotMadeError:
        raise _not_run(resolved) from None
    return holdout.run


def _is_holdout(split: Split) -> bool:
    if split not in ("validation", "holdout"):
        raise InputError(f"split must be 'validation' or 'holdout', not {split!r}.")
    return split == "holdout"


def _not_run(resolved: ResolvedStudy) -> InputError:
    return InputError(f"{resolved.study.name} has not been run as it now stands. Call `run()` first.")


def _rows(resolved: ResolvedStudy, view: str, column: str, whole: str, order: str) -> pl.DataFrame:
    query = f"SELECT * EXCLUDE ({column}) FROM {view} WHERE {column} = '{whole}' ORDER BY {order}"
    return registry_of(resolved.context.workspace).query(query)
