"""How well each model ranks, by eligibility group."""

import math
from collections.abc import Iterator, Sequence
from statistics import median

from ml4t_assets.evaluation.analysis import LabelAnalysis, SetFigures
from ml4t_assets.market.wording import counted
from ml4t_assets.report.blocks import Block, Chart, Columns, Table, Tabs, Text
from ml4t_assets.report.charts import (
    BLUE,
    BLUE_WASH,
    INK,
    axis,
    heatmap,
    inert,
    names_axis,
    points,
    rows_height,
    stroke,
)
from ml4t_assets.report.data import ReportData, Selected
from ml4t_assets.report.sections import fits, pairs
from ml4t_assets.report.wording import Code, Figure, bounds, count, cut, ic, number, percent

Families = dict[str, list[SetFigures]]
_IC = {"hoverformat": "+.4f"}
# With more folds than this, a cell is too narrow for its value.
_LABELLED_FOLDS = 16


def blocks(study: ReportData) -> Iterator[Block]:
    yield Text(
        "Every checkpoint of every configuration is published, and IC only describes them: selection goes by the "
        "backtests. Wherever the highest IC of several is shown, it is a maximum, and overstates what to expect."
    )
    chosen = study.selected.trial.label if study.selected else None
    yield Tabs(
        {
            label: list(_of_label(study.models[label], study.selected if label == chosen else None))
            for label in sorted(study.models, key=lambda label: label != chosen)
        }
    )


def _of_label(analysis: LabelAnalysis, selected: Selected | None) -> Iterator[Block]:
    several, title = len(analysis.groups) > 1, selected.trial.model if selected else None
    families: Families = {}
    for each in sorted(analysis.sets, key=lambda each: each.group):
        families.setdefault(each.family + f" (group {each.group})" * several, []).append(each)
    ranked = {name: found for name, sets in families.items() if (found := [s for s in sets if s.ranked])}
    omitted = cut(sum(map(len, ranked.values())), len(analysis.sets), "ranked sets")
    yield fits.warnings(analysis)
    yield _summary(families)
    yield from fits.importance(analysis, selected.configs if selected else ())
    if analysis.leaders:
        yield Columns([_box_plot(ranked, omitted), *pairs.against_the_leader(analysis)])
        if curves := [
            _checkpoints(name, sets, len(families[name]))
            for name, sets in ranked.items()
            if any(each.checkpoint for each in sets)
        ]:
            yield Columns(curves)
        by_title = {each.title: each for each in analysis.sets}
        shown = [
            by_title[each] for each in dict.fromkeys([*[title] * bool(title), *analysis.leaders]) if each
        ]
        yield _by_fold(shown, len(analysis.sets))
        yield _across_folds(shown, title)
    yield _every_set(analysis.sets, title, several)
    yield from pairs.tables(analysis)
    yield fits.choices(analysis)
    yield _audit(analysis)


def _audit(analysis: LabelAnalysis) -> Table:
    rows = []
    for position, group in enumerate(analysis.groups, 1):
        sets = [each for each in analysis.sets if each.group == position]
        rows.append(
            [
                str(position),
                "; ".join(group.covers),
                *map(count, (group.rows, group.entities)),
                Figure(f"{group.start} to {group.end}", group.start.toordinal()),
                *map(count, (len(sets), sum(each.ic.full_coverage for each in sets))),
                Code(group.digest),
            ]
        )
    note = "Every set was checked to hold exactly the rows that its group owes."
    note += " ICs of different groups are on different rows: compare them only in the paired table." * (
        len(rows) > 1
    )
    header = ["Group", "Covers", "Rows", "Names", "Dates", "Sets", "With an IC on every date", "Digest"]
    return Table("Eligibility audit", header, rows, note)


def _summary(families: Families) -> Table:
    def middle(values: list[float]) -> Figure:
        defined = list(filter(math.isfinite, values))
        return percent(median(defined) if defined else None, "+.3%")

    rows = []
    for name, sets in families.items():
        ranked = [each for each in _by_ic(sets) if each.ranked]
        values = [each.ic.ic_daily_mean for each in ranked]
        rows.append(
            [
                name,
                *map(count, (len({each.config for each in sets}), len(sets), len(ranked))),
                *(ic(pick(values) if values else None) for pick in (min, median, max)),
                ranked[0].title if ranked else "no set is ranked",
                middle([each.r2_zero for each in sets]),
                middle([each.r2_mean for each in sets]),
            ]
        )
    header = [
        "Family",
        "Configurations",
        "Sets",
        "Ranked",
        "Lowest IC",
        "Median IC",
        "Maximum IC",
        "Reached by",
    ]
    note = (
        "A set is ranked only if it has an IC on the same dates as the rest of its group. R² is the median; "
        "below 0, the forecasts err by more than a forecast of zero, or of the training mean."
    )
    return Table("Families", [*header, "R² against 0", "R² against the mean"], rows, note)


