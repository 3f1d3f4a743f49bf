"""The products that follow from a selection. Each can be named only once the one before it exists."""

from functools import cached_property

from ml4t_assets.engine.artifact import Skipped
from ml4t_assets.run.research import Research
from ml4t_assets.stages.forecast.prediction_sets import PredictionSet
from ml4t_assets.stages.results.causal import Causal
from ml4t_assets.stages.strategy.backtests import BacktestRun
from ml4t_assets.stages.strategy.benchmark import Benchmark, benchmark_of
from ml4t_assets.stages.strategy.costs import CostSweep
from ml4t_assets.stages.strategy.holdout import (
    NOTHING_SELECTED,
    HoldoutTest,
    holdout_predictions,
    holdout_test,
)
from ml4t_assets.study.configs import Coverage


class ResolvedStudy(Research):
    """The whole study. Asking for a product whose inputs are not made yet raises `NotMadeError`."""

    @cached_property
    def chosen(self) -> BacktestRun | None:
        """The selected strategy's validation backtest. A preview selects nothing."""
        return None if self.study.preview else self.selection.chosen()

    @cached_property
    def benchmark(self) -> Benchmark | Skipped:
        if self.chosen is None:
            return Skipped(self.context, NOTHING_SELECTED)
        keys = self.keys(self.chosen.setup.keys.panel.label_name, Coverage(self.spec.sample))
        return Benchmark(self.context, benchmark_of(self.chosen, self.setup(keys)))

    @cached_property
    def costs(self) -> CostSweep | Skipped:
        if self.chosen is None:
            return Skipped(self.context, NOTHING_SELECTED)
        spreads = self.spec.options.sweep() if self.spec.options else None
        return CostSweep(self.context, self.chosen, self.spec.backtest, "volume" in self.plan.fields, spreads)

    @cached_property
    def holdout_predictions(self) -> PredictionSet | Skipped:
        if self.plan.holdout is None or self.study.preview:
            return Skipped(self.context, "The study has no holdout.")
        return holdout_predictions(self)

    @cached_property
    def holdout(self) -> HoldoutTest | Skipped:
        return holdout_test(self, self.holdout_predictions)

    @cached_property
    def causal(self) -> Causal | Skipped:
        if self.spec.causal is None:
            return Skipped(self.context, "The study has no `causal` block.")
        panel = self.panel(self.validation, self.spec.labels[0], self.spec.sample)
        embargo = self.plan.fold_settings.embargo
        return Causal(self.context, panel, self.spec.causal, self.plan.buffer, embargo, self.spec.seed)
