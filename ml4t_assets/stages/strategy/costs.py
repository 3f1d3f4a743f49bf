"""What costs and size do to the selected strategy. These backtests never compete."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar

from ml4t_assets.backtest.performance import break_even
from ml4t_assets.backtest.settings import BacktestSettings, Costs
from ml4t_assets.engine.artifact import Artifact
from ml4t_assets.instruments.straddles.settings import SpreadSweep
from ml4t_assets.stages.strategy.backtests import BacktestRun
from ml4t_resources.store import Contents

# The square-root law's coefficient is near 1 in most studies of it. Capacity uses it unless `impact` is set.
USUAL_IMPACT = 1.0


@dataclass(eq=False)
class CostSweep(Artifact):
    """Its facts have `curves`, each a list of points with `level` and that backtest's row, and `break_even`.

    The curves are `cost_bps`; `half_spread`, if the study pays by the share; and `capital`, if the prices
    have volumes. A curve's break-even is the `level` at which the Sharpe ratio reaches zero, with
    `beyond` true if it is still above zero at the highest level tried.

    Straddles have other curves, whose level is the share of the half-spread given up: `spread_paid` for the
    selected strategy, and `spread_paid_all` and `spread_paid_liquid` for its scores at one fixed size.
    """

    kind: ClassVar[str] = "costs"

    selected: BacktestRun
    settings: BacktestSettings
    has_volume: bool
    spreads: SpreadSweep | None = None

    def identity(self) -> Any:
        return [self.selected, list(self._runs())]

    def columns(self) -> Mapping[str, Any]:
        return {"label": self.selected.setup.keys.panel.label_name}

    def run_at(self, costs: Costs) -> BacktestRun:
        return replace(self.selected, costs=costs, stage="costs")

    @property
    def gross(self) -> BacktestRun:
        """The strategy with no trading costs."""
        free = self.run_at(self.selected.costs.flat())
        return _on_terms(free, spread_paid=0.0, commission=0.0) if self.spreads else free

    def build(self, folder: Path) -> Contents:
        curves: dict[str, list[dict[str, Any]]] = {}
        runs = {self.gross.ref: self.gross.make().facts}
        for curve, level, run in self._runs():
            runs[run.ref] = run.make().facts
            curves.setdefault(curve, []).append({"level": level, **runs[run.ref]})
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

    def _runs(self) -> Iterator[tuple[str, float, BacktestRun]]:
        if self.spreads is None:
            yield from ((curve, level, self.run_at(costs)) for curve, level, costs in self._levels())
            return
        own = self.run_at(self.selected.costs)
        size = {"portfolio": "top_k", "top_k": self.spreads.spread_sweep_top_k, "quantile": None}
        liquid = replace(own, strategy=own.strategy.model_copy(update=size))
        curves = {"": own, "_all": _on_terms(liquid, liquid=1.0), "_liquid": liquid}
        for suffix, run in curves.items():
            for level in sorted(self.spreads.spread_sweep):
                yield f"spread_paid{suffix}", level, _on_terms(run, spread_paid=float(level))

    def _levels(self) -> Iterator[tuple[str, float, Costs]]:
        settings, costs = self.settings, self.selected.costs
        for level in sorted(settings.cost_sweep_bps):
            yield "cost_bps", level, costs.flat(cost_bps=level)
        if costs.half_spread or costs.half_spread_by_symbol or costs.commission_per_share:
            for level in sorted(settings.half_spread_sweep):
                yield "half_spread", level, costs.flat(half_spread=level)
        for level in sorted(settings.capacity) if self.has_volume else ():
            yield (
                "capital",
                level,
                costs.model_copy(update={"capital": level, "impact": costs.impact or USUAL_IMPACT}),
            )


def _on_terms(run: BacktestRun, **changes: float) -> BacktestRun:
    assert run.setup.straddles
    return replace(run, setup=replace(run.setup, straddles=run.setup.straddles.model_copy(update=changes)))


def _break_even(points: list[dict[str, Any]]) -> dict[str, Any]:
    levels = [point["level"] for point in points]
    sharpes = [math.nan if point["sharpe"] is None else point["sharpe"] for point in points]
    # A run that went insolvent has lost, whatever its Sharpe ratio up to then.
    level = break_even(
        levels, [s if point["solvent"] else min(0.0, s) for s, point in zip(sharpes, points, strict=True)]
    )
    return {"level": levels[-1] if level == math.inf else level, "beyond": level == math.inf}