def _box_plot(families: Families, omitted: str) -> Chart:
    traces = [
        {
            "type": "box",
            "name": inert(name),
            "x": points([each.ic.ic_daily_mean for each in sets]),
            "text": [inert(each.title) for each in sets],
            "boxpoints": "all",
            "pointpos": 0,
            "jitter": 0.5,
            "marker": {"size": 5, "opacity": 0.6, "color": BLUE},
            "line": {"width": 1, "color": BLUE},
            "fillcolor": BLUE_WASH,
            "hoveron": "points",
            "hoverinfo": "x+text",
        }
        for name, sets in families.items()
    ]
    layout = {
        "xaxis": axis("Mean daily IC", rangemode="tozero", **_IC),
        "yaxis": names_axis(),
        "showlegend": False,
    }
    note = f"A dot is one prediction set.{omitted}"
    return Chart("IC by family", traces, layout, note, rows_height(2 * len(traces) + 1))


def _checkpoints(family: str, sets: Sequence[SetFigures], total: int) -> Chart:
    curves: Families = {}
    for each in sets:
        if each.checkpoint:
            curves.setdefault(each.config, []).append(each)

    def trace(name: str, members: Sequence[SetFigures]) -> dict[str, object]:
        return {
            "name": inert(name),
            "x": [each.checkpoint for each in members],
            "y": points([each.ic.ic_daily_mean for each in members]),
            "text": [inert(each.title) for each in members],
            "hoverinfo": "y+text",
        }

    traces = [
        trace(name, members) | {"mode": "lines+markers", "marker": {"size": 4}, "line": stroke(position)}
        for position, (name, members) in enumerate(curves.items())
    ]
    maxima = trace("maximum", [_by_ic(members)[0] for members in curves.values()])
    traces.append(
        maxima
        | {"mode": "markers", "marker": {"symbol": "diamond-open", "size": 8, "color": [INK] * len(curves)}}
    )
    layout = {"xaxis": axis("Trees or epochs"), "yaxis": axis("Mean daily IC", **_IC)}
    note = "A diamond is a curve's maximum, known only afterwards." + cut(len(sets), total, "ranked sets")
    return Chart(f"IC against checkpoint: {family}", traces, layout, note)


def _by_fold(sets: Sequence[SetFigures], total: int) -> Chart:
    folds = sorted({fold for each in sets for fold in each.ic.folds})
    values = [
        [dict(zip(each.ic.folds, each.ic.fold_ic, strict=True)).get(fold) for fold in folds] for each in sets
    ]
    trace = heatmap(values, folds, [each.title for each in sets], "+.3f" * (len(folds) <= _LABELLED_FOLDS))
    layout = {"xaxis": axis("Fold, oldest first", type="category", showgrid=False), "yaxis": names_axis()}
    note = "An empty cell is a fold with a constant forecast, and so no IC."
    note += cut(len(sets), total, "selected or leading sets")
    return Chart("IC by fold", [trace], layout, note, rows_height(len(sets)))


def _across_folds(sets: Sequence[SetFigures], selected: str | None) -> Table:
    rows = [
        [
            each.title,
            count(sum(map(math.isfinite, each.ic.fold_ic))),
            ic(each.ic.ic_mean),
            number(each.ic.ic_std, ".4f"),
            number(each.ic.ic_t, "+.1f"),
            percent(each.ic.pct_positive, ".0%"),
            ic(min(filter(math.isfinite, each.ic.fold_ic), default=None)),
        ]
        for each in sets
    ]
    header = ["Set", "Folds with an IC", "Mean", "Standard deviation", "t", "Above 0", "Worst"]
    note = f"For the same {counted(len(sets), 'set')}. Folds are few, so these describe and do not test."
    return Table("Across the folds", header, rows, note, 0 if selected else None)


def _every_set(sets: Sequence[SetFigures], selected: str | None, several_groups: bool) -> Table:
    ordered = sorted(_by_ic(sets), key=lambda each: each.group)
    classes = any(math.isfinite(each.auc) for each in sets)
    rows = [
        [
            *[str(each.group)] * several_groups,
            each.config + " (not ranked)" * (each.ic.ic_n_days > 0 and not each.ranked),
            Figure(str(each.checkpoint or ""), each.checkpoint),
            ic(each.ic.ic_daily_mean),
            bounds(each.ic.interval, "+.4f"),
            number(each.ic.ic_t_hac, "+.1f"),
            count(each.ic.ic_n_days),
            percent(each.ic.pct_positive, ".0%"),
            percent(each.r2_zero, "+.3%"),
            percent(each.r2_mean, "+.3%"),
            *[number(each.auc, ".3f"), number(each.log_loss, ".3f")] * classes,
            Code(each.prediction_hash),
        ]
        for each in ordered
    ]
    header = [
        *["Group"] * several_groups,
        *("Configuration", "Checkpoint", "IC", "95% interval", "HAC t", "Dates", "Folds above 0"),
        *("R² against 0", "R² against the mean"),
        *["AUC", "Log loss"] * classes,
        "Hash",
    ]
    marked = next((position for position, each in enumerate(ordered) if each.title == selected), None)
    note = "Judge by the interval. It allows for overlapping labels, though not for how many sets there are."
    return Table("Every prediction set", header, rows, note, marked)


def _by_ic(sets: Sequence[SetFigures]) -> list[SetFigures]:
    """Those that are ranked, the highest first, and then the others as they came."""
    return sorted(sets, key=lambda each: -each.ic.ic_daily_mean if each.ranked else 2)
