"""Everything that a study's report shows, gathered from its artifacts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import polars as pl

from ml4t_assets.causal.effect import CausalEffect
from ml4t_assets.engine.artifact import Skipped
from ml4t_assets.engine.code_version import release
from ml4t_assets.evaluation.verdict import Evidence
from ml4t_assets.market.wording import counted
from ml4t_assets.report.data import CausalData, FeatureScreen, MarketData, Overlap, ReportData, Trial
from ml4t_assets.report.wording import bar_length, fills, listed
from ml4t_assets.stages.data.panels import Panel
from ml4t_assets.stages.data.prices import SYMBOLS, Prices
from ml4t_assets.stages.forecast.populations import Population
from ml4t_assets.stages.results.analysis import Analysis
from ml4t_assets.stages.results.assessment import Assessment
from ml4t_assets.stages.results.causal import Causal
from ml4t_assets.stages.results.facts import typed
from ml4t_assets.stages.results.screen import Screen
from ml4t_assets.stages.results.strategy_data import selected_data
from ml4t_assets.stages.strategy.backtests import BacktestRun
from ml4t_assets.stages.strategy.costs import CostSweep
from ml4t_assets.stages.strategy.risk_model import FittedRisk
from ml4t_assets.stages.strategy.selection import by_label
from ml4t_assets.stages.strategy.sweep import Sweep
from ml4t_assets.study.definition import Definition

_LIBRARIES = ("numpy", "polars", "numba", "lightgbm", "scikit-learn", "torch")
_NAMED_SYMBOLS = 3
# Findings that bias every result, and so belong beside the verdict.
_WARNINGS = {"no_lag", "max_symbols", "no_delistings", "straddle_terms"}


@dataclass(frozen=True)
class About:
    """What the report says of the study file itself."""

    name: str
    constructed: bool
    caveats: Sequence[str]
    labels: Sequence[str]
    sample: str
    lag: int
    seed: int
    libraries: str

    @classmethod
    def of(cls, study: Definition) -> "About":
        spec = study.spec
        return cls(
            name=spec.name,
            constructed=spec.data_class == "CONSTRUCTED",
            caveats=spec.caveats,
            labels=spec.labels,
            sample=spec.sample,
            lag=spec.execution.lag,
            seed=spec.seed,
            libraries=listed(f"{name} {release(name)}" for name in _LIBRARIES),
        )


@dataclass
class ReportSources:
    """The report's inputs. `panels` has the study's own sample first, and a preview has no `assessment`."""

    about: About
    prices: Prices
    panels: Sequence[Mapping[str, Panel]]
    screen: Screen
    analyses: Mapping[str, Analysis]
    stages: Sequence[Mapping[str, Sweep]]
    causal: Causal | None = None
    assessment: Assessment | None = None
    costs: CostSweep | Skipped | None = None
    risk: FittedRisk | None = None
    validation_only: bool = False

    def identity(self) -> Any:
        """What `data` is made from. Naming it reads no table."""
        made = [self.stages, self.screen, self.analyses, self.causal, self.assessment, self.costs, self.risk]
        return [self.about, self.prices.plan, made, self.validation_only]

    @property
    def chosen(self) -> BacktestRun | None:
        return self.assessment.selection.chosen if self.assessment else None

    @cached_property
    def shown_screen(self) -> Screen:
        """The features against the selected strategy's label."""
        return self.screen.on(self.chosen.setup.for_everyone().keys) if self.chosen else self.screen

    def data(self) -> ReportData:
        about, assessment, trials = self.about, self.assessment, self._trials()
        devices = {each.training.device for group in self._populations() for each in group.members}
        device = "cuda" if "cuda" in devices else "cpu"
        self.shown_screen.make()
        return ReportData(
            name=about.name,
            scope="preview" if not assessment else "validation" if self.validation_only else "whole",
            constructed=about.constructed,
            caveats=about.caveats,
            market=self._market(),
            screen=FeatureScreen(
                self.shown_screen.keys.panel.label_name, self.shown_screen.found(), self._features["missing"]
            ),
            models={label: each.found() for label, each in self.analyses.items()},
            trials=trials,
            evidence=assessment.evidence if assessment else Evidence(len(trials)),
            verdict=assessment.verdict if assessment else None,
            selected=selected_data(assessment, trials, self.costs, self.risk) if assessment else None,
            causal=_causal(self.causal) if self.causal else None,
            hashes=self._hashes(),
            environment=f"The seed was {about.seed} and the device {device}, with {about.libraries}.",
        )

    def _populations(self) -> list[Population]:
        return [population for each in self.analyses.values() for population in each.populations]

    @cached_property
    def _features(self) -> Mapping[str, Any]:
        return self.panels[0][self.about.labels[0]].features.make().facts

    def _market(self) -> MarketData:
        plan, about = self.prices.plan, self.about
        # No one picked the survivors of a simulated market.
        biasing = _WARNINGS - ({"no_delistings"} if about.constructed else set())
        bars = {"daily": "every bar", "friday": "Fridays"}.get(about.sample, "each week's last bar")
        symbols = pl.read_parquet(self.prices.read().folder / SYMBOLS, glob=False)["symbol"]
        named = ", ".join([*symbols[:_NAMED_SYMBOLS], *"…" * (len(symbols) > _NAMED_SYMBOLS)])
        names = f"{counted(plan.n_symbols, 'name')} ({named})"
        return MarketData(
            description=f"{bar_length(plan.bars_per_year).capitalize()} prices of {names}",
            start=plan.first_date,
            end=plan.validation.until,
            holdout=(plan.holdout_start, plan.holdout.until) if plan.holdout and plan.holdout_start else None,
            symbols=plan.n_symbols,
            rows=self._features["summary"]["rows"],
            fields=plan.fields,
            schedule=f"Forecasts are made on {bars} from what was known at the close, and orders fill "
            f"{fills(about.lag, plan.choices.fill)}.",
            warnings=[finding.message for finding in plan.findings if finding.kind in biasing],
            findings=[finding.message for finding in plan.findings],
            folds=plan.spans[about.labels[0]][about.sample][:-1],
            overlaps=[
                Overlap(
                    panel.features.sample,
                    label,
                    {int(bars): n for bars, n in summary["overlap_bars"].items()},
                )
                for panels in self.panels
                for label, panel in panels.items()
                if "overlap_bars" in (summary := panel.make().facts["summary"])
            ],
        )

    def _trials(self) -> list[Trial]:
        scores = {}
        if self.assessment and self.chosen:
            hashes = (row["backtest_hash"] for row in self.assessment.selection.candidates.rows)
            scores = dict(zip(hashes, self.assessment.selection.read().facts["scores"], strict=True))
        return [
            typed(Trial, {**row, **sweep.named(row), "score": scores.get(row["backtest_hash"])})
            for sweep in by_label(self.stages)
            for row in sweep.rows
        ]

    def _hashes(self) -> dict[str, str]:
        plan, assessment = self.prices.plan, self.assessment
        hashes = {
            f"Table of {role}, before the holdout": each for role, each in plan.validation.hashes.items()
        }
        hashes |= {f"Population {each.series}": each.hash for each in self._populations()}
        if assessment:
            hashes |= {
                "Frozen candidates": assessment.selection.candidates.hash,
                "Assessment": assessment.hash,
            }
        runs = {"Selected": self.chosen}
        if assessment and assessment.tested and plan.holdout:
            hashes["Table of prices, with the holdout"] = plan.holdout.hashes["prices"]
            runs["Holdout"] = assessment.tested.run
        for name, run in runs.items():
            if run and run.predictions:
                hashes[f"{name} training run"] = run.predictions.training.hash
                hashes[f"{name} prediction set"] = run.predictions.hash
                hashes[f"{name} backtest"] = run.hash
        return hashes | ({"Causal estimate": self.causal.hash} if self.causal else {})


def _causal(causal: Causal) -> CausalData:
    facts, settings = causal.read().facts, causal.settings
    effect = typed(CausalEffect, facts["effect"]) if facts["effect"] else facts["reason"]
    sd = facts.get("treatment_sd") or 0.0
    return CausalData(settings.treatment, causal.panel.label_name, settings.confounders, sd, effect)
