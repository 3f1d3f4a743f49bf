"""What the study was run on."""

from collections.abc import Iterator, Sequence
from datetime import date

from ml4t_assets.market.wording import counted
from ml4t_assets.panel.rows import Span
from ml4t_assets.report.blocks import Block, Chart, Columns, Notes, Plotly, Table, Text
from ml4t_assets.report.charts import AMBER, BLUE, PALE_GREY, axis, names_axis
from ml4t_assets.report.data import Overlap, ReportData
from ml4t_assets.report.wording import count, iso, listed, span


def blocks(study: ReportData) -> Iterator[Block]:
    market = study.market
    columns = listed(market.fields) if len(market.fields) > 1 else "closes only"
    yield Text(
        f"{'Before the holdout there' if market.holdout else 'There'} are {market.rows:,} eligible rows of "
        f"{counted(market.symbols, 'name')}, from {span(market.start, market.end)}. The prices have {columns}. "
        f"{market.schedule}"
    )
    yield Notes("Found in the data", market.findings)
    yield Columns([_timeline(market.folds, market.holdout), _folds(market.folds, next(iter(study.models)))])
    if market.overlaps:
        yield Columns([_overlap(each) for each in market.overlaps])


def _timeline(folds: Sequence[Span], holdout: tuple[date, date] | None) -> Chart:
    def bars(name: str, color: str, spans: Sequence[tuple[object, date | None, date | None]]) -> Plotly:
        x = [end and end.isoformat() for _, *ends in spans for end in (*ends, None)]
        y = [row for number, *_ in spans for row in (str(number), str(number), None)]
        line = {"color": color, "width": max(2, min(12, 200 // len(folds)))}
        return {"x": x, "y": y, "name": name, "mode": "lines", "line": line, "hoverinfo": "x+name"}

    traces = [
        bars("Training", PALE_GREY, [(fold.fold, fold.train_start, fold.train_end) for fold in folds]),
        bars("Validation", BLUE, [(fold.fold, fold.val_start, fold.val_end) for fold in folds]),
        *([bars("Holdout", AMBER, [("holdout", *holdout)])] if holdout else []),
    ]
    alt = (
        f"{counted(len(folds), 'fold')} validate from {iso(folds[0].val_start)} to {iso(folds[-1].val_end)}."
    )
    alt += f" The holdout is {span(*holdout)}." if holdout else ""
    layout = {"xaxis": {"type": "date"}, "yaxis": names_axis(**axis("Fold"), dtick=-(-len(folds) // 20))}
    note = "Each fold is forecast by models that were trained only on labels settled before it."
    return Chart("Walk-forward folds", traces, layout, note, min(max(220, 70 + 27 * len(folds)), 500), alt)


def _folds(folds: Sequence[Span], label: str) -> Table:
    rows = [
        [
            count(fold.fold),
            *map(iso, (fold.val_start, fold.val_end)),
            *map(count, (fold.train_rows, fold.purged_rows, fold.scored_rows)),
        ]
        for fold in folds
    ]
    note = f"For {label}. A training row is purged if its label reaches into validation."
    return Table("Rows by fold", ["Fold", "From", "To", "Trained", "Purged", "Scored"], rows, note)


def _overlap(overlap: Overlap) -> Chart:
    trace: dict[str, object] = {"type": "bar", "x": list(overlap.weeks), "y": list(overlap.weeks.values())}
    trace |= {"texttemplate": "%{y:,}", "textposition": "outside", "cliponaxis": False, "hoverinfo": "x+y"}
    layout = {
        "xaxis": axis("Bars past the next decision", dtick=1),
        "yaxis": axis("Weeks", hoverformat=",.0f"),
    }
    note = "At 0 a label ends just as the next begins. Above 0 two labels overlap; below it some bars are in neither."
    return Chart(f"Overlap of {overlap.label} on the {overlap.sample} panel", [trace], layout, note, 230)
