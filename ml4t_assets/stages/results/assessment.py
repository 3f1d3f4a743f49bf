"""How much of the selected strategy's result is luck, and the verdict on it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from ml4t_assets.arrays import Dates, Floats
from ml4t_assets.backtest.performance import sharpe
from ml4t_assets.engine.artifact import Artifact, Skipped
from ml4t_assets.engine.asset import Asset
from ml4t_assets.errors import InputError
from ml4t_assets.evaluation.attribution import attribute
from ml4t_assets.evaluation.bootstrap import independent_sharpe_difference
from ml4t_assets.evaluation.deflation import (
    deflated_sharpe,
    effective_trials,
    expected_max_sharpe,
    probabilistic_sharpe,
)
from ml4t_assets.evaluation.factors import Factors
from ml4t_assets.evaluation.overfitting import pbo
from ml4t_assets.evaluation.period import Period, fold_sharpes, on_days
from ml4t_assets.evaluation.verdict import Evidence, judge
from ml4t_assets.market.stamps import matching_days
from ml4t_assets.stages.data.prices import Prices
from ml4t_assets.stages.strategy.backtests import BacktestRun
from ml4t_assets.stages.strategy.benchmark import Benchmark
from ml4t_assets.stages.strategy.holdout import HoldoutTest
from ml4t_assets.stages.strategy.selection import Selection
from ml4t_assets.study.definition import Definition
from ml4t_resources.store import Contents

_SUMMARY = ("validation_sharpe", "holdout_sharpe", "deflated_sharpe", "pbo", "n_trials", "holdout_attempts")


def declare(study: Definition) -> Iterator[Asset]:
    if not study.preview:
        inputs = {name: name for name in ("prices", "selection", "benchmark")}
        yield Asset(
            "assessment",
            "results",
            "Whether the selected strategy can be told from luck, given every trial on record.",
            Assessment,
            inputs={**inputs, **({"holdout": "holdout_backtest"} if study.spec.holdout else {})},
        )


@dataclass(eq=False)
class Assessment(Artifact):
    """It is named by every trial and holdout attempt on record, so a further one makes it stale.

    Its facts have `verdict` and `evidence`, and if a strategy was selected `validation`, `luck`, `folds`,
    `attribution` and `holdout`. Validation figures are on the dates that all candidates share.
    """

    kind: ClassVar[str] = "assessment"

    prices: Prices
    selection: Selection
    benchmark: Benchmark | Skipped
    holdout: HoldoutTest | Skipped | None = None

    def identity(self) -> Any:
        plan = self.prices.plan
        return {
            "inputs": [self.selection, self.benchmark, self.holdout],
            "trials": self.trials,
            "attempts": self.attempts,
            "factors": [cut.hashes.get("factors") for cut in (plan.validation, plan.holdout) if cut],
        }

    @cached_property
    def trials(self) -> dict[str, float | None]:
        """The annual Sharpe ratio of every trial on record, and of this run's, which may not be yet."""
        sweeps = self.selection.candidates.sweeps
        own = {row["trial"]: row["sharpe"] for sweep in sweeps for row in sweep.rows}
        return self.prices.data.trial_record.trials() | own

    @cached_property
    def attempts(self) -> list[str]:
        holdout = self.holdout
        if not isinstance(holdout, HoldoutTest):
            return []
        return sorted({*self.prices.data.trial_record.holdout_attempts(), holdout.selected.row["trial"]})

    def build(self, folder: Path) -> Contents:
        facts, evidence = self._assess() if self.selection.chosen else ({}, Evidence(len(self.trials)))
        verdict, tested = judge(evidence), self._holdout_test
        row = {
            "assessment_hash": self.hash,
            "backtest_hash": self.selection.chosen and self.selection.chosen.hash,
            "holdout_backtest_hash": tested and tested.run.hash,
            "n_candidates": len(self.selection.candidates.rows),
            "n_trials": evidence.trials,
            "holdout_attempts": len(self.attempts),
            "deflated_sharpe": evidence.deflated,
            "pbo": facts.get("luck", {}).get("pbo"),
            "validation_sharpe": evidence.sharpe,
            "holdout_sharpe": evidence.holdout_sharpe,
            "outcome": verdict.outcome,
            "verdict": str(verdict),
        }
        summary = {name: row[name] for name in ("verdict", *_SUMMARY)}
        facts |= {"verdict": verdict, "evidence": vars(evidence) | {"adjusted_p": evidence.adjusted_p}}
        return Contents(facts | {"summary": summary, "rows": {"selections": [row]}})

    def _assess(self) -> tuple[dict[str, Any], Evidence]:
        year = self.prices.plan.bars_per_year
        days, candidates = self.selection.candidates.returns()
        returns = candidates[self.selection.read().facts["position"]].copy()
        benchmark = self.benchmark.run if isinstance(self.benchmark, Benchmark) else None
        validation = self._period(days, returns, benchmark)
        by_fold = self._by_fold(days, np.vstack([returns, validation.benchmark, candidates]))
        luck = self._luck(validation, candidates) | {"pbo": pbo(by_fold[2:])}
        facts: dict[str, Any] = {
            "validation": validation.describe(),
            "luck": luck,
            "folds": {"strategy": by_fold[0], "benchmark": by_fold[1]},
            "attribution": self._attribution(validation),
            "holdout": None,
        }
        found: dict[str, Any] = {
            "sharpe": sharpe(returns, year),
            **{name: luck[name] for name in ("deflated", "edge_deflated")},
        }
        found["edge_low"] = facts["validation"]["edge_sharpe"].low
        if tested := self._holdout_test:
            table = tested.run.returns()
            later = self._period(
                table["timestamp"].to_numpy(), table["net_return"].to_numpy(), tested.benchmark
            )
            change = independent_sharpe_difference(later.returns, returns, year, self._holding)
            facts["holdout"] = later.describe() | {"over_validation": change}
            edge = facts["holdout"]["edge_sharpe"]
            found |= {"holdout_sharpe": sharpe(later.returns, year)}
            found |= {"holdout_edge": edge.estimate, "holdout_edge_low": edge.low}
            found |= {"holdout_p": later.edge_p, "holdout_ruined": not tested.run.row["solvent"]}
        return facts, Evidence(len(self.trials), attempts=len(self.attempts), **found)

    def _luck(self, period: Period, candidates: Floats) -> dict[str, float]:
        """Thresholds are annual. Trials that are no longer candidates count as independent ones."""
        scale = math.sqrt(period.bars_per_year)
        sharpes = np.array([self.trials[trial] for trial in sorted(self.trials)], dtype=np.float64) / scale
        effective = effective_trials(candidates) + max(len(sharpes) - len(candidates), 0)
        threshold = expected_max_sharpe(sharpes, len(sharpes))
        lenient, of_edge = expected_max_sharpe(sharpes, effective), period.edge_threshold(sharpes)
        return {
            "threshold": scale * threshold,
            "deflated": deflated_sharpe(period.returns, sharpes, len(sharpes)),
            "effective_trials": effective,
            "effective_threshold": scale * lenient,
            "effective_deflated": deflated_sharpe(period.returns, sharpes, effective),
            "edge_threshold": scale * of_edge,
            "edge_deflated": probabilistic_sharpe(period.edge, of_edge),
        }

    def _by_fold(self, days: Dates, returns: Floats) -> Floats:
        """A day's return belongs to the last fold that began before it."""
        spec, plan = self.prices.data.study.spec, self.prices.plan
        spans = plan.spans[spec.labels[0]][spec.sample][:-1]
        starts = np.array([span.val_start for span in spans], dtype="datetime64[D]")
        begun = np.flatnonzero(~np.isnat(starts))
        fold = begun[np.maximum(np.searchsorted(starts[begun], days) - 1, 0)]
        return fold_sharpes(returns, fold, len(spans), plan.bars_per_year)

    def _period(self, days: Dates, returns: Floats, benchmark: BacktestRun | None) -> Period:
        assert self.selection.chosen
        factors, strategy = self._factors(days), self.selection.chosen.strategy
        return Period(
            days,
            returns,
            returns_on(benchmark, days) if benchmark else np.full(len(days), np.nan),
            self.prices.plan.bars_per_year,
            self._holding,
            factors.interest(days) if isinstance(factors, Factors) else None,
            invested=self.selection.chosen.setup.instrument.invested(strategy),
        )

    def _factors(self, days: Dates) -> Factors | str | None:
        """The factor file as far as these days, or why it cannot be used on them."""
        if "factors" not in self.prices.data.sources:
            return None
        table = self.prices.data.sources["factors"].table()
        try:
            factors = Factors.read(table.filter(table["timestamp"] <= matching_days(days)[-1].item()))
            factors.on(days)
        except InputError as error:
            return str(error)
        return factors

    def _attribution(self, period: Period) -> dict[str, Any] | None:
        factors = self._factors(period.days)
        if factors is None:
            return None
        if isinstance(factors, str):
            self.context.progress.note(f"There is no factor attribution. {factors}")
            return {"reason": factors}
        fit = attribute(period.excess, factors.on(period.days), factors.names, period.bars_per_year)
        return vars(fit) | {"units": factors.units, "volatility": factors.volatility}

    @property
    def _holding(self) -> int:
        assert self.selection.chosen
        return self.selection.chosen.setup.holding_bars

    @property
    def _holdout_test(self) -> HoldoutTest | None:
        """The holdout, if the strategy has a return there."""
        holdout = self.holdout
        tested = isinstance(holdout, HoldoutTest) and holdout.traded and holdout.run.row["n_days"]
        return holdout if tested and isinstance(holdout, HoldoutTest) else None


def returns_on(run: BacktestRun, days: Dates) -> Floats:
    """A backtest's net return on each of these days, or NaN."""
    table = run.returns()
    return on_days(days, table["timestamp"].to_numpy(), table["net_return"].to_numpy())
