"""What a chart shows, in words, from its own data."""

import html
from statistics import median

from ml4t_assets.market.wording import counted
from ml4t_assets.report.blocks import Chart, Plotly
from ml4t_assets.report.wording import listed, number

_MOST_TRACES = 8
# Up to this many bars or dots are read out one by one.
_MOST_POINTS = 8


def alt_text(chart: Chart) -> str:
    if chart.alt:
        return f"{chart.title}. {chart.alt}"
    sentences = [_trace(trace, chart.layout) for trace in chart.traces[:_MOST_TRACES]]
    if (others := len(chart.traces) - _MOST_TRACES) > 0:
        sentences.append(f"There are {others} more series.")
    return f"{chart.title}. {html.unescape(' '.join(sentences))}"


def _trace(trace: Plotly, layout: Plotly) -> str:
    kind = trace.get("type", "scatter")
    sideways = trace.get("orientation") == "h" or kind in ("histogram", "box")
    value_axis, place_axis = ("x", "y") if sideways else ("y", "x")
    form = trace.get("zhoverformat") or layout.get(f"{value_axis}axis", {}).get("hoverformat", ".4g")
    if kind == "heatmap":
        values = [value for row in trace["z"] for value in row]
        places = [f"{name}, {column}" for name in trace["y"] for column in trace["x"]]
    else:
        values = trace[value_axis]
        places = trace.get("text") or trace.get(place_axis) or [""] * len(values)
    cells = [(value, place) for value, place in zip(values, places, strict=True) if value is not None]
    opening = f"{trace['name']}: " if "name" in trace else ""
    if not cells:
        return f"{opening}no values."

    def cell(found: tuple[float, object]) -> str:
        return number(found[0], form) + f" ({found[1]})" * (found[1] != "")

    lowest, highest = (cell(pick(cells, key=lambda found: found[0])) for pick in (min, max))
    if kind in ("histogram", "box"):
        middle = number(median(value for value, _ in cells), form)
        return (
            f"{opening}{counted(len(cells), 'value')} from {lowest} to {highest}, with a median of {middle}."
        )
    if len(cells) <= _MOST_POINTS:
        return f"{opening}{listed(map(cell, cells))}."
    if "lines" in trace.get("mode", ""):
        return f"{opening}from {cell(cells[0])} to {cell(cells[-1])}; lowest {lowest}, highest {highest}."
    above = sum(value > 0 for value, _ in cells)
    return f"{opening}{above} of {len(cells)} values are above zero; lowest {lowest}, highest {highest}."
