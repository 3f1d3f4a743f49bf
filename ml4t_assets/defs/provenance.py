"""What Dagster's history says that each asset was made from, and so which are out of date.

Dagster compares an asset only with its code version and its direct inputs. So an asset's version covers all that
is upstream of it, and each asset depends directly on the data files that reach it.
"""

from collections.abc import Iterable, Mapping, Sequence

import dagster as dg

from ml4t_assets.defs.names import asset_key, source_key
from ml4t_assets.engine.asset import Asset
from ml4t_assets.study.definition import Definition

# The tags under which Dagster stores provenance. It exports no names for them.
DATA_VERSION, CODE_VERSION = "dagster/data_version", "dagster/code_version"
_INPUT_VERSION, _INPUT_EVENT = "dagster/input_data_version", "dagster/input_event_pointer"

Slot = tuple[Asset, str]


def roots_of(assets: Sequence[Asset]) -> dict[str, list[str]]:
    """For each asset's key, the assets without inputs that it descends from. Data enters only through those."""
    roots: dict[str, list[str]] = {}
    for asset in assets:
        roots[asset.key] = sorted({root for key in asset.deps for root in roots[key]}) or [asset.key]
    return roots


def input_tags(versions: Mapping[dg.AssetKey, str]) -> dict[str, str]:
    """The tags that say from which versions of these inputs an asset was made."""
    return {f"{_INPUT_VERSION}/{key.to_user_string()}": version for key, version in versions.items()}


def latest_input_tags(instance: dg.DagsterInstance, inputs: Iterable[dg.AssetKey]) -> dict[str, str]:
    """The provenance that Dagster adds to a step's result, for an event that a step reports by itself."""
    tags: dict[str, str] = {}
    for key in inputs:
        record = next(iter(instance.fetch_materializations(key, limit=1).records), None)
        made = record and record.asset_materialization
        tags |= input_tags({key: (made.tags or {}).get(DATA_VERSION, "INITIAL") if made else "INITIAL"})
        tags[f"{_INPUT_EVENT}/{key.to_user_string()}"] = str(record.storage_id) if record else "NULL"
    return tags


def last_observation(instance: dg.DagsterInstance, key: dg.AssetKey) -> dg.AssetObservation | None:
    records = instance.fetch_observations(key, limit=1).records
    return records[0].asset_observation if records else None


def last_tags(instance: dg.DagsterInstance, key: dg.AssetKey, partition: str = "") -> Mapping[str, str]:
    """The tags of the latest materialization. They are empty if there is none."""
    asked = dg.AssetRecordsFilter(key, asset_partitions=[partition] if partition else None)
    records = instance.fetch_materializations(asked, limit=1).records
    made = records[0].asset_materialization if records else None
    return (made and made.tags) or {}


def unsynced(
    instance: dg.DagsterInstance,
    study: Definition,
    assets: Sequence[Asset],
    slots: Iterable[Slot],
    ignoring: str = "",
) -> list[Slot]:
    """Those of the slots that the UI marks as missing or unsynced, but for the data of the root `ignoring`."""
    roots, observed = roots_of(assets), {}
    for asset in assets:
        if not asset.deps:
            seen = last_observation(instance, source_key(study, asset.key))
            observed[asset.key] = seen.tags.get(DATA_VERSION, "") if seen else ""

    def is_synced(asset: Asset, label: str) -> bool:
        sources = {source_key(study, root): observed[root] for root in roots[asset.key] if root != ignoring}
        wanted = {CODE_VERSION: asset.version} | input_tags(sources)
        return wanted.items() <= last_tags(instance, asset_key(study, asset.key), label).items()

    return [slot for slot in slots if not is_synced(*slot)]


def slots_of(study: Definition, assets: Iterable[Asset]) -> list[Slot]:
    return [(asset, label) for asset in assets for label in (study.spec.labels if asset.by_label else [""])]
