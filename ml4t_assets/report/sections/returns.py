"""What a strategy earned, period by period, beside the benchmark."""

import calendar
import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from ml4t_assets.arrays import Dates, Floats, Ints
from ml4t_assets.backtest.performance import Performance
from ml4t_assets.evaluation.drawdowns import drawdowns, growth, underwater
from ml4t_assets.evaluation.period import PeriodFigures
from ml4t_assets.report.blocks import Block, Chart, Columns, Plotly, Table
from ml4t_assets.report.charts import BLUE, BLUE_WASH, GREY, PALE_BLUE, axis, line, percent_axis, time_chart
from ml4t_assets.report.data import Record
from ml4t_assets.report.wording import Figure, count, cut, estimate, iso, number, percent

_DEEPEST = 8
_NET, _BENCHMARK = {"color": BLUE, "width": 2}, {"color": GREY, "width": 1.3}
_MEASURES: dict[str, Callable[[Performance], Figure]] = {
    "Total return": lambda found: percent(found.total_return, ",.1%"),
    "Return a year": lambda found: percent(found.cagr),
    "Volatility": lambda found: percent(found.volatility),
    "Deepest drawdown": lambda found: percent(found.max_drawdown),
    "Its length in bars": lambda found: count(found.drawdown_bars),
    "Sortino ratio": lambda found: number(found.sortino),
    "Calmar ratio": lambda found: number(found.calmar),
}


def blocks(records: Sequence[Record]) -> Iterator[Block]:
    """The records follow each other in time, and a second one is the holdout's."""
    yield Columns([_record_table(record) for record in records])
    yield Columns([_drawdown_chart(records), _drawdown_table(records)])
    yield Columns([_yearly_table(records), growth_chart("Gross and net NAV", records, gross=True)])
    yield _monthly_table(records)


def all_days(records: Sequence[Record]) -> Dates:
    return np.concatenate([record.days for record in records])


def holdout_days(records: Sequence[Record]) -> Dates | None:
    return records[1].days if len(records) > 1 else None


def growth_chart(title: str, records: Sequence[Record], note: str = "", *, gross: bool = False) -> Chart:
    """The strategy after costs, beside the benchmark or else beside itself before costs."""
    other = np.concatenate([record.gross if gross else record.benchmark for record in records])
    rival = growth(other)
    days, net = all_days(records), growth(_net(records))
    lines = [
        line("Before costs", days, rival, {"color": PALE_BLUE, "width": 1.5})
        if gross
        else line("Benchmark", days, np.where(np.isnan(other), np.nan, rival), _BENCHMARK),
        line("Strategy, after costs", days, net, _NET),
    ]
    low, high = min(net.min(), rival.min()), max(net.max(), rival.max())
    scale = {"type": "log", "dtick": "D2", "tickformat": ",~g"} if low > 0 and high > 10 * low else {}
    y_axis = axis("NAV" + ", log scale" * bool(scale), hoverformat=".3f", zeroline=False, **scale)
    return time_chart(title, lines, y_axis, note, holdout_days(records))


def _net(records: Sequence[Record]) -> Floats:
    return np.concatenate([record.net for record in records])


def _record_table(record: Record) -> Table:
    figures = record.figures
    rows = [
        ["Sharpe ratio", estimate(figures.sharpe), estimate(figures.benchmark_sharpe)],
        *(
            [words, measure(figures.performance), measure(figures.benchmark_performance)]
            for words, measure in _MEASURES.items()
        ),
        *([words, value, Figure()] for words, value in _against_benchmark(figures).items()),
        ["Turnover a year", number(record.turnover, ",.1f"), Figure()],
    ]
    note = f"{figures.start} to {figures.end}, after costs. Brackets hold 95% bootstrap intervals."
    note += " The edge is net of the risk-free rate." * figures.net_of_interest
    return Table(record.name, ["Measure", "Strategy", "Benchmark"], rows, note)


def _against_benchmark(figures: PeriodFigures) -> dict[str, Figure]:
    active = {
        "Information ratio": estimate(figures.information_ratio),
        "Tracking error": percent(figures.tracking_error),
    }
    return (active if figures.long_only else {}) | {
        "Beta to the benchmark": number(figures.beta),
        "Sharpe, beta hedged": estimate(figures.edge_sharpe),
    }


def _drawdown_chart(records: Sequence[Record]) -> Chart:
    days, benchmark = all_days(records), np.concatenate([record.benchmark for record in records])
    filled: Plotly = {"fill": "tozeroy", "fillcolor": BLUE_WASH}
    lines = [
        line("Benchmark", days, underwater(benchmark), _BENCHMARK),
        {**line("Strategy", days, underwater(_net(records)), _NET | {"width": 1.2}), **filled},
    ]
    return time_chart(
        "Drawdown", lines, percent_axis(), "The fall from the last peak.", holdout_days(records)
    )


def _drawdown_table(records: Sequence[Record]) -> Table:
    found = drawdowns(all_days(records), _net(records))
    # The one that is still running matters most to whoever holds the book, however shallow it is.
    shown = [each for place, each in enumerate(found) if place < _DEEPEST or not each.recovered]
    rows = [
        [
            percent(each.depth),
            iso(each.peak),
            iso(each.trough),
            iso(each.recovered, "not yet"),
            count(each.bars),
        ]
        for each in shown
    ]
    note = "Validation and the holdout are joined end to end." * (len(records) > 1)
    note += cut(len(shown), len(found), "deepest or unfinished")
    return Table("Drawdowns", ["Depth", "Peak", "Trough", "Recovered", "Bars"], rows, note.strip())


def _compounded(returns: Floats) -> float:
    """Undefined if more than the odd bar has no return."""
    return math.nan if np.isnan(returns).mean() > 0.05 else float(growth(returns)[-1] - 1)


def _years(records: Sequence[Record]) -> Iterator[tuple[list[str], Record, Ints]]:
    """The latest first, with the words that open each one's row. A year that two periods share comes twice."""
    for record in reversed(records):
        years = record.days.astype("datetime64[Y]")
        for year in np.unique(years)[::-1]:
            yield [str(year), *[record.name] * (len(records) > 1)], record, np.flatnonzero(years == year)


def _year_header(records: Sequence[Record]) -> list[str]:
    return ["Year", *["Period"] * (len(records) > 1)]


def _yearly_table(records: Sequence[Record]) -> Table:
    rows = [
        [
            *opening,
            count(len(bars)),
            *(
                percent(_compounded(each[bars]), "+.1%")
                for each in (record.net, record.gross, record.benchmark)
            ),
        ]
        for opening, record, bars in _years(records)
    ]
    header = [*_year_header(records), "Bars", "Strategy", "Before costs", "Benchmark"]
    return Table("Return by calendar year", header, rows, "Those with few bars are part years.", signed=True)


def _monthly_table(records: Sequence[Record]) -> Table:
    rows = []
    for opening, record, bars in _years(records):
        net, month = record.net[bars], record.days[bars].astype("datetime64[M]").astype(int) % 12
        months = [net[month == each] for each in range(12)]
        cells = [percent(_compounded(each), "+.1%") if len(each) else Figure() for each in (*months, net)]
        rows.append([*opening, *cells])
    header = [*_year_header(records), *calendar.month_abbr[1:], "In all"]
    return Table("Return by month", header, rows, "After costs.", signed=True)
