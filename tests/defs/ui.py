"""Dagster's UI without its processes: the same GraphQL schema and middleware, and runs in this process."""

import asyncio
from contextlib import contextmanager

import dagster as dg
from dagster._core.remote_origin import InProcessCodeLocationOrigin
from dagster._core.types.loadable_target_origin import LoadableTargetOrigin
from dagster._core.workspace.context import WorkspaceProcessContext
from dagster._core.workspace.load_target import InProcessWorkspaceLoadTarget
from dagster_graphql.test.utils import SCHEMA

from ml4t_assets.defs.definitions import definitions_of, load_studies
from ml4t_assets.defs.instance import open_instance
from ml4t_assets.defs.webserver import MIDDLEWARE

LABELS = ["fwd_ret_5d", "fwd_ret_2d"]
QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}
# The query behind "Materialize unsynced".
UNSYNCED = """query AssetStaleStatusQuery { assetNodes { assetKey { path } isMaterializable staleStatus
    partitionStats { numMaterialized numPartitions } } }"""


class UI:
    """The studies in `files` as `ml4t ui` would serve them now. Make another after an edit, as a reload does."""

    def __init__(self, monkeypatch, workspace, *files, poll=0):
        monkeypatch.setenv("ML4T_WORKSPACE", str(workspace))
        monkeypatch.setenv("ML4T_POLL", str(poll))
        self.instance, self.cursor = open_instance(workspace), None
        self.studies = load_studies(list(map(str, files)), [], workspace)
        self.repository = definitions_of(self.studies, running=True).get_repository_def()
        # Dagster caches a location by its pointer, so each gets a name of its own.
        self._attribute = f"repository_{len(globals())}"
        globals()[self._attribute] = self.repository

    def ask(self, query, middleware=MIDDLEWARE, **variables):
        with self._context() as context:
            answer = asyncio.run(
                SCHEMA.execute_async(
                    query, context_value=context, variable_values=variables, middleware=list(middleware)
                )
            )
        assert not answer.errors, answer.errors
        return answer.data

    def marked(self):
        """The slots of `small` that Dagster's own resolver, without our middleware, finds stale or missing."""
        query = """{ assetNodes(pipeline: {pipelineName: "small_study", repositoryName: "__repository__",
            repositoryLocationName: "here"}) { assetKey { path } staleStatus partitionKeys } }"""
        plain = self.ask(query, ())["assetNodes"]
        slots = {
            _slot(node) for node in plain if not node["partitionKeys"] and node["staleStatus"] != "FRESH"
        }
        query = """query($keys: [AssetKeyInput!]) { assetNodes(assetKeys: $keys) { assetKey { path }
            partitionKeys staleStatusByPartition } }"""
        keys = [node["assetKey"] for node in plain if node["partitionKeys"]]
        for node in self.ask(query, (), keys=keys)["assetNodes"]:
            statuses = zip(node["partitionKeys"], node["staleStatusByPartition"], strict=True)
            slots |= {f"{_slot(node)}:{label}" for label, status in statuses if status != "FRESH"}
        return slots

    def offered_as_unsynced(self):
        """What the dialog "Materialize unsynced" lists, by the rule in its script."""
        return [
            dg.AssetKey(node["assetKey"]["path"])
            for node in self.ask(UNSYNCED)["assetNodes"]
            for stats in [node["partitionStats"] or {"numMaterialized": 0, "numPartitions": 0}]
            if node["isMaterializable"]
            and (node["staleStatus"] != "FRESH" or stats["numMaterialized"] < stats["numPartitions"])
        ]

    def shown(self, *key):
        """The metadata of an asset's latest materialization, as the browser gets it."""
        query = """query($key: AssetKeyInput!) { assetOrError(assetKey: $key) { ... on Asset {
            assetMaterializations(limit: 1) { metadataEntries { label
              ... on TextMetadataEntry { value: text } ... on UrlMetadataEntry { value: url }
              ... on FloatMetadataEntry { number: floatValue } ... on TableMetadataEntry { table { records } }
            } } } } }"""
        [made] = self.ask(query, key={"path": list(key)})["assetOrError"]["assetMaterializations"]
        return {entry.pop("label"): next(iter(entry.values()), None) for entry in made["metadataEntries"]}

    def run(self, job="small_study", partitions=(), assets=None, checks=None, tags=None):
        if partitions:
            ends = zip(("start", "end"), (partitions[0], partitions[-1]), strict=True)
            tags = {f"dagster/asset_partition_range_{end}": str(key) for end, key in ends}
        job = self.repository.get_job(job)
        if assets is not None:
            job = job.get_subset(asset_selection=set(assets), asset_check_selection=checks)
        return job.execute_in_process(QUIET, self.instance, raise_on_error=False, tags=tags)

    def fulfil(self, outcome, job=None):
        """Run what a tick asked for."""
        [request] = outcome.run_requests
        return self.run(request.job_name or job, assets=request.asset_selection, tags=request.tags)

    def tick(self, schedule):
        context = dg.build_schedule_context(self.instance, repository_def=self.repository)
        return self.repository.get_schedule_def(f"small_{schedule}").evaluate_tick(context)

    def sense(self):
        context = dg.build_sensor_context(self.instance, self.cursor, repository_def=self.repository)
        outcome = self.repository.get_sensor_def("small_data_changed").evaluate_tick(context)
        self.cursor = outcome.cursor
        return outcome

    @contextmanager
    def _context(self):
        target = LoadableTargetOrigin(module_name=__name__, attribute=self._attribute)
        origin = InProcessCodeLocationOrigin(target, location_name="here")
        with WorkspaceProcessContext(self.instance, InProcessWorkspaceLoadTarget(origin)) as process:
            yield process.create_request_context()


def why_it_failed(result):
    ends = [event.event_specific_data for event in result.get_step_failure_events()]
    return "\n".join(getattr(end.user_failure_data, "description", None) or str(end.error) for end in ends)


def _slot(node):
    return "/".join(node["assetKey"]["path"][1:])
