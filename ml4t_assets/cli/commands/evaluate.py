"""`ml4t evaluate`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ml4t_assets.cli.layout import Adjusted, Columns, DateFormat, DecimalMark, Sheet, layout_from
from ml4t_assets.cli.options import AsJson
from ml4t_assets.cli.output import break_even_words, cell, figure, print_json, print_note

if TYPE_CHECKING:
    from ml4t_assets.api.evaluate import Evaluation


def _cost(words: str) -> Any:
    return typer.Option(help=words, rich_help_panel="Costs and limits on trading")


def evaluate(
    scores: Annotated[Path, typer.Argument(help="A file of timestamp, symbol, score.")],
    prices: Annotated[Path, typer.Option(metavar="FILE", help="A file, folder or glob of prices.")],
    horizon: Annotated[int, typer.Option(help="Bars in the forward return that the IC is measured on.")] = 5,
    lag: Annotated[int, typer.Option(help="Bars from a score's date to the close at which it trades.")] = 1,
    rebalance: Annotated[
        int | None, typer.Option(help="Scored dates between decisions. Default: the horizon.")
    ] = None,
    top_k: Annotated[
        int | None, typer.Option(metavar="K", help="Hold the K best. Default: demeaned scores.")
    ] = None,
    long_short: Annotated[bool, typer.Option("--long-short", help="Also short the K worst.")] = False,
    portfolio: Annotated[
        str | None,
        typer.Option(
            metavar="YAML", help="One of a study's portfolios, as in '{rule: top_k, k: 50, swap: 5}'."
        ),
    ] = None,
    plugins: Annotated[
        list[Path] | None, typer.Option(metavar="FILE", help="A Python file with @portfolio functions.")
    ] = None,
    groups: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Sectors and the like, by symbol.")
    ] = None,
    benchmark: Annotated[
        str | None,
        typer.Option(
            metavar="FILE",
            help="An index's prices, '{file: FILE, symbol: SPY}' or '{weights: FILE}'. Default: equal weights.",
        ),
    ] = None,
    corrections: Annotated[
        Path | None, typer.Option(metavar="FILE", help="What each doubtful jump in the prices was.")
    ] = None,
    cost_bps: Annotated[float, _cost("Basis points of traded value, on each side.")] = 0,
    buy_bps: Annotated[float | None, _cost("Replaces --cost-bps on purchases.")] = None,
    sell_bps: Annotated[float | None, _cost("Replaces --cost-bps on sales.")] = None,
    min_fee: Annotated[float | None, _cost("The least that a trade pays, in currency.")] = None,
    borrow_bps: Annotated[float | None, _cost("A year, on the value of short positions.")] = None,
    interest_bps: Annotated[float | None, _cost("A year, earned on cash.")] = None,
    impact: Annotated[float | None, _cost("The coefficient of square-root market impact.")] = None,
    capital: Annotated[float | None, _cost("The opening cash. Default: 1,000,000.")] = None,
    max_volume_share: Annotated[
        float | None, _cost("The most of a bar's volume that an order takes.")
    ] = None,
    price_limit: Annotated[
        float | None, _cost("No purchase on a rise, nor sale on a fall, of this size.")
    ] = None,
    weights: Annotated[
        Path | None, typer.Option(metavar="PATH", help="Also write each decision's target weights, as CSV.")
    ] = None,
    report: Annotated[
        Path | None, typer.Option(metavar="PATH", help="Also write a one-page HTML report.")
    ] = None,
    columns: Columns = None,
    score_columns: Annotated[
        list[str] | None, typer.Option(metavar="NAME=HEADER,...", help="The same, for the scores.")
    ] = None,
    date_format: DateFormat = None,
    decimal: DecimalMark = None,
    sheet: Sheet = None,
    adjusted: Adjusted = None,
    as_json: AsJson = False,
) -> None:
    """Measure the IC of outside scores, and backtest them."""
    from ml4t_assets.api.evaluate import evaluate as evaluate_scores

    result = evaluate_scores(
        scores,
        prices,
        horizon=horizon,
        lag=lag,
        rebalance=rebalance,
        top_k=top_k,
        long_short=long_short,
        portfolio=portfolio,
        plugins=plugins or (),
        groups=groups,
        benchmark=benchmark,
        corrections=corrections,
        cost_bps=cost_bps,
        buy_bps=buy_bps,
        sell_bps=sell_bps,
        min_fee=min_fee,
        borrow_bps=borrow_bps,
        interest_bps=interest_bps,
        impact=impact,
        capital=capital,
        max_volume_share=max_volume_share,
        price_limit=price_limit,
        weights=weights,
        layout=layout_from(columns, date_format, decimal, sheet=sheet, adjusted=adjusted),
        scores_layout=layout_from(score_columns, date_format, decimal),
        report=report,
    )
    for finding in result.findings:
        print_note(finding)
    if as_json:
        print_json(result)
    else:
        _print_summary(result, report, weights)


def _print_summary(result: "Evaluation", report: Path | None, weights: Path | None) -> None:
    low, high = figure(result.ic_low, "+.4f"), figure(result.ic_high, "+.4f")
    gross = figure(result.gross_sharpe)
    lines = {
        "Mean daily IC": f"{figure(result.ic_daily_mean, '+.4f')} on {result.ic_n_days:,} dates",
        "95% interval": f"{low} to {high} (t = {figure(result.ic_t_hac, '+.2f')})",
        "Strategy": f"{result.strategy}, from {min(result.nav)} to {max(result.nav)}",
        "Total return": figure(result.total_return, "+.2%") + ("" if result.solvent else ", insolvent"),
        "Sharpe": figure(result.sharpe)
        + f", and {gross} before trading costs" * (gross != figure(result.sharpe)),
        "Max drawdown": figure(result.max_drawdown, ".2%"),
        "Turnover": f"{figure(result.turnover, '.1f')} times NAV a year",
    }
    if result.benchmark != "cash":
        lines["Benchmark"] = cell(result.benchmark)
        lines["Active return"] = (
            f"{figure(result.active_return, '+.2%')} a year, with a tracking error of "
            f"{figure(result.tracking_error, '.2%')}: an information ratio of {figure(result.information_ratio)}"
        )
    if result.break_even_bps >= 0:
        lines["Break-even"] = f"{break_even_words(result.break_even_bps)} (against {cell(result.benchmark)})"
    lines |= {name: str(path) for name, path in {"Weights": weights, "Report": report}.items() if path}
    print("\n".join(f"{name:<15}{text}" for name, text in lines.items()))
