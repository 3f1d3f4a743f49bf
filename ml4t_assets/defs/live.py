"""A study's weights as an asset with a partition for each day that can be scored."""

from collections.abc import Iterator
from datetime import date

import dagster as dg
import polars as pl

from ml4t_assets.defs.assets import partitions_of
from ml4t_assets.defs.failures import as_failures
from ml4t_assets.defs.metadata import metadata_of
from ml4t_assets.defs.names import LIVE_TAG, asset_key, identifier, live_key, weight_days
from ml4t_assets.defs.provenance import CODE_VERSION, DATA_VERSION, last_tags, latest_input_tags
from ml4t_assets.defs.sources import observe
from ml4t_assets.defs.trading import Scorer
from ml4t_assets.engine.history import last_run
from ml4t_assets.errors import InputError
from ml4t_assets.run.run import Run
from ml4t_assets.stages.data.sources import TABLE
from ml4t_assets.study.definition import Definition
from ml4t_resources.store import Ref


def live_assets(study: Definition) -> dg.AssetsDefinition:
    """A run without partitions scores the days that have no weights yet."""
    weights = dg.AssetSpec(
        live_key(study, "weights"),
        deps=[asset_key(study, "selection")],
        description="The target weights at a day's close: the deployed strategy's, or else the selected one's.",
        # Not named after the study, so that its own groups can be materialized without any day.
        group_name=identifier("live", study.name),
        partitions_def=weight_days(study),
        tags={LIVE_TAG: ""},
        skippable=True,
    )

    @dg.multi_asset(
        name=identifier(study.name, "live"),
        specs=[weights],
        can_subset=True,
        backfill_policy=dg.BackfillPolicy.single_run(),
        required_resource_keys={"workspace", *(["gpu"] if study.has_networks else [])},
    )
    def live(context: dg.AssetExecutionContext):  # type: ignore[no-untyped-def]  # noqa: ANN202
        with as_failures():
            run = context.resources.workspace.run_of(study, context.log)
            observe(context.instance, run)
            scorer = Scorer(run.resolved, context.resources.gpu.guard() if study.has_networks else None)
            yield from _score(context, run, scorer)

    return live


def _score(context: dg.AssetExecutionContext, run: Run, scorer: Scorer) -> Iterator[dg.AssetMaterialization]:
    """Each day is recorded as soon as it is scored, so that a failure keeps the earlier ones."""
    key, chosen = live_key(run.study, "weights"), set(map(date.fromisoformat, partitions_of(context)))
    if passed_over := sorted(chosen - set(scorer.days)):
        context.log.warning(f"These days cannot be scored now: {', '.join(map(str, passed_over))}")
    inputs = latest_input_tags(context.instance, [asset_key(run.study, "selection")])
    for day in sorted(chosen.intersection(scorer.days)) if chosen else _missed_days(run, scorer):
        given = scorer.publish(day)
        if chosen or last_tags(context.instance, key, str(day)).get(DATA_VERSION) != given.hash:
            metadata = metadata_of({**given.summary, "hash": given.hash})
            tags = inputs | {DATA_VERSION: given.hash, CODE_VERSION: context.run.run_id}
            yield dg.AssetMaterialization(key, partition=str(day), metadata=metadata, tags=tags)


def _missed_days(run: Run, scorer: Scorer) -> list[date]:
    """The days without weights since the first that has some, and the latest that has, in case it was corrected.

    With none yet, they start at the last day that the study was run on.
    """
    seen, given = _dates_last_seen(run), scorer.published_days()
    rows = run.resolved.data.sources["prices"].table().height
    if rows < len(seen):  # A download that broke off can leave a file that is quiet and readable.
        raise InputError(
            f"The prices have {rows:,} rows, and had {len(seen):,} when the study last saw them, so they may be "
            "half written. If they are right, accept them with `ml4t run`."
        )
    first = min(given, default=min(seen.max() or date.max, scorer.days[-1]))  # type: ignore[type-var]
    settled = given - {max(given, default=None)}
    return [day for day in scorer.days if day >= first and day not in settled]  # type: ignore[operator]


def _dates_last_seen(run: Run) -> pl.Series:
    """The date of each row of the prices that the study was last run or scored on."""
    earlier = last_run(run.workspace.journal, run.study.name)
    stored = run.workspace.store.find(Ref("table", earlier["prices"])) if earlier else None
    if not stored:
        return pl.Series(dtype=pl.Date)
    return pl.read_parquet(stored.folder / TABLE, columns=["timestamp"], glob=False).to_series()
