"""Where a strategy's risk and return came from."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import polars as pl

from ml4t_assets.arrays import Floats
from ml4t_assets.evaluation.judged import FactorFit
from ml4t_assets.evaluation.period import PeriodFigures
from ml4t_assets.market.wording import counted
from ml4t_assets.report.blocks import Block, Chart, Columns, Notes, Table, Text
from ml4t_assets.report.charts import (
    AMBER,
    BLUE,
    GREY,
    axis,
    heatmap,
    line,
    names_axis,
    percent_axis,
    rows_height,
    time_chart,
)
from ml4t_assets.report.data import Record, Risk, Selected
from ml4t_assets.report.sections.returns import all_days, holdout_days
from ml4t_assets.report.wording import Figure, cut, number, percent

_CHARTED = 12
_LABELLED_YEARS = 10


def blocks(selected: Selected) -> Iterator[Block]:
    records, factors = selected.records, selected.judged.factors
    risks = {record.name: record.risk for record in records if record.risk}
    active = next((risk.active for risk in risks.values()), records[0].figures.long_only)
    measure = "tracking error" if active else "volatility"
    yield Text(" ".join(_sentence(record, measure, active) for record in records))
    yield _over_time(records, list(risks.values()), measure, active)
    if risks:
        yield Columns([_sources(risks, active), _exposure_chart(list(risks.values()), active)])
        yield Columns([_exposure_table(list(risks.values()), active), _checks(selected.risk_checks)])
    if isinstance(factors, FactorFit):
        yield _attribution(factors, records[0].figures)
    elif factors:
        yield Notes("There is no factor attribution", [factors], "unclear")


def _sentence(record: Record, measure: str, active: bool) -> str:
    realised = record.figures.tracking_error if active else record.figures.performance.volatility
    words = f"{record.name}: the {measure} was {percent(realised)} a year"
    if risk := record.risk:
        words += f", and the risk model forecast {percent(float(np.sqrt(np.nanmean(risk.forecast**2))))}"
        words += f" against a target of {percent(risk.target)}" * bool(risk.target)
    return f"{words}."


def _over_time(records: Sequence[Record], risks: Sequence[Risk], measure: str, active: bool) -> Chart:
    year, days = records[0].figures.bars_per_year, all_days(records)
    window = max(year // 4, 12)
    returns = np.concatenate([record.net - record.benchmark if active else record.net for record in records])
    realised = pl.Series(returns, nan_to_null=True).rolling_std(window, min_samples=window * 3 // 4)
    lines = [line("Realised", days, realised.to_numpy() * year**0.5, {"color": BLUE, "width": 1.5})]
    if risks:
        known, forecast = (
            np.concatenate(each) for each in zip(*((r.days, r.forecast) for r in risks), strict=True)
        )
        lines.append(line("Forecast", known, forecast, {"color": AMBER, "width": 1.2}))
        if target := risks[0].target:
            lines.append(line("Target", days[[0, -1]], [target, target], {"color": GREY, "dash": "dot"}))
    note = f"Realised is over the last {window} bars, so it trails a change."
    note += (
        " The optimiser aims below its target by the risk that its scores have shown beyond the model."
        * (len(lines) > 2)
    )
    y_axis = percent_axis("A year", rangemode="tozero")
    return time_chart(measure.capitalize(), lines, y_axis, note, holdout_days(records))


def _sources(risks: dict[str, Risk], active: bool) -> Table:
    def cells(risk: Risk, source: str) -> list[Figure]:
        share, earned = risk.sources.get(source, (np.nan, np.nan))
        return [percent(share, ".0%"), percent(earned, "+.1%")]

    sources = dict.fromkeys(source for risk in risks.values() for source in risk.sources)
    rows = [
        [source, *(cell for risk in risks.values() for cell in cells(risk, source))] for source in sources
    ]
    header = [f"{name}: {words}" for name in risks for words in ("risk", "return")]
    note = "Each source's share of the forecast variance, and what it earned a year before costs."
    title = "Sources of active risk and return" if active else "Sources of risk and return"
    return Table(title, ["Source", *header], rows, note, signed=True)


def _exposures(risks: Sequence[Risk]) -> dict[str, Floats]:
    """Each factor's over all the periods, the largest first."""
    names = dict.fromkeys(name for risk in risks for name in risk.exposures)
    joined = {
        name: np.concatenate([risk.exposures.get(name, np.zeros(len(risk.days))) for risk in risks])
        for name in names
    }
    sizes = {
        name: np.nanmean(np.abs(values)) for name, values in joined.items() if np.nan_to_num(values).any()
    }
    return {name: joined[name] for name in sorted(sizes, key=lambda name: -sizes[name])}


def _exposure_chart(risks: Sequence[Risk], active: bool) -> Chart:
    years, exposures = (
        np.concatenate([risk.days for risk in risks]).astype("datetime64[Y]"),
        _exposures(risks),
    )
    names, columns = list(exposures)[:_CHARTED], np.unique(years)
    values = [[float(np.nanmean(exposures[name][years == year])) for year in columns] for name in names]
    trace = heatmap(values, list(columns), names, "+.2f" * (len(columns) <= _LABELLED_YEARS))
    layout = {"xaxis": axis(type="category", showgrid=False), "yaxis": names_axis()}
    note = (
        "The mean of each year"
        + ", less the benchmark's" * active
        + "."
        + cut(len(names), len(exposures), "largest")
    )
    return Chart("Exposures by year", [trace], layout, note, rows_height(len(names)))


def _exposure_table(risks: Sequence[Risk], active: bool) -> Table:
    rows = []
    for name, values in _exposures(risks).items():
        figures = np.nanmean(values), np.nanmin(values), np.nanmax(values), values[-1]
        rows.append([name, *(number(float(figure), "+.2f") for figure in figures)])
    note = "A group's is its weight, beta is to the market, and a style's is in standard deviations across names."
    note += " Each is less the benchmark's." * active
    return Table("Every exposure", ["Factor", "Mean", "Lowest", "Highest", "Latest"], rows, note)


def _checks(ratios: Mapping[str, float]) -> Table:
    note = "On validation. At 1 the model's forecasts were right, and above 1 they were too low."
    rows = [[portfolio, number(ratio)] for portfolio, ratio in ratios.items()]
    return Table("The risk model on other portfolios", ["Portfolio", "Realised over forecast"], rows, note)


def _attribution(factors: FactorFit, figures: PeriodFigures) -> Table:
    fit = factors.attribution
    rate = (
        "The book finances itself, so no risk-free rate is subtracted."
        if not figures.long_only
        else "Returns are in excess of the risk-free rate."
        if figures.net_of_interest
        else "The file has no rf column, so interest counts as alpha."
    )
    note = (
        f"On {counted(fit.n, 'bar')} of validation, with an R² of {number(fit.r_squared)}. The file was read as "
        f"{factors.units}, since its most volatile factor has an sd of {factors.volatility:.3g} a year. {rate}"
    )
    rows = [
        ["Alpha a year", percent(fit.alpha, "+.2%"), number(fit.alpha_t, "+.1f")],
        *([name, number(beta, "+.2f"), number(fit.beta_t[name], "+.1f")] for name, beta in fit.betas.items()),
    ]
    return Table("Factor attribution", ["Factor", "Estimate", "t"], rows, note)
