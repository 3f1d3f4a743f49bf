"""What the assets run with: a workspace, a GPU and a cluster."""

import logging
import os
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path
from typing import Any

import dagster as dg
from pydantic import Field, PrivateAttr

from ml4t_assets.defs.instance import process_tag
from ml4t_assets.defs.sources import observe
from ml4t_assets.engine.artifact import RunContext
from ml4t_assets.progress import LineProgress, Progress
from ml4t_assets.run.run import Run, cluster_at, resolve
from ml4t_assets.study.definition import Definition
from ml4t_assets.study.workspace_path import workspace_path
from ml4t_resources.cluster import Cluster
from ml4t_resources.gpu import Gpu


class GpuResource(dg.ConfigurableResource):
    """Lets one fit hold a card at a time, across every run on the machine. Only neural assets use it."""

    lock_folder: str | None = Field(
        default=None, description="Where runs meet to take turns. Default: the temp folder."
    )

    def guard(self) -> Gpu:
        return Gpu(Path(self.lock_folder) if self.lock_folder else None)


class ClusterResource(dg.ConfigurableResource):
    """Where the fits run. Without an address, they run in the run's own process."""

    address: str | None = Field(
        default=None, description='A Dask scheduler\'s address, or "local". Default: $ML4T_CLUSTER.'
    )

    def connect(self, progress: Progress) -> AbstractContextManager[Cluster | None]:
        return cluster_at(self.address or os.environ.get("ML4T_CLUSTER"), progress)


class WorkspaceResource(dg.ConfigurableResource):
    """The artifact store, the journal and the registry."""

    path: str | None = Field(default=None, description="Default: $ML4T_WORKSPACE, else ./storage.")
    force_retrain: bool = Field(default=False, description="Fit again even what is stored.")
    cluster: dg.ResourceDependency[ClusterResource | None] = None  # type: ignore[assignment]
    _context: RunContext | None = PrivateAttr(default=None)
    _runs: dict[str, Run] = PrivateAttr(default_factory=dict)
    _begun: set[str] = PrivateAttr(default_factory=set)
    _open: ExitStack = PrivateAttr(default_factory=ExitStack)

    def setup_for_execution(self, context: dg.InitResourceContext) -> None:
        if context.instance and context.run:
            context.instance.add_run_tags(context.run.run_id, process_tag())

    def run_context(self, log: logging.Logger) -> RunContext:
        """What the steps of a Dagster run share. It reports progress in the log of the last step to ask."""
        progress = LineProgress(log.info, log.warning)
        if self._context is None:
            cluster = self._open.enter_context((self.cluster or ClusterResource()).connect(progress))
            self._context = RunContext.open(
                workspace_path(self.path), progress, force=self.force_retrain, cluster=cluster
            )
            self._open.enter_context(self._context.workspace.in_use())
        self._context.progress = progress
        return self._context

    def run_of(self, study: Definition, log: logging.Logger) -> Run:
        """The study on its data, which the first step to ask reads."""
        context = self.run_context(log)
        if study.name not in self._runs:
            self._runs[study.name] = Run(resolve(study, context))
        return self._runs[study.name]

    def begun(self, study: Definition, context: dg.AssetExecutionContext) -> Run:
        """The same, ready to make what the Dagster run selects. Other runs of the study wait for its end."""
        run = self.run_of(study, context.log)
        if study.name not in self._begun:
            selected = context.job_def.asset_layer.selected_asset_keys
            keys = {"/".join(key.path[1:]) for key in selected if key.path[0] == study.name}
            self._open.enter_context(run.begun(keys=keys))
            observe(context.instance, run)
            self._begun.add(study.name)
        return run

    def teardown_after_execution(self, context: dg.InitResourceContext) -> None:
        self._open.close()
        self._context = None
        self._runs.clear()
        self._begun.clear()


def default_resources() -> dict[str, Any]:
    """What a code location gives the assets. Each can be configured in the launchpad."""
    cluster: Any = ClusterResource.configure_at_launch()
    return {"workspace": WorkspaceResource(cluster=cluster), "gpu": GpuResource(), "cluster": cluster}
