"""What costs and size do to the selected strategy. These backtests never compete."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar

from ml4t_assets.backtest.performance import break_even
from ml4t_assets.backtest.settings import Costs
from ml4t_assets.engine.artifact import Artifact, Skipped
from ml4t_assets.engine.asset import Asset
from ml4t_assets.engine.context import RunContext
from ml4t_assets.instruments.protocol import CostPoint, Instrument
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

    The instrument says which curves there are. A curve's break-even is the `level` at which the Sharpe ratio
    reaches zero, with `beyond` true if it is still above zero at the highest level tried.
    """

    kind: ClassVar[str] = "costs"

    selected: BacktestRun
    points: Sequence[CostPoint]

    def columns(self) -> Mapping[str, Any]:
        return {"label": self.selected.setup.keys.panel.label_name}

    @property
    def gross(self) -> BacktestRun:
        """The strategy with no trading costs."""
        return self._run(self.selected.costs.flat(), self.selected.setup.instrument.without_costs(), {})

    def build(self, folder: Path) -> Contents:
        curves: dict[str, list[dict[str, Any]]] = {}
        runs = {self.gross.ref: self.gross.make().facts}
        for point in self.points:
            run = self._run(point.costs, point.instrument, point.strategy)
            runs[run.ref] = run.make().facts
            curves.setdefault(point.curve.name, []).append({"level": point.level, **runs[run.ref]})
        evens = {curve: _break_even(points) for curve, points in curves.items()}
        summary = {
            f"break_even_{curve}": "not reached" if at["beyond"] else at["level"]
            for curve, at in evens.items()
        }
        rows = [{**row, "split": "validation"} for row in runs.values()]
        return Contents(
            {"curves": curves, "break_even": evens, "summary": summary, "rows": {"backtests": rows}},
            list(runs),
        )

    def _run(self, costs: Costs, instrument: Instrument, changes: Mapping[str, Any]) -> BacktestRun:
        setup, strategy = self.selected.setup, self.selected.strategy.model_copy(update=changes)
        if instrument is not setup.instrument:
            setup = replace(setup, instrument=instrument)
        return replace(self.selected, setup=setup, strategy=strategy, costs=costs, stage="costs")


def _cost_sweep(
    context: RunContext, prices: Prices, selection: Selection, points: Sequence[CostPoint]
) -> CostSweep | Skipped:
    if selection.chosen is None:
        return Skipped(context, NOTHING_SELECTED)
    has_volume = "volume" in prices.plan.fields
    return CostSweep(
        context, selection.chosen, [each for each in points if has_volume or not each.needs_volume]
    )


def _break_even(points: list[dict[str, Any]]) -> dict[str, Any]:
    levels = [point["level"] for point in points]
    sharpes = [math.nan if point["sharpe"] is None else point["sharpe"] for point in points]
    # A run that went insolvent has lost, whatever its Sharpe ratio up to then.
    level = break_even(
        levels, [s if point["solvent"] else min(0.0, s) for s, point in zip(sharpes, points, strict=True)]
    )
    return {"level": levels[-1] if level == math.inf else level, "beyond": level == math.inf}
