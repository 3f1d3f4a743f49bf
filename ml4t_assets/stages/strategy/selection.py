"""Freezing the candidates, and choosing one of them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import polars as pl
from safetensors.numpy import load_file, save_file

from ml4t_assets.arrays import Dates, Floats
from ml4t_assets.backtest.performance import sharpe
from ml4t_assets.engine.artifact import Artifact
from ml4t_assets.engine.asset import Asset
from ml4t_assets.stages.strategy.backtests import BacktestRun, strategy_of
from ml4t_assets.stages.strategy.sweeps import SHOWN, Sweep, can_compete, sweep_keys
from ml4t_assets.study.definition import Definition
from ml4t_resources.store import Contents, Ref

RETURNS = "returns.safetensors"
# Of the longest backtest's dates. Any two that have this many share a third.
SHORTEST_SHARE = 2 / 3
NOTHING_SELECTED = "No strategy was selected."


def declare(study: Definition) -> Iterator[Asset]:
    if study.preview:
        return
    yield Asset(
        "candidates",
        "strategy",
        "The frozen set of backtests that may be selected: solvent, complete, and not always in cash.",
        Candidates,
        lambda context, stages: Candidates(context, by_label(stages)),
        inputs={"stages": sweep_keys(study)},
    )
    yield Asset(
        "selection",
        "strategy",
        "The candidate with the highest net validation Sharpe ratio, on the dates that all share.",
        Selection,
        lambda context, prices, candidates: Selection(context, candidates, prices.plan.bars_per_year),
        inputs={"prices": "prices", "candidates": "candidates"},
    )


def by_label(stages: Sequence[Mapping[str, Sweep]]) -> list[Sweep]:
    """Every stage of the first label, then of the next."""
    return [stage[label] for label in stages[0] for stage in stages]


@dataclass(eq=False)
class Candidates(Artifact):
    """The backtests that may be selected, with their returns on the dates that they all share.

    Those that went insolvent, never held anything or are too short go first, so that they narrow no dates.
    """

    kind: ClassVar[str] = "candidates"

    sweeps: Sequence[Sweep]

    def build(self, folder: Path) -> Contents:
        rows = [{**row, "label": sweep.label} for sweep in self.sweeps for row in sweep.rows]
        traded = list(filter(can_compete, rows))
        longest = max((row["n_days"] for row in traded), default=0)
        kept = [row for row in traded if row["n_days"] >= SHORTEST_SHARE * longest]
        series = [self._returns(row["backtest_hash"]) for row in kept]
        calendars = {days.tobytes(): days for days, _ in series}.values()
        shared = reduce(np.intersect1d, calendars) if kept else np.empty(0, "datetime64[D]")
        matrix = np.array([values[np.searchsorted(days, shared)] for days, values in series])
        save_file(
            {"days": shared.astype(np.int64), "returns": matrix.reshape(len(kept), len(shared))},
            folder / RETURNS,
        )
        insolvent = sum(not row["solvent"] for row in rows)
        summary = {
            "backtests": len(rows),
            "insolvent": insolvent,
            "held_nothing": len(rows) - insolvent - len(traded),
            "too_short": len(traded) - len(kept),
        }
        summary |= {"candidates": len(kept), "shared_dates": len(shared)}
        return Contents({"candidates": kept, "summary": summary})

    @property
    def rows(self) -> Sequence[Mapping[str, Any]]:
        return self.read().facts["candidates"]

    def returns(self) -> tuple[Dates, Floats]:
        """The shared dates, and the (candidates, dates) net returns."""
        arrays = load_file(self.read().folder / RETURNS)
        return arrays["days"].astype("datetime64[D]"), arrays["returns"]

    def _returns(self, backtest_hash: str) -> tuple[Dates, Floats]:
        folder = self.context.workspace.store.folder(Ref(BacktestRun.kind, backtest_hash))
        table = pl.read_parquet(folder / "nav.parquet", glob=False).drop_nulls()
        return table["timestamp"].to_numpy(), table["net_return"].to_numpy()


@dataclass(eq=False)
class Selection(Artifact):
    """The candidate with the highest net Sharpe ratio on the shared dates. Of equals, the first listed."""

    kind: ClassVar[str] = "selection"

    candidates: Candidates
    bars_per_year: int

    def build(self, folder: Path) -> Contents:
        sharpes = np.array([sharpe(returns, self.bars_per_year) for returns in self.candidates.returns()[1]])
        if np.isnan(sharpes).all():
            return Contents({"chosen": None, "summary": {"selected": "nothing", "candidates": len(sharpes)}})
        best = int(np.nanargmax(sharpes))
        chosen = self.candidates.rows[best]
        summary = {
            "selected": chosen["backtest_hash"],
            "label": chosen["label"],
            "strategy": chosen["strategy"],
        }
        summary |= {"validation_sharpe": sharpes[best], "candidates": len(sharpes)}
        return Contents({"chosen": chosen, "position": best, "sharpes": sharpes, "summary": summary})

    def summary(self) -> Mapping[str, Any]:
        facts, rows = self.read().facts, self.candidates.rows
        if facts["chosen"] is None:
            return facts["summary"]
        sharpes = np.array(facts["sharpes"], dtype=np.float64)
        best = np.argsort(-sharpes, kind="stable")[:SHOWN]
        ranking = [self._sweep_of(rows[at]).named(rows[at]) | {"sharpe": facts["sharpes"][at]} for at in best]
        return {"model": ranking[0]["model"], **facts["summary"], "ranking": ranking}

    def _sweep_of(self, row: Mapping[str, Any]) -> Sweep:
        return next(sweep for sweep in self.candidates.sweeps if sweep.label == row["label"])

    @cached_property
    def chosen(self) -> BacktestRun | None:
        """The selected strategy's validation backtest, or None if no candidate was left."""
        if (row := self.read().facts["chosen"]) is None:
            return None
        pool = self._sweep_of(row).pool
        return pool.backtest(pool.sets[row["prediction_hash"]], strategy_of(row), row["stage"])
