"""Everything that a study's report shows, gathered from its artifacts as plain data."""

import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import polars as pl

from ml4t_assets.engine.artifact import Skipped, plain
from ml4t_assets.engine.code_version import release
from ml4t_assets.run.resolved import ResolvedStudy
from ml4t_assets.stages.results.analysis import Analysis
from ml4t_assets.stages.results.assessment import Assessment, returns_on
from ml4t_assets.stages.results.causal import Causal
from ml4t_assets.stages.results.screen import Screen
from ml4t_assets.stages.strategy.backtests import BacktestRun
from ml4t_assets.stages.strategy.benchmark import Benchmark
from ml4t_assets.stages.strategy.costs import USUAL_IMPACT, CostSweep
from ml4t_assets.stages.strategy.holdout import HoldoutTest

_SHOWN_HOLDINGS = 8
_LIBRARIES = ("numpy", "polars", "numba", "lightgbm", "scikit-learn", "torch")


@dataclass
class ReportSources:
    results: ResolvedStudy

    def identity(self) -> Any:
        """What `data` is made from. Naming it reads no table."""
        results = self.results
        judged = [self._assessment, results.costs, results.holdout] if self._assessment else []
        made = [results.candidates, Screen.of(results), self._analyses, results.causal, *judged]
        return [self._about, results.plan, made]

    def data(self) -> dict[str, Any]:
        results = self.results
        data = {
            **self._about,
            "data": self._market(),
            "features": Screen.of(results).read().facts["features"],
            "models": {each.label: each.read().facts for each in self._analyses},
            "trials": self._trials(),
            "candidates": self._assessment and results.candidates.read().facts["summary"],
            "assessment": self._assessment and self._assessment.read().facts,
            "chosen": self._chosen(),
            "costs": self._costs(),
            "holdout": self._holdout(),
            "causal": self._causal(),
            "hashes": self._hashes(),
        }
        return dict(plain(data))

    @property
    def _about(self) -> dict[str, Any]:
        results, spec = self.results, self.results.spec
        return {
            "name": spec.name,
            "preview": results.study.preview,
            "constructed": spec.data_class == "CONSTRUCTED",
            "caveats": spec.caveats,
            "labels": spec.labels,
            "sample": spec.sample,
            "lag": spec.execution.lag,
            "seed": spec.seed,
            "device": results.device,
            "libraries": {name: release(name) for name in _LIBRARIES},
        }

    @cached_property
    def _assessment(self) -> Assessment | None:
        return None if self.results.study.preview else Assessment(self.results.context, self.results)

    @cached_property
    def _analyses(self) -> list[Analysis]:
        return [Analysis(self.results.context, self.results, label) for label in self.results.spec.labels]

    def _market(self) -> dict[str, Any]:
        results, plan, spec = self.results, self.results.plan, self.results.spec
        features = results.features(results.validation, spec.sample).make().facts
        return {
            "start": plan.first_date,
            "end": plan.validation.until,
            "holdout": plan.holdout and [plan.holdout_start, plan.holdout.until],
            "symbols": plan.n_symbols,
            "fields": plan.fields,
            "fill": plan.choices.fill,
            "bars_per_year": plan.bars_per_year,
            "findings": plan.findings,
            "rows": features["summary"]["rows"],
            "missing": features["missing"],
            "folds": plan.spans[spec.labels[0]][spec.sample][:-1],
            "overlaps": [
                {"sample": sample, "label": label, "counts": summary["overlap_bars"]}
                for sample in results.study.samples
                for label in spec.labels
                if "overlap_bars"
                in (summary := results.panel(results.validation, label, sample).make().facts["summary"])
            ],
        }

    def _trials(self) -> list[dict[str, Any]]:
        """This run's backtests. A candidate's `shared_sharpe` is what it competed on."""
        results, shared = self.results, {}
        if results.chosen:
            hashes = (row["backtest_hash"] for row in results.candidates.rows)
            shared = dict(zip(hashes, results.selection.read().facts["sharpes"], strict=True))
        trials = []
        for sweep in results.candidates.sweeps:
            sets = sweep.pool.sets
            for row in sweep.rows:
                named = {"label": sweep.pool.label, "model": sets[row["prediction_hash"]].title}
                trials.append({**row, **named, "shared_sharpe": shared.get(row["backtest_hash"])})
        return trials

    def _chosen(self) -> dict[str, Any] | None:
        results, chosen = self.results, self.results.chosen
        if chosen is None:
            return None
        assert chosen.predictions
        days = results.candidates.returns()[0]
        runs = {
            "net": chosen,
            "gross": results.costs.gross if isinstance(results.costs, CostSweep) else None,
            "benchmark": results.benchmark.run if isinstance(results.benchmark, Benchmark) else None,
        }
        return {
            **chosen.row,
            "spec": json.loads(chosen.row["spec"]),
            "model": chosen.predictions.title,
            "label": chosen.predictions.training.label,
            "forecasts": chosen.predictions.metrics,
            "holdings": _holdings(chosen),
            "series": {"days": days} | {name: returns_on(run, days) for name, run in runs.items() if run},
        }

    def _costs(self) -> dict[str, Any] | None:
        if not isinstance(costs := self.results.costs, CostSweep):
            return None
        swept = {name: costs.read().facts[name] for name in ("curves", "break_even")}
        return swept | {"gross": costs.gross.row, "impact": costs.selected.costs.impact or USUAL_IMPACT}

    def _holdout(self) -> dict[str, Any]:
        holdout = self.results.holdout
        if isinstance(holdout, Skipped):
            return {"skipped": holdout.reason}
        if not holdout.traded:
            return {"skipped": holdout.read().facts["summary"]["skipped"]}
        assert holdout.run.predictions
        if not len(days := holdout.run.returns()["timestamp"].to_numpy()):
            return {"skipped": "The holdout ends before its first trade has a return."}
        series = {"net": returns_on(holdout.run, days), "benchmark": returns_on(holdout.benchmark, days)}
        return {
            **holdout.run.row,
            "forecasts": holdout.run.predictions.metrics,
            "series": {"days": days} | series,
        }

    def _causal(self) -> dict[str, Any] | None:
        if not isinstance(causal := self.results.causal, Causal):
            return None
        return {**causal.read().facts, **plain(causal.settings), "outcome": causal.panel.label_name}

    def _hashes(self) -> dict[str, str]:
        results, plan = self.results, self.results.plan
        hashes = {
            f"Table of {role}, before the holdout": each for role, each in plan.validation.hashes.items()
        }
        if plan.holdout and self._assessment:
            hashes["Table of prices, with the holdout"] = plan.holdout.hashes["prices"]
        hashes |= {f"Population {each.series}": each.hash for each in results.populations()}
        if self._assessment:
            hashes |= {"Frozen candidates": results.candidates.hash, "Assessment": self._assessment.hash}
        if results.chosen and results.chosen.predictions:
            hashes["Selected training run"] = results.chosen.predictions.training.hash
            hashes["Selected prediction set"] = results.chosen.predictions.hash
            hashes["Selected backtest"] = results.chosen.hash
        if isinstance(results.holdout, HoldoutTest) and results.holdout.run.predictions:
            hashes["Holdout prediction set"] = results.holdout.run.predictions.hash
            hashes["Holdout backtest"] = results.holdout.run.hash
        if isinstance(results.causal, Causal):
            hashes["Causal estimate"] = results.causal.hash
        return hashes


def _holdings(run: BacktestRun) -> list[dict[str, Any]]:
    """The names with the most weight, long or short, over the decisions that held anything."""
    weights = pl.read_parquet(run.read().folder / "weights.parquet", glob=False)
    weight, decisions = pl.col("weight"), weights["timestamp"].n_unique()
    by_name = weights.group_by("symbol").agg(
        held=pl.len() / decisions,
        gross=weight.abs().sum() / decisions,
        net=weight.sum() / decisions,
        peak=weight.abs().max(),
    )
    return by_name.sort(-pl.col("gross").round(10), "symbol").head(_SHOWN_HOLDINGS).to_dicts()
