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
from ml4t_assets.backtest.measures import conflict_notes
from ml4t_assets.backtest.performance import against, sharpe
from ml4t_assets.engine.artifact import Artifact
from ml4t_assets.engine.asset import Asset
from ml4t_assets.engine.context import RunContext
from ml4t_assets.stages.data.prices import Prices
from ml4t_assets.stages.strategy.backtests import BacktestRun, strategy_of
from ml4t_assets.stages.strategy.sweep import SHOWN, Sweep, can_compete
from ml4t_assets.stages.strategy.sweeps import sweep_keys
from ml4t_assets.study.definition import Definition
from ml4t_resources.store import Contents, Ref

RETURNS = "returns.safetensors"
# Of the longest backtest's dates. Any two that have this many share a third.
SHORTEST_SHARE = 2 / 3
NOTHING_SELECTED = "No strategy was selected."
_WORDS = {"sharpe": "Sharpe ratio", "information_ratio": "information ratio"}


def declare(study: Definition) -> Iterator[Asset]:
    if study.preview:
        return
    select_by = study.spec.backtest.select_by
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
        f"The candidate with the highest net {_WORDS[select_by]} in validation, on the dates that all share.",
        Selection,
        _selection,
        inputs={"prices": "prices", "candidates": "candidates"},
        settings={"select_by": select_by},
    )


def by_label(stages: Sequence[Mapping[str, Sweep] | Sweep]) -> list[Sweep]:
    """Every stage of the first label, then of the next. A stage without labels counts as the first label's."""
    keyed = [{stage.label: stage} if isinstance(stage, Sweep) else stage for stage in stages]
    return [stage[label] for label in keyed[0] for stage in keyed if label in stage]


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
        both = np.array([values[np.searchsorted(days, shared)] for days, values in series])
        returns, benchmarks = (
            each.copy() for each in np.moveaxis(both.reshape(len(kept), len(shared), 2), 2, 0)
        )
        save_file(
            {"days": shared.astype(np.int64), "returns": returns, "benchmarks": benchmarks}, folder / RETURNS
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

    def benchmarks(self) -> Floats:
        """On the same dates, the returns that each candidate is measured against, NaN where unknown."""
        return load_file(self.read().folder / RETURNS)["benchmarks"]

    def _returns(self, backtest_hash: str) -> tuple[Dates, Floats]:
        folder = self.context.workspace.store.folder(Ref(BacktestRun.kind, backtest_hash))
        table = pl.read_parquet(folder / "nav.parquet", glob=False).drop_nulls("net_return")
        return table["timestamp"].to_numpy(), table.select("net_return", "benchmark_return").to_numpy()


@dataclass(eq=False)
class Selection(Artifact):
    """The candidate with the highest `select_by` on the shared dates. Of equals, the first listed.

    Its facts have `sharpes` and `scores`, what they competed on, for every candidate, and `notes` on the winner.
    """

    kind: ClassVar[str] = "selection"

    candidates: Candidates
    bars_per_year: int
    select_by: str

    def build(self, folder: Path) -> Contents:
        rows, returns, year = self.candidates.rows, self.candidates.returns()[1], self.bars_per_year
        pairs = zip(returns, self.candidates.benchmarks(), strict=True)
        figures = {
            "sharpe": np.array(
                [sharpe(each - row["risk_free"], year) for each, row in zip(returns, rows, strict=True)]
            ),
            "information_ratio": np.array([against(*pair, year).information_ratio for pair in pairs]),
        }
        # Books that all are their benchmark have no information ratio.
        select_by = "sharpe" if np.isnan(figures[self.select_by]).all() else self.select_by
        if np.isnan(scores := figures[select_by]).all():
            return Contents({"chosen": None, "summary": {"selected": "nothing", "candidates": len(rows)}})
        best = int(np.nanargmax(scores))
        chosen = rows[best]
        summary = {
            "selected": chosen["backtest_hash"],
            "label": chosen["label"],
            "strategy": chosen["strategy"],
        }
        summary |= {f"validation_{name}": values[best] for name, values in figures.items()}
        notes = [*conflict_notes(chosen), *self.backtest(chosen).jump_notes()]
        for note in notes:
            self.context.progress.note(note)
        facts = {"chosen": chosen, "position": best, "sharpes": figures["sharpe"], "notes": notes}
        facts |= {"select_by": select_by, "scores": scores}
        return Contents(facts | {"summary": summary | {"candidates": len(rows)}})

    def summary(self) -> Mapping[str, Any]:
        facts, rows = self.read().facts, self.candidates.rows
        if facts["chosen"] is None:
            return facts["summary"]
        best = np.argsort(-np.array(facts["scores"], dtype=np.float64), kind="stable")[:SHOWN]
        ranking = [
            self._sweep_of(rows[at]).named(rows[at])
            | {"sharpe": facts["sharpes"][at], facts["select_by"]: facts["scores"][at]}
            for at in best
        ]
        return {"model": ranking[0]["model"], **facts["summary"], "ranking": ranking}

    @cached_property
    def chosen(self) -> BacktestRun | None:
        """The selected strategy's validation backtest, or None if no candidate was left."""
        row = self.read().facts["chosen"]
        return row and self.backtest(row)

    def _sweep_of(self, row: Mapping[str, Any]) -> Sweep:
        name = row["backtest_hash"]
        return next(
            each for each in self.candidates.sweeps if any(name == own["backtest_hash"] for own in each.rows)
        )

    def backtest(self, row: Mapping[str, Any]) -> BacktestRun:
        """The backtest of one of the candidates' rows."""
        pool = self._sweep_of(row).pool
        return pool.backtest(pool.sets[row["prediction_hash"]], strategy_of(row), row["stage"])


def _selection(context: RunContext, prices: Prices, candidates: Candidates, select_by: str) -> Selection:
    return Selection(context, candidates, prices.plan.bars_per_year, select_by)
