"""A study's nodes as Dagster assets. An asset calls the run, and records what came of it."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import dagster as dg
from dagster._core.definitions.data_version import (
    CODE_VERSION_TAG,
    DATA_VERSION_IS_USER_PROVIDED_TAG,
    DATA_VERSION_TAG,
)

from ml4t_assets.engine.asset import Asset
from ml4t_assets.errors import Ml4tError
from ml4t_assets.run.run import Outcome, Run
from ml4t_assets.study.definition import Definition
from ml4t_resources.errors import ResourceError


def asset_key(study: Definition, key: str) -> dg.AssetKey:
    return dg.AssetKey([study.name, *key.split("/")])


def identifier(study: Definition, name: str) -> str:
    """A name for a group, step, job or schedule of the study. Dagster allows these no hyphen."""
    return f"{study.name}_{name}".replace("-", "_").replace("/", "_")


def label_partitions(study: Definition) -> dg.StaticPartitionsDefinition:
    return dg.StaticPartitionsDefinition(study.spec.labels)


def assets_of(study: Definition, nodes: Sequence[Asset]) -> list[dg.AssetsDefinition]:
    """One subsettable definition for each step."""
    steps: dict[str, list[Asset]] = {}
    for node in nodes:
        steps.setdefault(node.step or node.key, []).append(node)
    return [_step(study, name, step) for name, step in steps.items()]


def _step(study: Definition, name: str, nodes: list[Asset]) -> dg.AssetsDefinition:
    partitions = label_partitions(study) if nodes[0].by_label else None
    specs = [
        dg.AssetSpec(
            asset_key(study, node.key),
            deps=[asset_key(study, key) for key in node.deps],
            description=node.description,
            group_name=identifier(study, node.group),
            code_version=node.version,
            partitions_def=partitions,
            skippable=True,
        )
        for node in nodes
    ]
    checks = [
        dg.AssetCheckSpec(check.name, asset=asset_key(study, node.key), description=check.description)
        for node in nodes
        for check in node.checks
    ]

    @dg.multi_asset(
        name=identifier(study, name),
        specs=specs,
        check_specs=checks,
        can_subset=True,
        backfill_policy=dg.BackfillPolicy.single_run(),
        required_resource_keys={"workspace", *(["gpu"] if nodes[0].neural else [])},
    )
    def step(context: dg.AssetExecutionContext):  # type: ignore[no-untyped-def]  # noqa: ANN202
        yield from _materialize(context, study, nodes)

    return step


def _materialize(context: dg.AssetExecutionContext, study: Definition, nodes: list[Asset]) -> Iterator[Any]:
    labels = list(context.partition_keys) if nodes[0].by_label else [""]
    selected = {
        node: key for node in nodes if (key := asset_key(study, node.key)) in context.selected_asset_keys
    }
    gpu = context.resources.gpu.guard() if nodes[0].neural else None
    run: Run | None = None
    try:
        run = context.resources.workspace.run_of(study, context.log, _keys_in_run(context, study))
        assert run
        if run.halted:
            raise run.halted
        made = {label: run.materialize(list(selected) or nodes, label, gpu) for label in labels}
    except Exception as error:
        raise _failure(run, [error]) from error
    errors = []
    for outcomes in zip(*made.values(), strict=True):
        by_label, node = dict(zip(labels, outcomes, strict=True)), outcomes[0].asset
        errors += [each.error for each in outcomes if each.error]
        if node in selected and not any(each.error for each in outcomes):
            yield from _materializations(selected[node], by_label)
        yield from _check_results(context, asset_key(study, node.key), by_label)
    if errors:
        raise _failure(run, errors) from errors[0]


def _keys_in_run(context: dg.AssetExecutionContext, study: Definition) -> set[str]:
    """The study's assets that this Dagster run makes, in any of its steps."""
    keys = context.job_def.asset_layer.selected_asset_keys
    return {"/".join(key.path[1:]) for key in keys if key.path[0] == study.name}


def _materializations(key: dg.AssetKey, by_label: Mapping[str, Outcome]) -> Iterator[Any]:
    first, *others = by_label.values()
    metadata = None if others else _metadata(first)
    yield dg.MaterializeResult(asset_key=key, metadata=metadata, data_version=dg.DataVersion(first.hash))
    # In a run over several labels one result covers them all, so each then gets its own version and metadata.
    for label, made in by_label.items() if others else ():
        tags = {
            DATA_VERSION_TAG: made.hash,
            DATA_VERSION_IS_USER_PROVIDED_TAG: "true",
            CODE_VERSION_TAG: made.asset.version,
        }
        yield dg.AssetMaterialization(key, partition=label, metadata=_metadata(made), tags=tags)


def _check_results(
    context: dg.AssetExecutionContext, key: dg.AssetKey, by_label: Mapping[str, Outcome]
) -> Iterator[Any]:
    for name in dict.fromkeys(name for made in by_label.values() for name in made.offenders):
        if dg.AssetCheckKey(key, name) in context.selected_asset_check_keys:
            found = [
                f"{label}: {each}"
                for label, made in by_label.items()
                for each in made.offenders.get(name, ())
            ]
            metadata = {"offenders": found} if found else None
            yield dg.AssetCheckResult(passed=not found, asset_key=key, check_name=name, metadata=metadata)


def _metadata(made: Outcome) -> dict[str, Any]:
    return {"hash": made.hash} | {name: shown(value) for name, value in made.metadata.items()}


def shown(value: Any) -> Any:
    """A value as metadata for the UI."""
    if isinstance(value, Path):
        return dg.MetadataValue.path(value)
    return "undefined" if value is None else value


def _failure(run: Run | None, errors: Sequence[Exception]) -> dg.Failure:
    distinct = list(dict.fromkeys(errors))
    if run:
        run.errors += [error for error in distinct if error not in run.errors]
    lines = [
        str(e) if isinstance(e, Ml4tError | ResourceError) else f"{type(e).__name__}: {e}" for e in distinct
    ]
    return dg.Failure("\n".join(lines), allow_retries=False)
