"""Everything that a study's report shows, gathered from its artifacts as plain data."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from ml4t_assets.engine.artifact import Skipped, plain
from ml4t_assets.engine.code_version import release
from ml4t_assets.instruments.shares import USUAL_IMPACT
from ml4t_assets.stages.data.panels import Panel
from ml4t_assets.stages.data.prices import Prices
from ml4t_assets.stages.forecast.populations import Population
from ml4t_assets.stages.results.analysis import Analysis
from ml4t_assets.stages.results.assessment import Assessment, returns_on
from ml4t_assets.stages.results.causal import Causal
from ml4t_assets.stages.results.screen import Screen
from ml4t_assets.stages.strategy.backtests import BacktestRun
from ml4t_assets.stages.strategy.benchmark import Benchmark
from ml4t_assets.stages.strategy.costs import CostSweep
from ml4t_assets.stages.strategy.holdout import HoldoutTest
from ml4t_assets.stages.strategy.selection import by_label
from ml4t_assets.stages.strategy.sweeps import Sweep
from ml4t_assets.study.definition import Definition

_SHOWN_HOLDINGS = 8
_LIBRARIES = ("numpy", "polars", "numba", "lightgbm", "scikit-learn", "torch")


def about(study: Definition) -> dict[str, Any]:
    """What the report says of the study file itself."""
    spec = study.spec
    return {
        "name": spec.name,
        "preview": study.preview,
        "constructed": spec.data_class == "CONSTRUCTED",
        "caveats": spec.caveats,
        "labels": spec.labels,
        "sample": spec.sample,
        "lag": spec.execution.lag,
        "seed": spec.seed,
        "libraries": {name: release(name) for name in _LIBRARIES},
    }


@dataclass
class ReportSources:
    """The report's inputs. `panels` has the study's own sample first."""

    about: Mapping[str, Any]
    prices: Prices
    panels: Sequence[Mapping[str, Panel]]
    screen: Screen
    analyses: Mapping[str, Analysis]
    stages: Sequence[Mapping[str, Sweep]]
    causal: Causal | None = None
    assessment: Assessment | None = None
    costs: CostSweep | Skipped | None = None

    def identity(self) -> Any:
        """What `data` is made from. Naming it reads no table."""
        made = [self.stages, self.screen, self.analyses, self.causal, self.assessment, self.costs]
        return [self.about, self.prices.plan, made]

    @property
    def chosen(self) -> BacktestRun | None:
        return self.assessment.selection.chosen if self.assessment else None

    @property
    def holdout(self) -> HoldoutTest | Skipped | None:
        return self.assessment.holdout if self.assessment else None

    def data(self) -> dict[str, Any]:
        devices = {each.training.device for group in self._populations() for each in group.members}
        data = {
            **self.about,
            "device": "cuda" if "cuda" in devices else "cpu",
            "data": self._market(),
            "features": self.screen.read().facts["features"],
            "models": {label: each.read().facts for label, each in self.analyses.items()},
            "trials": self._trials(),
            "candidates": self.assessment and self.assessment.selection.candidates.read().facts["summary"],
            "assessment": self.assessment and self.assessment.read().facts,
            "chosen": self._chosen(),
            "costs": self._costs(),
            "holdout": self._holdout(),
            "causal": self._causal(),
            "hashes": self._hashes(),
        }
        return dict(plain(data))

    def _populations(self) -> list[Population]:
        return [population for each in self.analyses.values() for population in each.populations]

    def _market(self) -> dict[str, Any]:
        plan, primary = self.prices.plan, self.about["labels"][0]
        features = self.panels[0][primary].features.make().facts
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
            "folds": plan.spans[primary][self.about["sample"]][:-1],
            "overlaps": [
                {"sample": panel.features.sample, "label": label, "counts": summary["overlap_bars"]}
                for panels in self.panels
                for label, panel in panels.items()
                if "overlap_bars" in (summary := panel.make().facts["summary"])
            ],
        }

    def _trials(self) -> list[dict[str, Any]]:
        """This run's backtests. A candidate's `shared_sharpe` is what it competed on."""
        shared = {}
        if self.assessment and self.chosen:
            hashes = (row["backtest_hash"] for row in self.assessment.selection.candidates.rows)
            shared = dict(zip(hashes, self.assessment.selection.read().facts["sharpes"], strict=True))
        trials = []
        for sweep in by_label(self.stages):
            sets = sweep.pool.sets
            for row in sweep.rows:
                named = {"label": sweep.label, "model": sets[row["prediction_hash"]].title}
                trials.append({**row, **named, "shared_sharpe": shared.get(row["backtest_hash"])})
        return trials

    def _chosen(self) -> dict[str, Any] | None:
        chosen = self.chosen
        if chosen is None or self.assessment is None:
            return None
        assert chosen.predictions
        days = self.assessment.selection.candidates.returns()[0]
        runs = {
            "net": chosen,
            "gross": self.costs.gross if isinstance(self.costs, CostSweep) else None,
            "benchmark": self.assessment.benchmark.run
            if isinstance(self.assessment.benchmark, Benchmark)
            else None,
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
        if not isinstance(costs := self.costs, CostSweep):
            return None
        swept = {name: costs.read().facts[name] for name in ("curves", "break_even")}
        return swept | {"gross": costs.gross.row, "impact": costs.selected.costs.impact or USUAL_IMPACT}

    def _holdout(self) -> dict[str, Any]:
        holdout = self.holdout
        if holdout is None:
            return {"skipped": "The study has no holdout."}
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
        if not isinstance(causal := self.causal, Causal):
            return None
        return {**causal.read().facts, **plain(causal.settings), "outcome": causal.panel.label_name}

    def _hashes(self) -> dict[str, str]:
        plan = self.prices.plan
        hashes = {
            f"Table of {role}, before the holdout": each for role, each in plan.validation.hashes.items()
        }
        if plan.holdout and self.assessment:
            hashes["Table of prices, with the holdout"] = plan.holdout.hashes["prices"]
        hashes |= {f"Population {each.series}": each.hash for each in self._populations()}
        if self.assessment:
            hashes |= {
                "Frozen candidates": self.assessment.selection.candidates.hash,
                "Assessment": self.assessment.hash,
            }
        if self.chosen and self.chosen.predictions:
            hashes["Selected training run"] = self.chosen.predictions.training.hash
            hashes["Selected prediction set"] = self.chosen.predictions.hash
            hashes["Selected backtest"] = self.chosen.hash
        if isinstance(self.holdout, HoldoutTest) and self.holdout.run.predictions:
            hashes["Holdout prediction set"] = self.holdout.run.predictions.hash
            hashes["Holdout backtest"] = self.holdout.run.hash
        if isinstance(self.causal, Causal):
            hashes["Causal estimate"] = self.causal.hash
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
