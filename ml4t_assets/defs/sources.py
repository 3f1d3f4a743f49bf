"""A study's data files as observed assets. Observing them tells Dagster what a change of data has outdated."""

import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

import dagster as dg

from ml4t_assets.defs.failures import EXPECTED, as_failures
from ml4t_assets.defs.names import days_name, identifier, source_key
from ml4t_assets.defs.provenance import DATA_VERSION, last_observation
from ml4t_assets.engine.asset import Asset
from ml4t_assets.live.scorer import Scorer
from ml4t_assets.market.builtin import PREFIX
from ml4t_assets.market.reading import source_files
from ml4t_assets.run.run import Run
from ml4t_assets.study.definition import Definition
from ml4t_resources.digests import digest

_FINGERPRINT = "file_times"


@dataclass(frozen=True)
class FileTimes:
    """A study's files as the file system describes them. It says when to look, and never what to reuse."""

    fingerprint: str
    seconds_unchanged: float

    @classmethod
    def of(cls, *studies: Definition) -> "FileTimes":
        entries = [
            study.path(entry.file)
            for study in studies
            for entry in study.files().values()
            if not entry.file.startswith(PREFIX)
        ]
        stats = {str(path): path.stat() for entry in entries for path in source_files(entry)}
        marks = {path: [stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns] for path, stat in stats.items()}
        changed = max((max(stat.st_mtime, stat.st_ctime) for stat in stats.values()), default=0)
        return cls(digest(marks), time.time() - changed)


def files_were_observed(instance: dg.DagsterInstance, study: Definition) -> bool:
    """Whether the study's files are untouched since Dagster was last told of their content."""
    seen = last_observation(instance, source_key(study, "prices"))
    return seen is not None and seen.metadata[_FINGERPRINT].value == FileTimes.of(study).fingerprint


def sources_of(study: Definition, assets: Sequence[Asset]) -> dg.AssetsDefinition:
    """One source for each asset without inputs, so that a change in the holdout marks nothing before it."""
    specs = [
        dg.AssetSpec(
            source_key(study, asset.key),
            description=f"The data files, as `{asset.key}` reads them. Observe them to mark what has changed.",
            group_name=identifier(study.name, asset.group),
        )
        for asset in assets
        if not asset.deps
    ]

    @dg.multi_observable_source_asset(
        specs=specs,
        name=identifier(study.name, "files"),
        can_subset=True,
        required_resource_keys={"workspace"},
    )
    def files(context: dg.AssetExecutionContext):  # type: ignore[no-untyped-def]  # noqa: ANN202
        with as_failures():
            run = context.resources.workspace.run_of(study, context.log)
            run.resolved.store_data()
            _offer_days_of(context.instance, run)
        for seen in _observations(run):
            if seen.asset_key in context.selected_asset_keys:
                version = dg.DataVersion(seen.tags[DATA_VERSION])
                yield dg.ObserveResult(asset_key=seen.asset_key, metadata=seen.metadata, data_version=version)

    return files


def observe(instance: dg.DagsterInstance, run: Run) -> None:
    """Record the data that a run has read, if that is news."""
    news = []
    for seen in _observations(run):
        last = last_observation(instance, seen.asset_key)
        if not last or (last.tags.get(DATA_VERSION), last.metadata) != (
            seen.tags[DATA_VERSION],
            seen.metadata,
        ):
            news.append(seen)
    if news:
        _offer_days_of(instance, run)
    for seen in news:
        instance.report_runless_asset_event(seen)


def offer_days(instance: dg.DagsterInstance, scorer: Scorer) -> None:
    """Make the weights' partitions the days that can be scored or have been. Dagster keeps them as they came."""
    name = days_name(scorer.given)
    days = sorted(map(str, {*scorer.days, *scorer.published_days()}))
    offered = instance.get_dynamic_partitions(name)
    kept = next((n for n, day in enumerate(offered) if days[n : n + 1] != [day]), len(offered))
    for day in offered[kept:]:
        instance.delete_dynamic_partition(name, day)
    if days[kept:]:
        instance.add_dynamic_partitions(name, days[kept:])


def source_versions(run: Run) -> dict[str, str]:
    """The hash that each asset without inputs has on the data as the run read them."""
    return {asset.key: run.artifact(asset, "").hash for asset in run.assets if not asset.deps}


def _observations(run: Run) -> Iterator[dg.AssetObservation]:
    files = ", ".join(entry.file for entry in run.study.files().values())
    metadata = {"files": files, _FINGERPRINT: FileTimes.of(run.study).fingerprint}
    for root, version in source_versions(run).items():
        yield dg.AssetObservation(
            source_key(run.study, root),
            metadata=metadata,
            tags={DATA_VERSION: version},
        )


def _offer_days_of(instance: dg.DagsterInstance, run: Run) -> None:
    if not run.study.preview:
        with suppress(*EXPECTED):  # A faulty deployment is reported when it is scored.
            offer_days(instance, Scorer(run.study, run.context))
