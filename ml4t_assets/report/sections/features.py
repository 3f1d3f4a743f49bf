"""Each feature on its own."""

import math
from collections.abc import Iterator, Sequence

from ml4t_assets.evaluation.screen import FeatureIc
from ml4t_assets.market.wording import counted
from ml4t_assets.report.blocks import Block, Chart, Columns, Table, Text
from ml4t_assets.report.charts import BLUE, PALE_GREY, axis, heatmap, inert, names_axis, points, rows_height
from ml4t_assets.report.data import FeatureScreen
from ml4t_assets.report.wording import bounds, count, cut, ic, p_value, percent

_SHOWN = 15


def blocks(screen: FeatureScreen) -> Iterator[Block]:
    if not (features := screen.features):
        return
    dates = max(each.n_days for each in features)
    ordered = sorted(
        features, key=lambda each: (each.n_days < dates, 1 if math.isnan(each.ic) else -abs(each.ic))
    )
    ranked = [each for each in ordered if each.n_days == dates > 0]
    flat = sum(not each.n_days for each in features)
    partial = len(features) - len(ranked) - flat
    yield Text(
        "The information coefficient (IC) is the rank correlation, within a date, of a score with the return that "
        f"follows. On the validation dates, {sum(each.significant for each in features)} of "
        f"{counted(len(features), 'feature')} rank {screen.label} better than chance with either sign, at a "
        "false discovery rate of 5%."
        + f" The IC is undefined for {flat}: a value that all names share ranks nothing." * bool(flat)
        + f" For {partial} it is defined on only some dates, and those are listed last." * bool(partial)
    )
    if strongest := ranked[:_SHOWN]:
        omitted = cut(len(strongest), len(features), "strongest")
        yield Columns([_bars(strongest, omitted), _decay(strongest, omitted)])
    rows = [
        [
            each.name,
            ic(each.ic),
            bounds(each, "+.4f"),
            p_value(each.q),
            count(each.n_days),
            *map(ic, each.decay.values()),
            percent(screen.missing.get(each.name)),
        ]
        for each in ordered
    ]
    late = [f"{counted(delay, 'bar')} late" for delay in features[0].decay]
    header = ["Feature", "IC", "95% interval", "q", "Dates", *late, "Missing"]
    note = "The interval allows for overlapping labels, and q for the number of features too."
    yield Table(f"Every feature against {screen.label}", header, rows, note)


def _bars(features: Sequence[FeatureIc], omitted: str) -> Chart:
    trace = {
        "type": "bar",
        "orientation": "h",
        "x": points([each.ic for each in features]),
        "y": [inert(each.name) for each in features],
        "marker": {"color": [BLUE if each.significant else PALE_GREY for each in features]},
        "hoverinfo": "x+y",
    }
    layout = {"xaxis": axis("Mean daily IC", hoverformat="+.4f"), "yaxis": names_axis()}
    note = f"Blue passes the test; grey does not.{omitted}"
    return Chart("The strongest features", [trace], layout, note, rows_height(len(features)))


def _decay(features: Sequence[FeatureIc], omitted: str) -> Chart:
    values = [[each.ic, *each.decay.values()] for each in features]
    trace = heatmap(values, [0, *features[0].decay], [each.name for each in features], "+.3f")
    layout = {"xaxis": axis("Bars late", type="category", showgrid=False), "yaxis": names_axis()}
    note = f"The IC when acted on late.{omitted}"
    return Chart("How fast they decay", [trace], layout, note, rows_height(len(features)))
