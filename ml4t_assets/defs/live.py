"""Daily use as assets: the weights, with a partition for each day that can be scored, and their track record."""

from collections.abc import Iterator
from datetime import date
from typing import Any

import dagster as dg
import polars as pl

from ml4t_assets.defs.assets import partitions_of
from ml4t_assets.defs.failures import EXPECTED, as_failures
from ml4t_assets.defs.metadata import metadata_of
from ml4t_assets.defs.names import LIVE_TAG, asset_key, days_name, identifier, live_key
from ml4t_assets.defs.provenance import CODE_VERSION, DATA_VERSION, last_tags, latest_input_tags
from ml4t_assets.defs.sources import observe, offer_days
from ml4t_assets.errors import InputError
from ml4t_assets.live.alerts import ALERTS
from ml4t_assets.live.scorer import Scorer
from ml4t_assets.live.track import track
from ml4t_assets.market.wording import some
from ml4t_assets.run.run import Run
from ml4t_assets.stages.data.sources import TABLE
from ml4t_assets.study.definition import Definition
from ml4t_resources.store import Ref


def live_assets(study: Definition, is_pinned: bool = False) -> dg.AssetsDefinition:
    """A run without partitions scores the days that have no weights yet.

    `is_pinned` says that the study is a deployment's, standing in for a file that does not load.
    """
    weights, record = live_key(study, "weights"), live_key(study, "track")
    # The group is not named after the study, so that a search for the study's groups finds only labels.
    shared: Any = {"group_name": identifier("live", study.name), "tags": {LIVE_TAG: ""}, "skippable": True}
    specs = [
        dg.AssetSpec(
            weights,
            deps=[] if is_pinned else [asset_key(study, "selection")],
            description="The target weights at a day's close: the deployed strategy's, or else the selected one's.",
            partitions_def=dg.DynamicPartitionsDefinition(name=days_name(study)),
            **shared,
        ),
        dg.AssetSpec(
            record,
            deps=[weights],
            description="What the published weights have earned, beside the backtest and the benchmark.",
            **shared,
        ),
    ]

    @dg.multi_asset(
        name=identifier(study.name, "live"),
        specs=specs,
        check_specs=[
            dg.AssetCheckSpec(kind, asset=record, description=rule) for kind, rule in ALERTS.items()
        ],
        can_subset=True,
        backfill_policy=dg.BackfillPolicy.single_run(),
        required_resource_keys={"workspace", *(["gpu"] if study.has_networks else [])},
    )
    def live(context: dg.AssetExecutionContext):  # type: ignore[no-untyped-def]  # noqa: ANN202
        chosen = set(partitions_of(context))  # Now, since new data can remove a day.
        with as_failures():
            gpu = context.resources.gpu.guard() if study.has_networks else None
            scorer = Scorer(study, context.resources.workspace.run_context(context.log), gpu)
            if not is_pinned:
                _observe(context, scorer)
            if weights in context.selected_asset_keys:
                offer_days(context.instance, scorer)
                yield from _score(context, scorer, chosen)
            if record in context.selected_asset_keys or context.selected_asset_check_keys:
                yield from _track(context, scorer)

    return live


def _observe(context: dg.AssetExecutionContext, scorer: Scorer) -> None:
    """Mark what new data has outdated in the study as it is now. No fault in that may stop a deployment."""
    if not scorer.deployment:
        observe(context.instance, Run(scorer.resolved))
        return
    try:
        observe(context.instance, context.resources.workspace.run_of(scorer.given, context.log))
    except EXPECTED as error:
        context.log.warning(
            f"The deployment is traded, but the study as it is now cannot read its data: {error}"
        )


def _score(
    context: dg.AssetExecutionContext, scorer: Scorer, chosen: set[str]
) -> Iterator[dg.AssetMaterialization]:
    """Each day is recorded as soon as it is scored, so that a failure keeps the earlier ones."""
    key, days = live_key(scorer.given, "weights"), [day for day in scorer.days if str(day) in chosen]
    if passed_over := sorted(chosen.difference(map(str, days))):
        message = (
            f"{some(passed_over)} cannot be scored. Choose bars from {scorer.days[0]} to {scorer.days[-1]}."
        )
        if not days:
            raise InputError(message)
        context.log.warning(message)
    for note in scorer.notes():
        context.log.warning(note)
    inputs = latest_input_tags(context.instance, context.assets_def.asset_deps[key])
    for day in days or _missed_days(scorer):
        given = scorer.publish(day)
        if given.revision:
            context.log.warning(given.revision)
        if chosen or last_tags(context.instance, key, str(day)).get(DATA_VERSION) != given.hash:
            metadata = metadata_of({**given.summary, "hash": given.hash})
            tags = inputs | {DATA_VERSION: given.hash, CODE_VERSION: context.run.run_id}
            yield dg.AssetMaterialization(key, partition=str(day), metadata=metadata, tags=tags)


def _missed_days(scorer: Scorer) -> list[date]:
    """The days without weights since the first that has some, and the latest that has, in case it was corrected.

    With none yet, they start at the last day that the study was run on.
    """
    seen, given = _dates_last_seen(scorer), scorer.published_days()
    rows = scorer.resolved.data.sources["prices"].table().height
    if rows < len(seen):  # A download that broke off can leave a file that is quiet and readable.
        raise InputError(
            f"The prices have {rows:,} rows, and had {len(seen):,} when the study last saw them, so they may be "
            "half written. If they are right, accept them with `ml4t score`."
        )
    first = min(given or [scorer.days[-1], *seen.sort().tail(1)])
    settled = set(sorted(given)[:-1])
    return [day for day in scorer.days if day >= first and day not in settled]


def _dates_last_seen(scorer: Scorer) -> pl.Series:
    """The date of each row of the prices that the study was last run or scored on."""
    table = scorer.prices_last_seen()
    if not (stored := table and scorer.workspace.store.find(Ref("table", table))):
        return pl.Series(dtype=pl.Date)
    return pl.read_parquet(stored.folder / TABLE, columns=["timestamp"], glob=False).to_series()


def _track(context: dg.AssetExecutionContext, scorer: Scorer) -> Iterator[Any]:
    """Each kind of alert is a check, which warns and stops nothing."""
    key, record = live_key(scorer.given, "track"), track(scorer)
    if key in context.selected_asset_keys:
        # Not a result, for which Dagster would look up the run's partitions, and a run may have none.
        yield dg.AssetMaterialization(key, metadata=metadata_of(record.summary() | {"notes": record.notes}))
    for check in sorted(context.selected_asset_check_keys):
        alerts = [alert.message for alert in record.alerts if alert.kind == check.name]
        yield dg.AssetCheckResult(
            passed=not alerts,
            asset_key=key,
            check_name=check.name,
            severity=dg.AssetCheckSeverity.WARN,
            description=" ".join(alerts) or None,
        )
