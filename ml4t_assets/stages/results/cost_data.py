"""The cost curves of a sweep, with their levels in words."""

import math
from collections.abc import Callable

from ml4t_assets.instruments import protocol
from ml4t_assets.report.data import CostCurve, CostData, CostPoint
from ml4t_assets.report.wording import UNDEFINED, amount
from ml4t_assets.stages.results.facts import typed
from ml4t_assets.stages.strategy.costs import CostSweep

# By unit: a level in words, and what an axis adds to the curve's title.
_UNITS: dict[str, tuple[Callable[[float], str], str]] = {
    "bp": (lambda level: f"{round(level, 1):g} bp", "in basis points"),
    "per_share": (lambda level: f"{100 * level:.3g}¢", "in currency"),
    "share": ("{:.0%}".format, "as a share"),
    "money": (amount, "in currency"),
}


def cost_data(sweep: CostSweep, own_benchmark: bool) -> CostData:
    against = {"benchmark": "the benchmark", "cash": "cash"}[sweep.read().facts["against"]]
    pays = against != "cash" and not own_benchmark
    curves = [
        _curve(sweep, curve)
        for curve in dict.fromkeys(p.curve for p in sweep.points if p.curve.unit != "money")
    ]
    if sized := next((point for point in sweep.points if point.curve.unit == "money"), None):
        note = (
            f"Each trade also pays {sized.costs.impact:g} × daily volatility × √(its share of daily dollar volume). "
            "That is a rule of thumb, so read the result as an order of magnitude."
        )
        return CostData(against, pays, curves, _curve(sweep, sized.curve), note)
    return CostData(against, pays, curves, None, "Capacity is tested only for shares with traded volumes.")


def _curve(sweep: CostSweep, curve: protocol.CostCurve) -> CostCurve:
    facts, (words, unit) = sweep.read().facts, _UNITS[curve.unit]
    points = [typed(CostPoint, row | {"words": words(row["level"])}) for row in facts["curves"][curve.name]]
    even = facts["break_even"][curve.name]
    level = math.nan if even["level"] is None else even["level"]
    reached = level > 0 and not even["beyond"]
    said = UNDEFINED if math.isnan(level) else "over " * even["beyond"] + words(level) if level else "none"
    on_chart = reached and level <= points[-1].level
    return CostCurve(curve.title, f"{curve.title}, {unit}", points, level if on_chart else None, said)
