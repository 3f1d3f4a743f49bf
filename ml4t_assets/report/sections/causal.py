"""Whether one feature moves the label, with others held fixed."""

import math
from collections.abc import Iterator

from ml4t_assets.causal.effect import CausalEffect
from ml4t_assets.evaluation.bootstrap import Interval
from ml4t_assets.report.blocks import Block, Chart, Columns, Table, Text
from ml4t_assets.report.charts import INK, PALE_GREY, axis, points, upright
from ml4t_assets.report.data import CausalData
from ml4t_assets.report.wording import bounds, count, estimate, listed, number, p_value, percent, side

_LEVEL = 0.05


def blocks(causal: CausalData) -> Iterator[Block]:
    question = f"Does {causal.treatment} move {causal.outcome}, with {listed(causal.confounders)} held fixed?"
    if isinstance(effect := causal.effect, str):
        yield Text(f"{question} There is no estimate. {effect}")
        return
    yield Text(
        f"{question} {_answer(effect)} The estimate, by double machine learning, is causal only if nothing else moves "
        "both. It plays no part in selection."
    )
    placebos = [t for t in effect.placebo_t if math.isfinite(t)]
    charts = [_placebos(placebos, effect.t)] if placebos and math.isfinite(effect.t) else []
    yield Columns([_table(causal, effect), *charts])


def _answer(effect: CausalEffect) -> str:
    if not side(effect):
        return "No effect can be told from zero."
    direction = "raises" if side(effect) > 0 else "lowers"
    if math.isnan(effect.p_placebo):
        return f"The interval says that a higher value {direction} it, and no placebo has tested that."
    if effect.p_placebo > _LEVEL:
        return f"The interval says that a higher value {direction} it, but the placebo test does not confirm that."
    return f"A higher value {direction} it, by the interval and by the placebo test."


def _table(causal: CausalData, effect: CausalEffect) -> Table:
    per_sd = Interval(
        *(1e4 * causal.treatment_sd * each for each in (effect.effect, effect.low, effect.high))
    )
    rows = [
        ["Effect of one unit", number(effect.effect, "+.3g")],
        ["Its 95% interval", bounds(effect, "+.3g")],
        ["Effect of one sd, in bp", estimate(per_sd, "+.1f")],
        ["Naive slope, with nothing held fixed", number(effect.naive_slope, "+.3g")],
        ["Standard error (HAC)", number(effect.se_hac, ".3g")],
        ["p-value", p_value(effect.p_hac)],
        ["Its degrees of freedom", count(effect.freedom)],
        ["Placebo p-value", p_value(effect.p_placebo)],
        ["Rows too short for a placebo to move", percent(effect.unmoved_share)],
        ["Rows", count(effect.n_obs)],
    ]
    return Table("The estimate", ["Measure", "Value"], rows)


def _placebos(placebos: list[float], observed: float) -> Chart:
    limit = 1.25 * max(abs(t) for t in (*placebos, observed))
    trace = {"type": "histogram", "x": points(placebos), "nbinsx": 20, "marker": {"color": PALE_GREY}}
    layout = {
        "xaxis": axis("t-statistic", range=[-limit, limit], zeroline=False, hoverformat="+.2f"),
        "yaxis": axis("Placebos"),
        "bargap": 0.08,
        "shapes": [upright(observed, f"Observed {observed:+.2f}", INK)],
    }
    note = (
        f"The same test on {len(placebos)} shuffles of the feature, which can have no effect. "
        "They keep each name's average, so they need not centre on zero."
    )
    return Chart("Against placebos", [trace], layout, note, 280)
