"""Judging one idea on a study's validation dates. Nothing is fitted, and the holdout is not read."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from ml4t_assets.api.output_paths import check_report_path
from ml4t_assets.arrays import Floats, Ints
from ml4t_assets.backtest.performance import Performance, performance, sharpe
from ml4t_assets.backtest.result import Backtest
from ml4t_assets.backtest.settings import Strategy
from ml4t_assets.engine.artifact import plain
from ml4t_assets.engine.context import RunContext
from ml4t_assets.engine.history import last_published
from ml4t_assets.engine.ideas import IdeaTried, ideas_tried, record_idea
from ml4t_assets.errors import InputError, suggest
from ml4t_assets.evaluation.hac import MeanEstimate, hac_mean
from ml4t_assets.evaluation.idea import Idea, judge
from ml4t_assets.evaluation.signal import Addition, MeanIc, SignalTest, rank_correlations
from ml4t_assets.features.definition import describe_steps
from ml4t_assets.features.formula import Formula
from ml4t_assets.features.text.syntax import FormulaError, parse
from ml4t_assets.notebook import Displayed
from ml4t_assets.panel.dataset import Dataset
from ml4t_assets.panel.grid import Grid
from ml4t_assets.stages.data.features import features_of
from ml4t_assets.stages.data.idea_inputs import IdeaInputs
from ml4t_assets.stages.data.panels import Keys, Panel
from ml4t_assets.stages.data.stored_market import StoredMarket
from ml4t_assets.stages.data.study_data import StudyData
from ml4t_assets.stages.forecast.comparison import Comparer
from ml4t_assets.stages.forecast.prediction_sets import PredictionSet
from ml4t_assets.stages.strategy.setup import setup_of
from ml4t_assets.study.configs import Coverage
from ml4t_assets.study.definition import Definition
from ml4t_resources.digests import digest
from ml4t_resources.files import replacing
from ml4t_resources.store import Ref

MAX_QUANTILES = 20
HORIZON_DAYS = (1, 5, 21, 63)
CLOSEST = 5


class SignalResult(Idea, Displayed):
    """What `Study.signal` returns: an `Idea` that a notebook can show."""

    _shown_first = ("formula", "verdict")


def judge_idea(
    study: Definition,
    context: RunContext,
    text: str,
    quantiles: int = 5,
    group: str | None = None,
    report: str | Path | None = None,
) -> SignalResult:
    """`Study.signal`. It names only the few artifacts that it needs, and so loads little of the product."""
    if not 2 <= quantiles <= MAX_QUANTILES:
        raise InputError(f"quantiles must be from 2 to {MAX_QUANTILES}, not {quantiles}.")
    check_report_path(report)
    try:
        parse(text)  # Before any data is read.
    except FormulaError as error:
        quoting = "\nA shell removes $close from double quotes. Use single ones." * ("$" not in text)
        raise InputError(f"In the formula, {error}{quoting}") from None
    with context.workspace.in_use():
        test = IdeaTest(StudyData(study, context), text, quantiles, group)
        idea = test.judged()
        if report is not None:
            test.write_report(Path(report), idea)
    return idea


@dataclass(eq=False)
class IdeaTest:
    """A formula on the rows that the study's models are validated on."""

    data: StudyData
    text: str
    quantiles: int = 5
    group: str | None = None

    def count(self) -> tuple[MeanEstimate, Performance, int]:
        """Measure its IC and net result, and record it. Gives those, and the number of ideas on record."""
        test = self.test
        ic = hac_mean(test.daily_ic, test.ranked.steps, test.horizon)
        if not ic.n:
            raise InputError(
                "The formula ranks no names: on every validation date it is missing, or the same for them all."
            )
        self._store_data()
        net = performance(self.backtest.returns, self.data.plan.bars_per_year, self.backtest.risk_free)
        return ic, net, self._record(ic.mean, net.sharpe)

    def judged(self) -> SignalResult:
        """Record it, and work out all the rest."""
        group, (ic, net, ideas) = self._group_column(), self.count()
        test, traded, days = self.test, self.backtest, self.grid.dates[self.grid.step_bars]
        outcome, verdict = judge(ic.mean, ic.p, ideas)
        assert traded.gross_returns is not None
        return SignalResult(
            formula=self.text,
            label=self.keys.panel.label_name,
            start=days[test.step[0]].item(),
            end=days[test.step[-1]].item(),
            ic_daily_mean=ic.mean,
            ic_low=ic.low,
            ic_high=ic.high,
            ic_p=ic.p,
            ic_n_days=ic.n,
            coverage=float(np.isfinite(test.signal).mean()),
            ic_by_year=test.by_period(days[test.ranked.steps].astype("datetime64[Y]").astype(int) + 1970),
            ic_by_horizon=list(self._by_horizon()),
            group=group,
            ic_by_group=self._by_group(group) if group else [],
            quantile_returns=test.quantile_returns(self.quantiles),
            top_turnover=test.top_turnover(self.quantiles),
            strategy=self.data.study.instrument.describe(self.strategy),
            sharpe=net.sharpe,
            gross_sharpe=sharpe(traded.gross_returns - traded.risk_free, self.data.plan.bars_per_year),
            cagr=net.cagr,
            max_drawdown=net.max_drawdown,
            turnover=traded.turnover,
            closest_features=self._closest(),
            added=self._added(),
            ideas=ideas,
            outcome=outcome,
            verdict=verdict,
        )

    def write_report(self, path: Path, idea: Idea) -> None:
        from ml4t_assets.report.idea import idea_page
        from ml4t_assets.report.page import render

        dates, traded, spec = self.grid.dates, self.backtest, self.data.study.spec
        ic_days = dates[self.grid.step_bars[self.test.ranked.steps]]
        page = idea_page(idea, ic_days, self.test.daily_ic, dates[traded.return_bars], traded)
        page = replace(page, stamp="" if spec.data_class == "REAL" else spec.data_class)
        with replacing(path) as partial:
            partial.write_text(render(page), encoding="utf-8")

    @cached_property
    def dataset(self) -> Dataset:
        snapshot = self.data.validation
        if stored := StoredMarket(self.data.context, snapshot).load():
            snapshot.market = stored
        return snapshot.dataset

    @cached_property
    def keys(self) -> Keys:
        spec = self.data.study.spec
        return self._keys(spec.labels[0], Coverage(spec.sample))

    @cached_property
    def inputs(self) -> IdeaInputs:
        others = [
            bars for bars in self.dataset.spacing.windows(*HORIZON_DAYS) if bars != self.keys.panel.horizon
        ]
        return IdeaInputs(self.data.context, self.keys, tuple(others))

    @property
    def grid(self) -> Grid:
        return self.inputs.grid

    @cached_property
    def formula(self) -> Formula:
        return self.dataset.feature_set.namespace.compile(self.text)

    @cached_property
    def test(self) -> SignalTest:
        grid, first = self.grid, self.keys.folds[0].first
        [(_, matrix)] = self.dataset.feature_set.evaluate({"": self.formula}, first)
        signal = matrix[grid.bars() - first, grid.symbol]
        signal[np.isinf(signal)] = np.nan
        return SignalTest(grid.step, grid.symbol, signal, self.keys.actual, self.keys.panel.horizon_steps)

    @cached_property
    def strategy(self) -> Strategy:
        """The top quantile, against the bottom one if the instrument can be traded both ways."""
        instrument = self.data.study.instrument
        return Strategy(
            portfolio="quantile",
            quantile=1 / self.quantiles,
            long_short=not instrument.is_sold,
            instrument=instrument.name,
        )

    @cached_property
    def backtest(self) -> Backtest:
        study, panel = self.data.study, self.keys.panel
        settings, instrument = study.spec.backtest, study.instrument
        execution = study.spec.execution.model_copy(update={"fill": self.data.plan.choices.fill})
        rebalance = settings.rebalance or panel.horizon
        setup = setup_of(self.data.context, panel.snapshot, self.keys, execution, rebalance, instrument)
        return setup.backtester.run(self.test.signal, self.strategy, settings.costs())

    def _keys(self, label: str, coverage: Coverage) -> Keys:
        context, plan = self.data.context, self.data.plan
        features = features_of(
            context, self.data.validation, tuple(plan.feature_definitions), coverage.sample
        )
        return Keys(context, Panel(context, features, label, plan.horizons[label]), plan.folds, coverage)

    def _store_data(self) -> None:
        """The first idea on some data checks it, tells what was found in it, and stores it."""
        if not self.data.planner.find():
            from ml4t_assets.audit.guard import refuse_look_ahead

            for finding in self.data.plan.findings:
                self.data.context.progress.note(finding.message)
            refuse_look_ahead(self.data.validation)
        self.data.store()
        StoredMarket(self.data.context, self.data.validation).make()

    def _record(self, ic: float, net_sharpe: float) -> int:
        """Add it to the journal, and count the ideas there."""
        formula, record, label = self.formula, self.data.trial_record, self.keys.panel.label_name
        while formula.function is np.negative:
            [formula] = formula.operands
        # The IC's size tells apart formulas that read edited plugins or files under the same names.
        name = digest([describe_steps([formula])[0], label, f"{abs(ic):.9g}"])
        event = IdeaTried(
            event="idea",
            marks=record.marks,
            idea=name,
            formula=self.text,
            label=label,
            ic=ic,
            sharpe=plain(net_sharpe),
        )
        record_idea(record, event)
        return len(ideas_tried(record))

    def _by_horizon(self) -> Iterator[MeanIc]:
        for bars in sorted([*self.inputs.horizons, self.keys.panel.horizon]):
            test = self.test
            if bars in self.inputs.horizons:
                test = replace(test, label=self.inputs.forward_return(bars), horizon=self.grid.steps_in(bars))
            yield test.mean_ic(str(bars))

    def _group_column(self) -> str | None:
        columns = self.dataset.groups.columns if self.dataset.groups else ()
        if self.group is not None and self.group not in columns:
            hint = (
                suggest(self.group, columns)
                if columns
                else "Name a file of groups under `groups` in the study."
            )
            raise InputError(f"There is no group '{self.group}'. {hint}")
        return self.group or next(iter(columns), None)

    def _by_group(self, column: str) -> list[MeanIc]:
        groups = self.dataset.groups
        assert groups
        return self.test.by_group(
            groups.codes(column)[self.grid.bars(), self.grid.symbol], groups.names(column)
        )

    def _closest(self) -> dict[str, float]:
        rows, sample = self.inputs.feature_sample()
        found = rank_correlations(self.test.step[rows], self.test.signal[rows], sample)
        defined = [
            pair for pair in zip(self.data.plan.feature_names, found, strict=True) if not math.isnan(pair[1])
        ]
        return dict(sorted(defined, key=lambda pair: -abs(pair[1]))[:CLOSEST])

    def _added(self) -> Addition | None:
        if not (model := self._current_model()):
            return None
        name, rows, values = model
        scores = np.full(len(self.grid), np.nan)
        scores[np.searchsorted(self.keys.rows, rows)] = values
        return self.test.added_to(name, scores)

    def _current_model(self) -> tuple[str, Ints, Floats] | None:
        """The name, rows and forecasts of the model last selected, or else of the one with the highest IC."""
        study, workspace = self.data.study, self.data.context.workspace
        coverages = {config.coverage for config in study.configs if config.sample == study.spec.sample}
        keys = {
            each.hash: each
            for label in study.spec.labels
            for each in (self._keys(label, c) for c in coverages)
        }
        published, comparer = last_published(workspace.journal, study.name), Comparer(workspace.store)
        selection = (
            workspace.store.find(Ref(*published["selection"]["ref"])) if "selection" in published else None
        )
        selected = ((selection and selection.facts["chosen"]) or {}).get("prediction_hash")
        standing = {}
        for event in published.values():
            ref, label = Ref(*event["ref"]), event["columns"].get("label")
            stored = ref.kind == PredictionSet.kind and workspace.store.find(ref)
            if stored and comparer.keys_of(ref.hash) in keys:
                ic = stored.facts["summary"]["ic_daily_mean"] or 0
                standing[ref.hash, event["columns"]["config"]] = (
                    ref.hash == selected,
                    label == study.spec.labels[0],
                    ic,
                )
        if not standing:
            return None
        best, name = max(standing, key=standing.__getitem__)
        return name, keys[comparer.keys_of(best)].rows, comparer.scores(best)
