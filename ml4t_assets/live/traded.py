"""Which of a study's candidates is traded, and what was known of it when it was chosen."""

from typing import Any, Self

from pydantic import BaseModel, ConfigDict

from ml4t_assets.backtest.settings import Strategy
from ml4t_assets.engine.artifact import plain
from ml4t_assets.engine.events import Published, events_of
from ml4t_assets.errors import Ml4tError
from ml4t_assets.evaluation.monitoring import Expectation
from ml4t_assets.run.resolved import ResolvedStudy
from ml4t_assets.stages.strategy.backtests import BacktestRun
from ml4t_assets.stages.strategy.sweeps import Baseline, pool_of
from ml4t_resources.digests import digest
from ml4t_resources.store import Ref


class TradedStrategy(BaseModel):
    """All that names a candidate again, on corrected prices or under a later release.

    Attributes:
        backtest: the hash of its validation backtest, when it was chosen.
        model: the title of its prediction set.
        verdict: None if the study's report has not been made.
        returns, ic: what it did in validation. Returns are over the benchmark's, or over cash with shorts.
    """

    model_config = ConfigDict(frozen=True, defer_build=True)

    backtest: str
    label: str
    model: str
    strategy: Strategy
    stage: str
    description: str
    verdict: str | None
    returns: Expectation | None
    ic: Expectation | None

    @classmethod
    def of(cls, resolved: ResolvedStudy, run: BacktestRun) -> Self:
        """From a stored candidate of a study whose selection is stored."""
        assert run.predictions
        panel, nav = run.setup.keys.panel, run.nav()
        steps, ic = run.predictions.daily_ic()
        bars = panel.grid.dates.searchsorted(nav["timestamp"].to_numpy())
        return cls(
            backtest=run.hash,
            label=run.predictions.training.label,
            model=run.predictions.title,
            strategy=run.strategy,
            stage=run.stage,
            description=run.row["strategy"],
            verdict=_verdict(resolved, run),
            returns=Expectation.of(bars, (nav["net_return"] - nav["benchmark_return"]).to_numpy()),
            ic=Expectation.of(panel.grid.step_bars[steps], ic, panel.horizon),
        )

    @property
    def key(self) -> str:
        """The same for as long as the same model and rule are traded, whatever becomes of the data."""
        return digest(plain([self.label, self.model, self.strategy]))

    def on(self, resolved: ResolvedStudy) -> BacktestRun:
        """Its validation backtest on the data as they are now. That is only named, and need not be stored."""
        return candidate(resolved, self.label, self.model, self.strategy, self.stage)


def candidate(resolved: ResolvedStudy, label: str, model: str, strategy: Strategy, stage: str) -> BacktestRun:
    """A validation backtest, named from its settings alone. `model` is the title of a prediction set."""
    baselines = {each: resolved.get(Baseline, "baseline_backtests", each) for each in resolved.spec.labels}
    pool = pool_of(baselines, label)
    return pool.backtest(next(each for each in pool.sets.values() if each.title == model), strategy, stage)


def selected(resolved: ResolvedStudy) -> BacktestRun:
    """The validation backtest of a stored selection."""
    if (chosen := resolved.chosen) is None:
        raise Ml4tError(
            f"{resolved.study.name} selected no strategy, so there is nothing to trade: every backtest went "
            "insolvent or held nothing. Add models or change `backtest`, then run it again."
        )
    return chosen


def _verdict(resolved: ResolvedStudy, run: BacktestRun) -> str | None:
    """The latest on record. A new day makes the holdout longer, and scoring does not wait for that."""
    workspace, chosen = resolved.context.workspace, resolved.chosen
    for event in reversed(events_of(workspace.journal, Published)):
        # The version covers every setting, such as the refit policy, and none of the data.
        if (event["study"], event.get("version")) != (
            resolved.study.name,
            resolved.assets["assessment"].version,
        ):
            continue
        stored = workspace.store.find(Ref(*event["ref"]))
        row: Any = stored and stored.facts["rows"]["selections"][0]
        if row and chosen and row["backtest_hash"] == chosen.hash:
            if run.hash == chosen.hash:
                return row["verdict"]
            return (
                "No verdict covers this strategy: it was not selected, and no holdout has tested it. "
                f"Its Sharpe ratio in validation was {run.row['sharpe']:.2f}."
            )
    return None
