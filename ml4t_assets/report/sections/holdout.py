"""The selected strategy on dates that played no part in choosing it."""

from collections.abc import Iterator

from ml4t_assets.evaluation.bootstrap import Interval
from ml4t_assets.evaluation.period import PeriodFigures
from ml4t_assets.evaluation.summary import IcSummary
from ml4t_assets.market.wording import counted
from ml4t_assets.report.blocks import Block, Chart, Columns, Table, Text
from ml4t_assets.report.charts import forest
from ml4t_assets.report.data import Holdout, Selected
from ml4t_assets.report.sections.returns import growth_chart
from ml4t_assets.report.wording import Code, Figure, bounds, count, estimate, ic, iso, probability, span


def blocks(selected: Selected, attempts: int) -> Iterator[Block]:
    if isinstance(holdout := selected.holdout, str):
        yield Text(holdout)
        return
    figures = holdout.record.figures
    tried = counted(attempts, "strategy has", "different strategies have")
    # How a file of scores or a plain signal was made is not known here.
    trained = ", trained on nothing but earlier history," * bool(holdout.refits)
    yield Text(
        f"{selected.trial.model}{trained} was traded by the same rules from "
        f"{span(figures.start, figures.end)}. Its Sharpe ratio there differs from validation's by "
        f"{estimate(holdout.over_validation, '+.2f')}. So far {tried} "
        "been tried on this holdout; each further one makes it less of a test, and the verdict stricter."
        + " The strategy went insolvent, and its record ends there."
        * (not holdout.record.solvent)
    )
    yield Columns([growth_chart("NAV on the holdout", [holdout.record]), _intervals(selected)])
    yield Columns([_side_by_side(selected, holdout), _refits(holdout)])


def _ratios(figures: PeriodFigures) -> dict[str, Interval]:
    ratios = {"Strategy": figures.sharpe, "Benchmark": figures.benchmark_sharpe, "Edge": figures.edge_sharpe}
    return ratios | ({"Active return": figures.information_ratio} if figures.long_only else {})


def _intervals(selected: Selected) -> Chart:
    rows = {
        f"{name}, {record.name.lower()}": _ratios(record.figures)[name]
        for name in _ratios(selected.validation.figures)
        for record in selected.records
    }
    note = "With 95% intervals; grey includes zero. Those on validation take no account of the selection."
    return forest("Sharpe ratios", rows, "Annual Sharpe ratio", note)


def _column(figures: PeriodFigures, forecasts: IcSummary) -> dict[str, Figure]:
    return {
        "Sharpe ratio": estimate(figures.sharpe),
        "Probability it is above 0": probability(figures.psr),
        "Sharpe less the benchmark's": estimate(figures.over_benchmark, "+.2f"),
        "Bars": count(figures.bars),
        "Mean daily IC": ic(forecasts.ic_daily_mean),
        "Its 95% interval": bounds(forecasts.interval, "+.4f"),
        "Dates with an IC": count(forecasts.ic_n_days),
        "Dates left without one": count(forecasts.ic_n_undefined),
    }


def _side_by_side(selected: Selected, holdout: Holdout) -> Table:
    before = _column(selected.validation.figures, selected.forecasts)
    after = _column(holdout.record.figures, holdout.forecasts)
    rows = [[name, value, after[name]] for name, value in before.items()]
    note = "The same model, portfolio and costs."
    return Table("Holdout beside validation", ["Measure", "Validation", "Holdout"], rows, note)


def _refits(holdout: Holdout) -> Table:
    rows = [
        [refit.model, iso(refit.start), iso(refit.end), iso(refit.used_from), Code(refit.hash)]
        for refit in holdout.refits
    ]
    header = ["Model", "Trained from", "To", "Used from", "Hash"]
    return Table(
        "Refits for the holdout", header, rows, "Each learnt only from labels settled before its use."
    )
