"""What costs and size do to the selected strategy."""

from collections.abc import Iterator

from ml4t_assets.backtest.performance import against
from ml4t_assets.report.blocks import Answer, Block, Chart, Columns, Table, Text, Tile
from ml4t_assets.report.charts import AMBER, BLUE, axis, percent_axis, points, upright
from ml4t_assets.report.data import CostCurve, CostData, CostPoint, Selected
from ml4t_assets.report.wording import Figure, number, percent


def blocks(selected: Selected) -> Iterator[Block]:
    if not (costs := selected.costs):
        return
    yield Text(
        f"The selected strategy trades {number(selected.trial.turnover, ',.1f')} times its NAV a year, and pays "
        f"{selected.costs_assumed}. Below it is run again on validation at other levels, none of which competed. "
        f"It breaks even where its compounded return is no more than that of {costs.against}, which "
        + ("pays each level of cost too." if costs.rival_pays else "is the same at every level.")
    )
    for curve in costs.curves:
        title = f"Return over {costs.against}, by {curve.title.lower()}"
        yield Columns([_chart(title, curve, costs.against), _table(curve, costs.against)])
    if capacity := costs.capacity:
        chart = _chart("Capacity", capacity, costs.against, costs.capacity_note, "log")
        yield Columns([chart, _table(capacity, costs.against)])


def tiles(costs: CostData | None) -> Iterator[Tile]:
    if costs and costs.curves:
        curve = costs.curves[0]
        loses = not any(map(_gains, curve.points))
        note = (
            f"trails {costs.against} at any cost tried"
            if loses
            else f"{curve.title.lower()}, against {costs.against}"
        )
        yield Tile("Break-even cost", curve.break_even_words, note)


def answers(selected: Selected) -> Iterator[Answer]:
    record = selected.validation
    if record.figures.long_only:
        year = record.figures.bars_per_year
        gross, net = (
            against(each, record.benchmark, year).active_return for each in (record.gross, record.net)
        )
        change = (
            f"its return over the benchmark's from {percent(gross, '+.1%')} a year to {percent(net, '+.1%')}"
        )
    else:
        gross, net = selected.trial.gross_sharpe, selected.trial.sharpe
        change = f"its Sharpe ratio from {number(gross)} to {number(net)}"
    short = (
        percent(1 - net / gross, ".0%") if gross > 0 and net > 0 else "All of it" if gross > 0 else "No gain"
    )
    detail = f"On validation, its own trading costs take {change}."
    yield Answer("How much do costs take?", short, "plain" if net > 0 else "bad", detail)
    if selected.costs:
        yield _capacity(selected.costs)


def _gains(point: CostPoint) -> bool:
    return point.solvent and point.active_return > 0


def _capacity(costs: CostData) -> Answer:
    question = "How much can it carry?"
    if not costs.capacity:
        return Answer(question, "Unknown", "plain", costs.capacity_note)
    curve = costs.capacity.points
    losing = next((place for place, point in enumerate(curve) if not _gains(point)), len(curve))
    if not losing:
        detail = f"With market impact it trails {costs.against} even at {curve[0].words}, the least that was tried."
        return Answer(question, "Nothing", "bad", detail)
    kept = [point for point in curve[:losing] if point.active_return >= curve[0].active_return / 2][-1]
    ending = f"It trails at {curve[losing].words}." if losing < len(curve) else "It trails at no size tried."
    detail = (
        f"With market impact, {kept.words} is the largest size tried that keeps half of its lead over "
        f"{costs.against} on validation: {percent(kept.active_return)} a year, against "
        f"{percent(curve[0].active_return)} at {curve[0].words}. {ending}"
    )
    return Answer(question, kept.words + "+" * (kept is curve[-1]), "plain", detail)


def _chart(title: str, curve: CostCurve, rival: str, note: str = "", scale: str = "linear") -> Chart:
    levels, words = [point.level for point in curve.points], [point.words for point in curve.points]
    values = points([point.active_return if point.solvent else None for point in curve.points])
    trace = {"x": levels, "y": values, "text": words, "mode": "lines+markers", "hoverinfo": "y+text"}
    ticks = {"tickvals": levels, "ticktext": words} if scale == "log" or len(levels) <= 5 else {}
    layout: dict[str, object] = {
        "xaxis": axis(curve.title if ticks else curve.unit, type=scale, zeroline=False, **ticks),
        "yaxis": percent_axis(f"A year over {rival}", rangemode="tozero"),
    }
    if curve.break_even and scale == "linear":
        layout["shapes"] = [upright(curve.break_even, f"Break-even {curve.break_even_words}", AMBER)]
    height = max(240, 30 * min(len(levels), 12) + 40)
    return Chart(title, [trace | {"line": {"color": BLUE}}], layout, note, height)


def _table(curve: CostCurve, rival: str) -> Table:
    rows = [
        [
            Figure(point.words, point.level),
            percent(point.active_return, "+.1%") if point.solvent else Figure("insolvent"),
            percent(point.cagr),
            number(point.sharpe),
            percent(point.max_drawdown),
        ]
        for point in curve.points
    ]
    header = [curve.title, f"Over {rival}", "Return a year", "Sharpe", "Drawdown"]
    return Table(f"At each level of {curve.title.lower()}", header, rows)
