"""What costs and size do to the selected strategy. These backtests never compete."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar

from ml4t_assets.backtest.measures import break_even_bps
from ml4t_assets.backtest.performance import break_even
from ml4t_assets.engine.artifact import Artifact, Skipped
from ml4t_assets.engine.asset import Asset
from ml4t_assets.engine.context import RunContext
from ml4t_assets.instruments.protocol import CostCurve, CostPoint
from ml4t_assets.parallel import map_threads
from ml4t_assets.stages.data.prices import Prices
from ml4t_assets.stages.strategy.backtests import BacktestRun
from ml4t_assets.stages.strategy.selection import NOTHING_SELECTED, Selection
from ml4t_assets.study.definition import Definition
from ml4t_resources.store import Contents


def declare(study: Definition) -> Iterator[Asset]:
    if not study.preview:
        yield Asset(
            "cost_backtests",
            "strategy",
            "The selected strategy at each level of cost and of capital, with its break-even.",
            CostSweep,
            _cost_sweep,
            inputs={"prices": "prices", "selection": "selection"},
            settings={"points": study.instrument.cost_points(study.spec.backtest)},
        )


@dataclass(eq=False)
class CostSweep(Artifact):
    """Its facts have `curves`, each a list of points with `level` and that backtest's row, and `break_even`.

    The instrument says which curves there are. A curve's break-even is the `level` at which the compounded
    return falls to that of what it is measured `against`, "benchmark" or "cash". `beyond` is true if it is still
    ahead at the highest level tried.
    """

    kind: ClassVar[str] = "costs"

    selected: BacktestRun
    points: Sequence[CostPoint]

    def columns(self) -> Mapping[str, Any]:
        return {"label": self.selected.setup.keys.panel.label_name}

    def build(self, folder: Path) -> Contents:
        runs = [self._run(point) for point in self.points]
        for run in runs:
            run.prepare()
        rows = map_threads(lambda run: run.make().facts, runs)
        curves: dict[CostCurve, list[dict[str, Any]]] = {}
        for point, row in zip(self.points, rows, strict=True):
            curves.setdefault(point.curve, []).append({"level": point.level, **row})
        evens = {curve.name: self._break_even(curve, points) for curve, points in curves.items()}
        summary = {
            f"break_even_{curve.removeprefix('cost_')}": "not reached" if at["beyond"] else at["level"]
            for curve, at in evens.items()
        }
        facts = {
            "curves": {curve.name: points for curve, points in curves.items()},
            "break_even": evens,
            "against": "benchmark" if self.selected.strategy.long_only else "cash",
            "summary": summary,
            "rows": {"backtests": [{**row, "split": "validation"} for row in rows]},
        }
        return Contents(facts, list(dict.fromkeys(run.ref for run in runs)))

    def _run(self, point: CostPoint) -> BacktestRun:
        selected, setup = self.selected, self.selected.setup
        if point.instrument is not setup.instrument:
            setup = replace(setup, instrument=point.instrument)
        strategy = selected.strategy.model_copy(update=point.strategy)
        # Equal weights pay each level of cost too, but they are no account that grows with the capital.
        paid = selected.costs if point.curve.unit == "money" else point.costs
        run = replace(selected, setup=setup, strategy=strategy, costs=point.costs, benchmark_costs=paid)
        return replace(run, stage="costs", base=selected)

    def _break_even(self, curve: CostCurve, points: list[dict[str, Any]]) -> dict[str, Any]:
        run, levels = self.selected, [point["level"] for point in points]
        if curve.unit == "bp":
            level = break_even_bps(
                run.setup.backtester, run.result, run.strategy, run.costs, run.measured_against
            )
        else:
            # Impact grows as the square root of the capital.
            power = 2 if curve.unit == "money" else 1
            leads = [
                math.nan if point["active_return"] is None else point["active_return"] for point in points
            ]
            level = break_even([each ** (1 / power) for each in levels], leads) ** power
        return {"level": levels[-1] if level == math.inf else level, "beyond": level == math.inf}


def _cost_sweep(
    context: RunContext, prices: Prices, selection: Selection, points: Sequence[CostPoint]
) -> CostSweep | Skipped:
    if selection.chosen is None:
        return Skipped(context, NOTHING_SELECTED)
    has_volume = "volume" in prices.plan.fields
    return CostSweep(
        context, selection.chosen, [each for each in points if has_volume or not each.needs_volume]
    )
