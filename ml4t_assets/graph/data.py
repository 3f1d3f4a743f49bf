"""The assets that come before any model: prices, features, panels and folds."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from ml4t_assets.engine.asset import Asset, Check
from ml4t_assets.engine.code_version import code_version
from ml4t_assets.market.calendar import Sample
from ml4t_assets.panel.rows import training_rows
from ml4t_assets.run.resolved import ResolvedStudy
from ml4t_assets.stages.data.features import Features
from ml4t_assets.stages.data.panels import Panel
from ml4t_assets.stages.data.prices import Folds, Prices
from ml4t_assets.study.definition import Definition
from ml4t_resources.digests import digest

_Node = partial(Asset, stage="data", phase="predictions")


def panel_key(sample: Sample) -> str:
    return "panel" if sample == "daily" else f"{sample}_panel"


def data_nodes(study: Definition) -> Iterator[Asset]:
    yield _Node(
        "prices",
        description="The study's tables, cut at the start of the holdout. Validation sees nothing else.",
        code=Prices.code(),
        artifact=lambda results, _: Prices(results.context, results.plan),
    )
    plugins = [code.version for code in study.expressions]
    yield _Node(
        "features",
        description="A row for each eligible name and bar, with every feature as known at that close.",
        code=digest([Features.code(), code_version(*study.feature_modules()), plugins]),
        artifact=lambda results, _: results.features(results.validation, "daily"),
        deps=["prices"],
    )
    for sample in study.samples:
        bars = "every bar" if sample == "daily" else f"the {sample} bars"
        yield _Node(
            panel_key(sample),
            description=f"The features on {bars}, with the label and the dates on which it starts and ends.",
            code=Panel.code(),
            artifact=partial(_panel, sample=sample),
            deps=["features"],
            by_label=True,
            checks=[Check("unique_keys", "No date and symbol appears twice.", _repeated_keys)],
        )
    rule = (
        "Training labels end before validation starts, and no validation date or label lies in the holdout."
    )
    yield _Node(
        "folds",
        description="The walk-forward folds: purged training windows, each followed by its validation block.",
        code=Folds.code(),
        artifact=_folds,
        deps=[panel_key(study.spec.sample)],
        by_label=True,
        checks=[Check("no_fold_reaches_the_holdout", rule, _overreaching_folds)],
    )


def _panel(results: ResolvedStudy, label: str, sample: Sample) -> Panel:
    return results.panel(results.validation, label, sample)


def _folds(results: ResolvedStudy, label: str) -> Folds:
    sample = results.spec.sample
    return Folds(results.context, results.plan.spans[label][sample][:-1], label, sample)


def _repeated_keys(results: ResolvedStudy, panel: Panel) -> list[str]:
    grid = panel.grid
    rows = np.flatnonzero(np.diff(grid.cells()) <= 0)[:10] + 1
    return [
        f"{grid.symbols[symbol]} on {day}"
        for symbol, day in zip(grid.symbol[rows], grid.dates[grid.bars(rows)], strict=True)
    ]


def _overreaching_folds(results: ResolvedStudy, folds: Folds) -> list[str]:
    panel, plan = _panel(results, folds.label, results.spec.sample), results.plan
    grid, label, holdout = panel.grid, panel.label, plan.choices.frozen_from
    offenders = []
    for fold in plan.folds:
        rows = grid.span(fold.first, fold.last)
        scored_until = label.end[rows][np.isfinite(label.value[rows])].max(initial=fold.last)
        trained_until = label.end[training_rows(grid, label, fold)].max(initial=0)
        if scored_until >= holdout or trained_until + plan.fold_settings.embargo > fold.first:
            offenders.append(f"fold {fold.number}")
    return offenders
