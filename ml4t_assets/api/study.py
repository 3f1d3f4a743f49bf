"""A study, as Python sees it."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from typing import Any

import polars as pl

from ml4t_assets.api.running import RunResult, run_study
from ml4t_assets.api.score import Score, score_study
from ml4t_assets.engine.asset import Phase
from ml4t_assets.engine.context import RunContext
from ml4t_assets.market.reading import Layout, Source
from ml4t_assets.progress import Progress
from ml4t_assets.run.plan import plan_rows
from ml4t_assets.run.registry import registry_of
from ml4t_assets.run.resolved import ResolvedStudy
from ml4t_assets.run.run import cluster_at, resolve
from ml4t_assets.study.definition import Definition, load_study
from ml4t_assets.study.preview import preview_of
from ml4t_assets.study.workspace_path import workspace_path
from ml4t_resources.workspace import Workspace


@dataclass(frozen=True)
class Study:
    """A study file and the workspace that keeps its results. Each call reads the data afresh."""

    definition: Definition
    workspace: Path
    progress: Progress = field(default_factory=Progress)

    @classmethod
    def load(
        cls,
        path: str | Path,
        *,
        workspace: str | Path | None = None,
        overrides: Sequence[str] | Mapping[str, Any] = (),
        progress: Progress | None = None,
    ) -> "Study":
        """Read a study file, or the shipped study of that name.

        Args:
            workspace: by default $ML4T_WORKSPACE, else ./storage.
            overrides: as `--set` takes them, or as a mapping such as `{"folds.count": 4}`.
        """
        return cls(load_study(path, overrides), workspace_path(workspace), progress or Progress())

    def run(
        self,
        *,
        until: Phase = "report",
        preview: bool = False,
        force_retrain: bool = False,
        population: str | None = None,
        supersedes: str | None = None,
        cluster: str | None = None,
    ) -> RunResult:
        """Materialize whatever is stale, through Dagster. The arguments are those of `ml4t run`."""
        started = time.monotonic()
        with cluster_at(cluster, self.progress) as workers:
            context = RunContext.open(self.workspace, self.progress, force=force_retrain, cluster=workers)
            with context.workspace.in_use():
                return run_study(self._on(context, preview), until, population, supersedes, started)

    def plan(self, *, preview: bool = False, cluster: str | None = None) -> pl.DataFrame:
        """What a run would fit and reuse: a row for each label and configuration. Nothing is stored."""
        return pl.DataFrame(
            plan_rows(self.fitted(preview=preview, cluster=cluster)), infer_schema_length=None
        )

    def score(
        self,
        *,
        as_of: date | str | None = None,
        holdings: Source | Mapping[str, float] | None = None,
        capital: float | None = None,
        rebalance_now: bool = False,
        layout: Layout | None = None,
    ) -> Score:
        """Score the last bar, or the last up to `as_of`. The study is run first if its selection is not stored.

        Args:
            holdings: a file or frame of symbols with shares or values, or shares by symbol.
            capital: the account's net value. Without holdings, the trades open the portfolio from cash.
            rebalance_now: trade to the weights even between rebalance dates.
            layout: how to read an ambiguous holdings file.
        """
        return score_study(self, as_of, holdings, capital, rebalance_now, layout)

    def sql(self, query: str) -> pl.DataFrame:
        """Read the workspace's registry."""
        return registry_of(Workspace(self.workspace)).query(query)

    def fitted(self, *, preview: bool = False, cluster: str | None = None) -> ResolvedStudy:
        """The study fitted to its data as they are now, after the findings have been reported."""
        with cluster_at(cluster, self.progress) as workers:
            return self._on(RunContext.open(self.workspace, self.progress, cluster=workers), preview)

    def _on(self, context: RunContext, preview: bool) -> ResolvedStudy:
        return resolve(preview_of(self.definition) if preview else self.definition, context)
