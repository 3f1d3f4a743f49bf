"""The one-page report of `evaluate`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ml4t_assets.arrays import Dates
from ml4t_assets.backtest.result import Backtest
from ml4t_assets.engine.artifact import plain
from ml4t_assets.evaluation.period import Period, on_days
from ml4t_assets.market.calendar import bars_per_year
from ml4t_assets.report.page import render
from ml4t_assets.report.scores import scores_page
from ml4t_resources.files import replacing


def write_report(
    path: Path, facts: Mapping[str, Any], dates: Dates, backtest: Backtest, benchmark: Backtest, holding: int
) -> None:
    """`facts` are the evaluation's fields and options, with the `daily` ICs."""
    days, record = dates[backtest.return_bars], {}
    if len(days):
        market = on_days(days, dates[benchmark.return_bars], benchmark.returns)
        period = Period(days, backtest.returns, market, bars_per_year(dates), holding)
        series = {"days": days, "net": period.returns, "benchmark": market}
        record = {"period": period.describe(), "edge_p": period.edge_p, "series": series}
    with replacing(path) as partial:
        partial.write_text(render(scores_page(plain({**facts, **record}))), encoding="utf-8")
