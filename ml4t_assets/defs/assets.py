"""A study's declarations as Dagster assets. A step calls the run, and records what came of it."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import dagster as dg

from ml4t_assets.defs.failures import EXPECTED, as_failures, failure
from ml4t_assets.defs.metadata import metadata_of
from ml4t_assets.defs.names import BY_LABEL_TAG, asset_key, identifier, source_key
from ml4t_assets.defs.provenance import CODE_VERSION, DATA_VERSION, input_tags, latest_input_tags, roots_of
from ml4t_assets.defs.sources import source_versions, sources_of
from ml4t_assets.engine.asset import Asset
from ml4t_assets.errors import InputError, Ml4tError
from ml4t_assets.run.run import Outcome, Run
from ml4t_assets.study.definition import Definition
from ml4t_resources.digests import digest

# What breaks each check, by label and then by the check's name.
Offenders = Mapping[str, Mapping[str, Sequence[str]]]


def asset_definitions(study: Definition, assets: Sequence[Asset]) -> list[dg.AssetsDefinition]:
    """The data files, and one subsettable definition for each step."""
    steps: dict[str, list[Asset]] = {}
    for asset in assets:
        steps.setdefault(asset.step or asset.key, []).append(asset)
    roots = roots_of(assets)
    return [sources_of(study, assets), *(_step(study, name, step, roots) for name, step in steps.items())]


def partitions_of(context: dg.AssetExecutionContext) -> list[str]:
    """Those that the run was launched for, if any."""
    return (
        list(context.partition_keys) if context.has_partition_key or context.has_partition_key_range else []
    )


def _step(
    study: Definition, name: str, assets: list[Asset], roots: Mapping[str, list[str]]
) -> dg.AssetsDefinition:
    by_label = assets[0].by_label
    specs = [
        dg.AssetSpec(
            asset_key(study, asset.key),
            deps=[asset_key(study, key) for key in asset.deps]
            + [source_key(study, root) for root in roots[asset.key]],
            description=asset.description,
            group_name=identifier(study.name, asset.group),
            code_version=asset.version,
            partitions_def=dg.StaticPartitionsDefinition(study.spec.labels) if by_label else None,
            tags={BY_LABEL_TAG: ""} if by_label else None,
            skippable=True,
        )
        for asset in assets
    ]
    checks = [
        dg.AssetCheckSpec(check.name, asset=asset_key(study, asset.key), description=check.description)
        for asset in assets
        for check in asset.checks
    ]

    @dg.multi_asset(
        name=identifier(study.name, name),
        specs=specs,
        check_specs=checks,
        can_subset=True,
        backfill_policy=dg.BackfillPolicy.single_run(),
        required_resource_keys={"workspace", *(["gpu"] if assets[0].neural else [])},
    )
    def step(context: dg.AssetExecutionContext):  # type: ignore[no-untyped-def]  # noqa: ANN202
        labels = partitions_of(context) if by_label else [""]
        checked = {key.asset_key for key in context.selected_asset_check_keys} - context.selected_asset_keys
        if selected := [each for each in assets if asset_key(study, each.key) in context.selected_asset_keys]:
            yield from _materialize(context, study, selected, labels, roots)
        for asset in assets:
            if asset_key(study, asset.key) in checked:
                yield from _check_stored(context, study, asset, labels or study.spec.labels)

    return step


def _materialize(
    context: dg.AssetExecutionContext,
    study: Definition,
    assets: list[Asset],
    labels: list[str],
    roots: Mapping[str, list[str]],
) -> Iterator[Any]:
    gpu = context.resources.gpu.guard() if assets[0].neural else None
    run: Run | None = None
    try:
        if not labels:
            raise InputError(f"Choose the labels to materialize: {', '.join(study.spec.labels)}.")
        run = context.resources.workspace.begun(study, context)
        assert run
        if run.halted:
            raise run.halted
        made = {label: run.materialize(assets, label, gpu) for label in labels}
    except Exception as error:
        raise _failure(run, [error]) from None if isinstance(error, EXPECTED) else error
    versions = source_versions(run)
    for asset, *outcomes in zip(assets, *made.values(), strict=True):
        by_label = dict(zip(labels, outcomes, strict=True))
        sources = {source_key(study, root): versions[root] for root in roots[asset.key]}
        yield from _materializations(context, study, asset, by_label, sources)
        offenders = {label: outcome.offenders for label, outcome in by_label.items()}
        yield from _check_results(context, asset_key(study, asset.key), offenders)
    if errors := [each.error for outcomes in made.values() for each in outcomes if each.error]:
        raise _failure(run, errors) from errors[0]


def _materializations(
    context: dg.AssetExecutionContext,
    study: Definition,
    asset: Asset,
    by_label: Mapping[str, Outcome],
    sources: Mapping[dg.AssetKey, str],
) -> Iterator[Any]:
    """`sources` are the data as this run read them: the latest observation may be of later files."""
    key = asset_key(study, asset.key)
    made = {label: each for label, each in by_label.items() if not each.error}
    metadata = {label: metadata_of({**each.metadata, "hash": each.hash}) for label, each in made.items()}
    # Dagster gives all the partitions of a run one data version, so with several labels it cannot be the hash.
    version = digest([asset.version, *sources.values()])
    if not asset.by_label or len(study.spec.labels) == 1:
        version = next(iter(by_label.values())).hash
    if made.keys() == by_label.keys():
        for label, entries in metadata.items():
            context.add_asset_metadata(entries, asset_key=key, partition_key=label or None)
        yield dg.MaterializeResult(
            asset_key=key, data_version=dg.DataVersion(version), tags=input_tags(sources)
        )
        return
    for label, entries in metadata.items():  # A result would cover the labels that failed too.
        tags = latest_input_tags(context.instance, [*(asset_key(study, dep) for dep in asset.deps), *sources])
        tags |= input_tags(sources) | {DATA_VERSION: version, CODE_VERSION: asset.version}
        yield dg.AssetMaterialization(key, partition=label, metadata=entries, tags=tags)


def _check_stored(
    context: dg.AssetExecutionContext, study: Definition, asset: Asset, labels: Sequence[str]
) -> Iterator[dg.AssetCheckResult]:
    """Checks that run without their asset look at what is stored, and make nothing."""
    with as_failures():
        run = context.resources.workspace.run_of(study, context.log)
        if not (stored := [label for label in labels if run.artifact(asset, label).find()]):
            raise Ml4tError(f"There is nothing to check: materialize {asset.key} first.")
        offenders = {label: run.check(asset, label) for label in stored}
    yield from _check_results(context, asset_key(study, asset.key), offenders)


def _check_results(
    context: dg.AssetExecutionContext, key: dg.AssetKey, offenders: Offenders
) -> Iterator[dg.AssetCheckResult]:
    for name in dict.fromkeys(name for checks in offenders.values() for name in checks):
        if dg.AssetCheckKey(key, name) in context.selected_asset_check_keys:
            checked = {label: checks[name] for label, checks in offenders.items() if name in checks}
            found = [
                f"{label}: {each}".removeprefix(": ") for label, some in checked.items() for each in some
            ]
            metadata = metadata_of({"labels": list(filter(None, checked)), "offenders": found})
            yield dg.AssetCheckResult(passed=not found, asset_key=key, check_name=name, metadata=metadata)


def _failure(run: Run | None, errors: Sequence[Exception]) -> dg.Failure:
    if run:
        run.errors += [error for error in dict.fromkeys(errors) if error not in run.errors]
    return failure(errors)
