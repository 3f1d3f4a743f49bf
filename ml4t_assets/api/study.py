"""A study, as Python sees it."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from ml4t_assets.api.frames import Split, backtest_frame, features_frame, predictions_frame
from ml4t_assets.api.planning import PlanSummary, summarise_plan
from ml4t_assets.api.prices import download_study
from ml4t_assets.api.running import RunResult, run_study
from ml4t_assets.api.score import Score, score_study
from ml4t_assets.api.workspace import sql
from ml4t_assets.audit.result import Audit
from ml4t_assets.engine.asset import Phase
from ml4t_assets.engine.context import RunContext
from ml4t_assets.market.reading import Layout, Reading, Source
from ml4t_assets.notebook import html_table
from ml4t_assets.progress import Progress
from ml4t_assets.run.resolved import ResolvedStudy
from ml4t_assets.run.run import cluster_at, resolve
from ml4t_assets.study.definition import Definition, load_study
from ml4t_assets.study.preview import preview_of
from ml4t_assets.study.workspace_path import workspace_path

if TYPE_CHECKING:
    from ml4t_assets.api.signal import SignalResult
    from ml4t_assets.api.trading import DeployResult
    from ml4t_assets.live.explanation import Explanation
    from ml4t_assets.live.track import Track


@dataclass(frozen=True, repr=False)
class Study:
    """A study file and the workspace that keeps its results. Each call reads the data afresh.

    Example:
        >>> study = Study.load("study.yaml")
        >>> study.run().strategy["label"]
        'fwd_ret_5d'
    """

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
        """Read a study file and its plugins. No data is read yet.

        Args:
            path: the file, or the name of a shipped study.
            workspace: by default $ML4T_WORKSPACE, else ./storage.
            overrides: changes to the file, as `--set` takes them or as a mapping.
            progress: where progress and notes go. By default, nowhere.

        Example:
            >>> Study.load("study.yaml", overrides={"folds.count": 1}).definition.spec.folds.count
            1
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
        """Materialize whatever is stale, through Dagster, as `ml4t run` does.

        Args:
            until: stop after the "predictions" or the "backtests". Neither touches the holdout.
            preview: use few names, folds, trees and epochs, and select nothing.
            force_retrain: fit again even what is stored.
            population: keep this run's prediction sets under a name of your own.
            supersedes: the hash that this name has held until now.
            cluster: a Dask scheduler's address to fit on, or "local".

        Example:
            >>> result = study.run()
            >>> result.fits_run, result.report.name
            (0, 'small.html')
        """
        started = time.monotonic()
        with cluster_at(cluster, self.progress) as workers:
            context = RunContext.open(self.workspace, self.progress, force=force_retrain, cluster=workers)
            with context.workspace.in_use():
                return run_study(self._on(context, preview), until, population, supersedes, started)

    def plan(self, *, preview: bool = False, cluster: str | None = None) -> pl.DataFrame:
        """What a run would fit and reuse, and why: a row for each label and configuration. Nothing is stored.

        Args:
            preview, cluster: as in `run`.

        Example:
            >>> study.plan().select("config", "cached").rows()
            [('ols', True), ('trees', True)]
        """
        return pl.DataFrame(
            self.plan_summary(preview=preview, cluster=cluster).plan, infer_schema_length=None
        )

    def plan_summary(self, *, preview: bool = False, cluster: str | None = None) -> PlanSummary:
        """The plan with the stale assets, the findings and the memory needed, as `ml4t plan` gives them.

        Args:
            preview, cluster: as in `run`.

        Example:
            >>> study.plan_summary().fits_to_run
            0
        """
        return summarise_plan(self.fitted(preview=preview, cluster=cluster))

    def signal(
        self, formula: str, *, quantiles: int = 5, group: str | None = None, report: str | Path | None = None
    ) -> "SignalResult":
        """Judge one idea on the validation dates, as `ml4t signal` does. It is recorded, and the verdict counts it.

        Args:
            formula: text such as "-Std($close / Ref($close, 1), 20)", or a feature's name.
            quantiles: how many to sort the names into.
            group: the column of `groups` for the IC by group. By default, the first.
            report: where to write it as an HTML page.

        Example:
            >>> len(Study.load("study.yaml", workspace="ideas").signal("-$ret_1", quantiles=3).quantile_returns)
            3
        """
        from ml4t_assets.api.signal import judge_idea

        return judge_idea(
            self.definition, RunContext.open(self.workspace, self.progress), formula, quantiles, group, report
        )

    def audit(self) -> Audit:
        """Look for look-ahead in the features, scores and models, as `ml4t audit` does. Nothing is stored.

        Example:
            >>> study.audit().passed
            True
        """
        from ml4t_assets.audit.study import audit_study

        return audit_study(self.fitted().data)

    def download(self, *, start: str | None = None, force: bool = False) -> tuple[Path, Reading]:
        """Fetch `prices.tickers` from Yahoo Finance into the price file, and give its path and its table.

        Args:
            start: the first day, such as "2010-01-04". By default, all history.
            force: replace the file, losing whatever the download lacks.

        Example:
            >>> path, reading = Study.load("etfs").download()  # doctest: +SKIP
        """
        return download_study(self.definition, start, force)

    def score(
        self,
        *,
        as_of: date | str | None = None,
        holdings: Source | Mapping[str, float] | None = None,
        capital: float | None = None,
        rebalance_now: bool = False,
        layout: Layout | None = None,
    ) -> Score:
        """The weights to hold and the trades that lead to them, as `ml4t score` gives them.

        It trades the deployed strategy. Without one it trades the selected one, and runs the study if need be.

        Args:
            as_of: score the last bar up to this day. By default, the last bar.
            holdings: a file or frame of symbols with shares or values, or shares by symbol.
            capital: the account's net value. Without holdings, the trades open the portfolio from cash.
            rebalance_now: trade to the weights even between rebalance dates.
            layout: how to read an ambiguous holdings file.

        Example:
            >>> today = study.score(capital=100_000)
            >>> len(today.weights), round(sum(order.value for order in today.trades))
            (3, 100000)
        """
        return score_study(self, as_of, holdings, capital, rebalance_now, layout)

    def deploy(self, backtest: str | None = None) -> "DeployResult":
        """Pin a strategy with its settings, plugins and verdict, as `ml4t deploy` does.

        `score` and the schedules then trade it whatever happens to the study file, until another is deployed.

        Args:
            backtest: the start of a candidate's hash, or of an earlier deployment's. By default, the selected one.

        Example:
            >>> live = Study.load("study.yaml", workspace="production")
            >>> live.run().selected == live.deploy().deployed
            True
        """
        from ml4t_assets.api.trading import deploy_study

        return deploy_study(self, backtest)

    def track(self) -> "Track":
        """The published weights' record beside the backtest's and the benchmark's, with any alerts.

        Example:
            >>> _ = study.score(as_of="2016-07-01")
            >>> study.track().nav["timestamp"][-1]
            datetime.date(2016, 7, 14)
        """
        from ml4t_assets.api.trading import track_study

        return track_study(self)

    def explain(self, symbol: str, *, as_of: date | str | None = None) -> "Explanation":
        """A name's score and rank, the features that drove it, and the rule or limit that set its weight.

        Args:
            symbol: as the price file spells it.
            as_of: explain the last bar up to this day. By default, the last bar.

        Example:
            >>> why = study.explain(next(iter(study.score().weights)))
            >>> why.rank <= 3, round(why.weight, 2)
            (True, 0.33)
        """
        from ml4t_assets.api.trading import explain_symbol

        return explain_symbol(self, symbol, as_of)

    def features(self, names: Sequence[str] | None = None, *, split: Split = "validation") -> pl.DataFrame:
        """`timestamp`, `symbol` and the features, for every eligible name and bar, as known at that close.

        Args:
            names: the features wanted. By default, all.
            split: "validation" gives all history before the holdout, and "holdout" the rest.

        Example:
            >>> study.features(["ret_1"]).columns
            ['timestamp', 'symbol', 'ret_1']
        """
        return features_frame(self._quietly(), names, split)

    def predictions(
        self, model: str | None = None, *, label: str | None = None, split: Split = "validation"
    ) -> pl.DataFrame:
        """Out-of-sample forecasts, beside what happened.

        Args:
            model: a configuration, at its last checkpoint, or one checkpoint. By default, the selected one.
            label: by default the selected strategy's or, if a model is named, the primary one.
            split: "validation" or "holdout".

        Example:
            >>> study.predictions("trees_005").columns
            ['fold', 'timestamp', 'symbol', 'prediction', 'actual']
        """
        return predictions_frame(self._quietly(), model, label, split)

    def nav(self, backtest: str | None = None, *, split: Split = "validation") -> pl.DataFrame:
        """A strategy's net asset value at each close, from 1, and its net return.

        Args:
            backtest: a backtest's hash, or enough of its start. By default, the selected strategy.
            split: for the selected strategy, "validation" or "holdout".

        Example:
            >>> study.nav(split="holdout").row(0, named=True)["nav"]
            1.0
        """
        return backtest_frame(self._quietly(), "nav", backtest, split)

    def positions(self, backtest: str | None = None, *, split: Split = "validation") -> pl.DataFrame:
        """A strategy's holdings at each close, as shares of its net asset value.

        Args:
            backtest, split: as in `nav`.

        Example:
            >>> study.positions().columns
            ['timestamp', 'symbol', 'weight']
        """
        return backtest_frame(self._quietly(), "positions", backtest, split)

    def trades(self, backtest: str | None = None, *, split: Split = "validation") -> pl.DataFrame:
        """A strategy's fills, with their price as traded, `shares`, `value` and `cost`. Sales are negative.

        Args:
            backtest, split: as in `nav`.

        Example:
            >>> first = study.trades().row(0, named=True)
            >>> round(first["shares"] * first["price"]), round(first["cost"])
            (333333, 333)
        """
        return backtest_frame(self._quietly(), "trades", backtest, split)

    def sql(self, query: str) -> pl.DataFrame:
        """Read the workspace's registry.

        Args:
            query: one DuckDB query. `SHOW TABLES` lists the views.

        Example:
            >>> study.sql("SELECT DISTINCT config FROM prediction_sets ORDER BY 1")["config"].to_list()
            ['ols', 'trees']
        """
        return sql(query, workspace=self.workspace)

    def fitted(self, *, preview: bool = False, cluster: str | None = None) -> ResolvedStudy:
        """The study resolved on its data as they are now: its plan, and the artifact of each asset.

        Args:
            preview, cluster: as in `run`.

        Example:
            >>> study.fitted().artifact("folds", "fwd_ret_5d").summary()["folds"]
            2
        """
        with cluster_at(cluster, self.progress) as workers:
            return self._on(RunContext.open(self.workspace, self.progress, cluster=workers), preview)

    def __repr__(self) -> str:
        return f"Study({self.definition.name!r}, workspace={str(self.workspace)!r})"

    def _repr_html_(self) -> str:
        spec = self.definition.spec
        shown = {"prices": spec.prices.file, "labels": ", ".join(spec.labels)}
        shown |= {"models": ", ".join(config.name for config in self.definition.configs)}
        others = spec.model_dump(mode="json", exclude_defaults=True, exclude={"name", *shown})
        return html_table(f"Study {spec.name}", {**shown, **others, "workspace": self.workspace})

    def _on(self, context: RunContext, preview: bool) -> ResolvedStudy:
        return resolve(preview_of(self.definition) if preview else self.definition, context)

    def _quietly(self) -> ResolvedStudy:
        """Resolved without repeating the findings."""
        return ResolvedStudy(self.definition, RunContext.open(self.workspace, self.progress))
