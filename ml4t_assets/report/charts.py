"""Plotly figures as plain data. A colour is a variable of the style sheet, so that it follows the theme."""

import html
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ml4t_assets.arrays import Dates, Floats
from ml4t_assets.evaluation.bootstrap import Interval
from ml4t_assets.market.wording import counted
from ml4t_assets.report.blocks import Chart, Plotly
from ml4t_assets.report.wording import side

INK, GREY, PALE_GREY = "var(--ink)", "var(--grey)", "var(--pale-grey)"
BLUE, PALE_BLUE, BLUE_WASH = "var(--blue)", "var(--pale-blue)", "var(--blue-wash)"
AMBER, GREEN, RED = "var(--amber)", "var(--green)", "var(--red)"
PALETTE = (BLUE, AMBER, GREEN, RED, "var(--purple)", "var(--cyan)", "var(--brown)", "var(--pink)")
Values = Sequence[float | None] | Floats


def inert(text: str) -> str:
    """Text that plotly shows as it is, and does not read as tags."""
    return html.escape(text, quote=False)


def points(values: Values) -> list[float | None]:
    """Six significant digits, with a gap for what is undefined."""
    numbers = np.array(values, dtype=float)
    return [
        float(f"{x:.6g}") if ok else None
        for x, ok in zip(numbers.tolist(), np.isfinite(numbers), strict=True)
    ]


def axis(title: str = "", **settings: Any) -> dict[str, Any]:
    return {"title": {"text": inert(title)}, **settings}


def percent_axis(title: str = "", **settings: Any) -> dict[str, Any]:
    return axis(title, tickformat=".1~%", hoverformat=".1%", **settings)


def names_axis(**settings: Any) -> dict[str, Any]:
    """A vertical axis of names, the first on top."""
    return {"type": "category", "autorange": "reversed", "showgrid": False, "dtick": 1, **settings}


def rows_height(rows: int) -> int:
    return max(150, 80 + 24 * rows)


def stroke(position: int) -> dict[str, Any]:
    """A line that differs from those at other positions."""
    dash = ("solid", "dot", "dash")[position // len(PALETTE) % 3]
    return {"color": PALETTE[position % len(PALETTE)], "dash": dash, "width": 1.5}


def upright(x: float, label: str, color: str, level: int = 0) -> dict[str, Any]:
    """A labelled vertical line. Labels of different `level` cannot collide."""
    top = 1.02 + 0.08 * level
    line = {"type": "line", "x0": x, "x1": x, "yref": "paper", "y0": 0, "y1": top}
    text = {"text": inert(label), "textposition": "end", "textangle": 0, "font": {"color": color}}
    return line | {
        "line": {"color": color, "width": 1.5, "dash": "dot"},
        "label": text | {"yanchor": "bottom"},
    }


def line(name: str, days: Dates, values: Values, style: Plotly) -> dict[str, Any]:
    x = days.astype("datetime64[D]").astype(str).tolist()
    return {"x": x, "y": points(values), "mode": "lines", "name": inert(name), "line": style}


def time_chart(
    title: str,
    lines: Sequence[Plotly],
    y_axis: Plotly,
    note: str = "",
    holdout: Dates | None = None,
    height: int = 280,
) -> Chart:
    """Lines over dates, with the days of the `holdout` shaded."""
    layout = {
        "xaxis": {"type": "date", "showgrid": False, "hoverformat": "%Y-%m-%d"},
        "yaxis": y_axis,
        "hovermode": "x unified",
        "shapes": [] if holdout is None else [_shading(str(holdout[0]), str(holdout[-1]))],
    }
    return Chart(title, lines, layout, note, height)


def summed_ic(days: Dates, daily: Floats, of: str) -> Chart:
    """The running total of the daily ICs that are defined. `of` says what is correlated with what."""
    defined = ~np.isnan(daily)
    total = line("Summed IC", days[defined], daily[defined].cumsum(), {"color": BLUE})
    note = f"The IC is the rank correlation of {of}. A steady signal climbs evenly."
    title = f"Daily IC, summed over {counted(int(defined.sum()), 'date')}"
    return time_chart(title, [total], axis(hoverformat=".2f"), note)


def forest(title: str, rows: Mapping[str, Interval], x_title: str, note: str, form: str = "+.2f") -> Chart:
    """Each estimate with its interval. Those that exclude zero are in colour."""
    centre, low, high = np.array([(row.estimate, row.low, row.high) for row in rows.values()]).T
    errors = {"array": points(high - centre), "arrayminus": points(centre - low), "color": GREY, "width": 0}
    trace = {
        "x": points(centre),
        "y": [inert(name) for name in rows],
        "mode": "markers",
        "orientation": "h",
        "marker": {"size": 9, "color": [BLUE if side(row) else GREY for row in rows.values()]},
        "error_x": errors,
        "hoverinfo": "x+y",
    }
    layout = {"xaxis": axis(x_title, rangemode="tozero", hoverformat=form), "yaxis": names_axis()}
    return Chart(title, [trace], layout, note, rows_height(len(rows)))


def heatmap(
    values: Sequence[Values], columns: Sequence[object], names: Sequence[str], form: str = ""
) -> dict[str, Any]:
    """Blue above zero and red below. An undefined cell is left empty. With a `form`, cells show their values."""
    shown = {"texttemplate": f"%{{z:{form}}}", "zhoverformat": form, "showscale": False} if form else {}
    return {
        "type": "heatmap",
        "z": [points(row) for row in values],
        "x": [str(column) for column in columns],
        "y": [inert(name) for name in names],
        "zmid": 0,
        "colorscale": [[0, "var(--pale-red)"], [0.5, "var(--wash)"], [1, PALE_BLUE]],
        "colorbar": {"thickness": 8, "outlinewidth": 0, "exponentformat": "e"},
        "textfont": {"color": INK},
        "xgap": 2,
        "ygap": 2,
        "hoverongaps": False,
        "hoverinfo": "x+y+z",
        **shown,
    }


def legend(chart: Chart) -> list[tuple[int, str, str]]:
    """The position, name and colour of each trace that a legend must tell apart."""
    entries = [
        (position, html.unescape(trace["name"]), color)
        for position, trace in enumerate(chart.traces)
        if "name" in trace
        and isinstance(color := (trace.get("line", {}) | trace.get("marker", {})).get("color"), str)
    ]
    return entries if len(entries) > 1 and chart.layout.get("showlegend", True) else []


def _shading(start: str, end: str) -> dict[str, Any]:
    label = {"text": "Holdout", "textposition": "top center", "yanchor": "bottom", "font": {"color": AMBER}}
    area = {"type": "rect", "x0": start, "x1": end, "yref": "paper", "y0": 0, "y1": 1, "layer": "below"}
    return area | {"fillcolor": "var(--amber-wash)", "line": {"width": 0}, "label": label}
