"""A study's weights as an asset with a partition for each day."""

from collections.abc import Iterator
from datetime import date
from functools import cache
from typing import Any

import dagster as dg
from dagster._core.definitions.data_version import (
    CODE_VERSION_TAG,
    DATA_VERSION_IS_USER_PROVIDED_TAG,
    DATA_VERSION_TAG,
)

from ml4t_assets.defs.assets import asset_key, identifier, shown
from ml4t_assets.defs.launch import launch
from ml4t_assets.engine.context import RunContext
from ml4t_assets.errors import InputError, Ml4tError
from ml4t_assets.live import Scorer, live_name
from ml4t_assets.live.weights import Weights
from ml4t_assets.progress import LineProgress
from ml4t_assets.run.resolved import ResolvedStudy
from ml4t_assets.run.run import Run
from ml4t_assets.study.definition import Definition
from ml4t_assets.study.workspace_path import workspace_path
from ml4t_resources.errors import ResourceError

# Definitions read no data, so a study that does not state its holdout's start has partitions from here on.
_FIRST_DAY = date(2000, 1, 1)


def weights_key(study: Definition) -> dg.AssetKey:
    return dg.AssetKey([live_name(study), "weights"])


def first_partition(study: Definition) -> date:
    return (study.spec.holdout and study.spec.holdout.start) or _FIRST_DAY


def weights_asset(study: Definition) -> dg.AssetsDefinition:
    # Up to tomorrow, which has begun already in a market east of the schedule's time zone.
    days = dg.DailyPartitionsDefinition(
        start_date=str(first_partition(study)), timezone=study.spec.live.timezone, end_offset=2
    )

    @dg.asset(
        key=weights_key(study),
        deps=[asset_key(study, "selection")],
        description="The selected strategy's target weights at a day's close. A day without a bar has the last bar's.",
        group_name=identifier(study, "live"),
        code_version=Weights.code(),
        partitions_def=days,
        backfill_policy=dg.BackfillPolicy.single_run(),
        required_resource_keys={"workspace", *(["gpu"] if study.has_networks else [])},
        output_required=False,
    )
    def weights(context: dg.AssetExecutionContext):  # type: ignore[no-untyped-def]  # noqa: ANN202
        progress = LineProgress(context.log.info, context.log.warning)
        try:
            bench = RunContext.open(workspace_path(context.resources.workspace.path), progress)
            with bench.workspace.in_use():
                yield from _materialize(context, ResolvedStudy(study, bench))
        except (Ml4tError, ResourceError) as error:
            raise dg.Failure(str(error), allow_retries=False) from error

    return weights


def _materialize(
    context: dg.AssetExecutionContext, results: ResolvedStudy
) -> Iterator[dg.AssetMaterialization]:
    """Each day is recorded as soon as it is scored, with its own metadata, so that a failure keeps the earlier."""
    study = results.study
    scorer = Scorer(results, context.resources.gpu.guard() if study.has_networks else None)
    days = sorted(map(date.fromisoformat, context.partition_keys))
    scorer.bar_of(days[0])
    if not scorer.is_selected:
        context.log.warning(f"{study.name} has not been run as it now stands, so it is run first.")
        _run_study(results)
    score = cache(scorer.score)
    for day in days:
        if day > scorer.dates[-1].item():
            raise InputError(f"The prices end on {scorer.dates[-1]}, so {day} cannot be scored yet.")
        weights = score(scorer.bar_of(day))
        context.log.info(f"The weights for {day} are in {scorer.file(weights.bar)}")
        metadata = {name: shown(value) for name, value in _metadata(scorer, weights).items()}
        tags = version_tags(weights.hash, Weights.code())
        yield dg.AssetMaterialization(weights_key(study), partition=str(day), metadata=metadata, tags=tags)


def _run_study(results: ResolvedStudy) -> None:
    with Run(results).begun() as run:
        if stale := run.stale():
            launch(run, stale)
        if run.errors:
            raise run.errors[0]


def _metadata(scorer: Scorer, weights: Weights) -> dict[str, Any]:
    advice = weights.advice.model_dump(mode="json")
    return {
        "hash": weights.hash,
        "file": scorer.file(weights.bar),
        "model": weights.refits.selected.title,
        "strategy": weights.chosen.row["strategy"],
        "positions": len(advice["weights"]),
        **advice,
    }


def version_tags(data_version: str, code_version: str) -> dict[str, str]:
    return {
        DATA_VERSION_TAG: data_version,
        DATA_VERSION_IS_USER_PROVIDED_TAG: "true",
        CODE_VERSION_TAG: code_version,
    }
