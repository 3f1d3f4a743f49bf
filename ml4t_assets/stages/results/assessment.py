"""How much of the selected strategy's result is luck, and the verdict on it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from ml4t_assets.arrays import Dates, Floats
from ml4t_assets.engine.artifact import Artifact, Skipped
from ml4t_assets.engine.asset import Asset
from ml4t_assets.engine.ideas import ideas_tried
from ml4t_assets.errors import InputError
from ml4t_assets.evaluation.attribution import attribute
from ml4t_assets.evaluation.bootstrap import Interval, independent_sharpe_difference
from ml4t_assets.evaluation.factors import Factors
from ml4t_assets.evaluation.judged import FactorFit, Judged
from ml4t_assets.evaluation.luck import deflate
from ml4t_assets.evaluation.overfitting import pbo
from ml4t_assets.evaluation.period import Period, PeriodFigures, fold_sharpes, on_days
from ml4t_assets.evaluation.verdict import Evidence, Verdict, judge
from ml4t_assets.market.stamps import matching_days
from ml4t_assets.stages.data.prices import Prices
from ml4t_assets.stages.results.facts import typed
from ml4t_assets.stages.strategy.backtests import BacktestRun
from ml4t_assets.stages.strategy.benchmark import Benchmark
from ml4t_assets.stages.strategy.holdout import HoldoutTest
from ml4t_assets.stages.strategy.selection import Selection
from ml4t_assets.study.definition import Definition
from ml4t_resources.store import Contents

_SUMMARY = (
    *("verdict", "probability", "validation_sharpe", "holdout_sharpe", "information_ratio"),
    *("holdout_information_ratio", "deflated_sharpe", "pbo", "n_trials", "n_ideas", "holdout_attempts"),
)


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
    """The verdict. Its hash covers all that was ever tried on the data, so a further trial makes it stale.

    Validation figures are on the dates that all candidates share. Without a `holdout`, it sees nothing of one.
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
            "tried": [self._trials, self._ideas, self._attempts],
            "factors": [
                cut.hashes.get("factors") for cut in (plan.validation, self.holdout and plan.holdout) if cut
            ],
        }

    @property
    def verdict(self) -> Verdict:
        return typed(Verdict, self.read().facts["verdict"])

    @property
    def evidence(self) -> Evidence:
        return typed(Evidence, self.read().facts["evidence"])

    @cached_property
    def judged(self) -> Judged:
        """What validation shows, if a strategy was selected."""
        return typed(Judged, self.read().facts["judged"])

    @property
    def tested(self) -> HoldoutTest | None:
        """The holdout, if the strategy has a return there."""
        holdout = self.holdout
        return (
            holdout
            if isinstance(holdout, HoldoutTest) and holdout.traded and holdout.run.row["n_days"]
            else None
        )

    @property
    def holdout_figures(self) -> PeriodFigures:
        return typed(PeriodFigures, self.read().facts["holdout"])

    @property
    def over_validation(self) -> Interval:
        """The holdout's Sharpe ratio less validation's."""
        return typed(Interval, self.read().facts["over_validation"])

    def build(self, folder: Path) -> Contents:
        chosen, tested = self.selection.chosen, self.tested
        facts: dict[str, Any] = {}
        evidence = Evidence(len(self._trials), self._ideas, attempts=len(self._attempts))
        if chosen and isinstance(self.benchmark, Benchmark):
            days, candidates = self.selection.candidates.returns()
            validation = self._period(chosen, self.benchmark.run, days)
            facts["judged"] = self._judge(validation, candidates)
            evidence = self._with_validation(evidence, facts["judged"], candidates)
            if tested:
                later = self._period(
                    tested.run, tested.benchmark, tested.run.returns()["timestamp"].to_numpy()
                )
                facts["holdout"] = later.figures()
                facts["over_validation"] = independent_sharpe_difference(
                    later.over_cash, validation.over_cash, later.bars_per_year, later.holding
                )
                evidence = _with_holdout(evidence, facts["holdout"], tested.run.row["solvent"])
        verdict = judge(evidence)
        row = {
            "assessment_hash": self.hash,
            "backtest_hash": chosen and chosen.hash,
            "holdout_backtest_hash": tested and tested.run.hash,
            "n_candidates": len(self.selection.candidates.rows),
            "n_trials": evidence.trials,
            "n_ideas": evidence.ideas,
            "holdout_attempts": evidence.attempts,
            "deflated_sharpe": evidence.deflated,
            "probability": evidence.confidence,
            "pbo": facts["judged"].pbo if facts else None,
            "validation_sharpe": evidence.sharpe,
            "holdout_sharpe": evidence.holdout_sharpe,
            "information_ratio": evidence.information_ratio,
            "holdout_information_ratio": evidence.holdout_information_ratio,
            "outcome": verdict.outcome,
            "verdict": str(verdict),
        }
        facts |= {"verdict": verdict, "evidence": evidence, "summary": {name: row[name] for name in _SUMMARY}}
        return Contents(facts | {"rows": {"selections": [row]}})

    @cached_property
    def _trials(self) -> dict[str, float | None]:
        """The annual Sharpe ratio of every trial on record, and of this run's, which may not be yet."""
        sweeps = self.selection.candidates.sweeps
        record = self.prices.data.trial_record
        return record.trials() | record.sharpes_of([row for sweep in sweeps for row in sweep.rows])

    @cached_property
    def _ideas(self) -> int:
        return len(ideas_tried(self.prices.data.trial_record))

    @cached_property
    def _attempts(self) -> list[str]:
        holdout = self.holdout
        if not isinstance(holdout, HoldoutTest):
            return []
        return self.prices.data.trial_record.holdout_attempts(holdout.attempt)

    def _judge(self, validation: Period, candidates: Floats) -> Judged:
        sharpes = np.array([self._trials[trial] for trial in sorted(self._trials)], dtype=np.float64)
        every = np.vstack([validation.returns, validation.benchmark, candidates]) - validation.cash_rate
        by_fold = self._by_fold(validation.days, every)
        competed = by_fold[2:]
        if self._by_information_ratio:
            competed = self._by_fold(validation.days, candidates - self.selection.candidates.benchmarks())
        return Judged(
            validation=validation.figures(),
            luck=deflate(validation, candidates, sharpes, self._ideas),
            pbo=pbo(competed),
            fold_sharpes=by_fold[0].tolist(),
            benchmark_fold_sharpes=by_fold[1].tolist(),
            factors=self._attribution(validation),
        )

    @property
    def _by_information_ratio(self) -> bool:
        return self.selection.read().facts["select_by"] == "information_ratio"

    def _with_validation(self, evidence: Evidence, judged: Judged, candidates: Floats) -> Evidence:
        figures, luck = judged.validation, judged.luck
        return replace(
            evidence,
            any_profit=bool((np.prod(1 + candidates, axis=1) > 1).any()),
            # A book with shorts is measured against cash, so its information ratio is its Sharpe ratio.
            by_information_ratio=self._by_information_ratio and figures.long_only,
            sharpe=figures.sharpe.estimate,
            information_ratio=figures.information_ratio.estimate,
            total_return=figures.performance.total_return,
            deflated=luck.sharpe.probability,
            edge_deflated=luck.edge.probability,
            active_deflated=luck.active.probability,
            edge_low=figures.edge_sharpe.low,
        )

    def _by_fold(self, days: Dates, returns: Floats) -> Floats:
        """A day's return belongs to the last fold that began before it."""
        spec, plan = self.prices.data.study.spec, self.prices.plan
        spans = plan.spans[spec.labels[0]][spec.sample][:-1]
        starts = np.array([span.val_start for span in spans], dtype="datetime64[D]")
        begun = np.flatnonzero(~np.isnat(starts))
        fold = begun[np.maximum(np.searchsorted(starts[begun], days) - 1, 0)]
        return fold_sharpes(returns, fold, len(spans), plan.bars_per_year)

    def _period(self, run: BacktestRun, benchmark: BacktestRun, days: Dates) -> Period:
        factors = self._factors(days)
        return Period(
            days,
            returns_on(run, days),
            returns_on(benchmark, days),
            self.prices.plan.bars_per_year,
            run.setup.holding_bars * run.strategy.tranches,
            factors.interest(days) if isinstance(factors, Factors) else None,
            long_only=run.strategy.long_only,
            cash_rate=run.risk_free,
        )

    def _factors(self, days: Dates) -> Factors | str:
        """The factor file as far as these days, or why it cannot be used on them. Empty if there is none."""
        if "factors" not in self.prices.data.sources:
            return ""
        table = self.prices.data.sources["factors"].table()
        try:
            factors = Factors.read(table.filter(table["timestamp"] <= matching_days(days)[-1].item()))
            factors.on(days)
        except InputError as error:
            return str(error)
        return factors

    def _attribution(self, period: Period) -> FactorFit | str:
        if isinstance(factors := self._factors(period.days), str):
            if factors:
                self.context.progress.note(f"There is no factor attribution. {factors}")
            return factors
        fit = attribute(period.excess, factors.on(period.days), factors.names, period.bars_per_year)
        return FactorFit(fit, factors.units, factors.volatility)


def _with_holdout(evidence: Evidence, figures: PeriodFigures, solvent: bool) -> Evidence:
    return replace(
        evidence,
        holdout_sharpe=figures.sharpe.estimate,
        holdout_information_ratio=figures.information_ratio.estimate,
        holdout_return=figures.performance.total_return,
        holdout_edge=figures.edge_sharpe.estimate,
        holdout_edge_low=figures.edge_sharpe.low,
        holdout_p=figures.edge_p,
        holdout_ruined=not solvent,
        holdout_idle=figures.bars > 1 and math.isnan(figures.sharpe.estimate),
    )


def returns_on(run: BacktestRun, days: Dates, column: str = "net_return") -> Floats:
    """A backtest's return on each of these days, or NaN."""
    table = run.nav()
    return on_days(days, table["timestamp"].to_numpy(), table[column].to_numpy())
