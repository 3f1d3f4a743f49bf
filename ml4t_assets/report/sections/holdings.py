"""What a strategy held and traded."""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from ml4t_assets.report.blocks import Block, ByDate, Chart, Column, Columns, DatedTable, Notes, Table, Text
from ml4t_assets.report.charts import BLUE, GREY, RED, axis, line, percent_axis, time_chart
from ml4t_assets.report.data import Record
from ml4t_assets.report.sections.returns import all_days, holdout_days
from ml4t_assets.report.wording import cut, percent

_LARGEST = 10
# Together about 3 MB of the page.
_MOST_POSITIONS, _MOST_TRADES = 600_000, 100_000


def blocks(records: Sequence[Record]) -> Iterator[Block]:
    positions = pl.concat(record.positions for record in records)
    trades = pl.concat(record.trades for record in records)
    if trades.is_empty():
        return
    shown = (
        "book at the close of any date, and its last trades up to then. A short position or a sale"
        if len(positions)
        else "last trades up to any date. A sale"
    )
    yield Text(
        f"The backtest's {shown} is negative, and money is in the prices' currency. These are not today's orders."
        + " The holdout starts again from cash." * (len(records) > 1)
    )
    dated = pl.concat([positions["timestamp"], trades["timestamp"]]).unique().to_numpy()
    days = np.union1d(all_days(records), dated)
    held = DatedTable("Holdings", positions, {"weight": Column("Share of NAV", 2, True)}, _MOST_POSITIONS)
    fills = {"value": Column("Value", 0), "price": Column("Price", 4), "cost": Column("Cost", 2)}
    traded = DatedTable("Trades", trades, fills, _MOST_TRADES, latest=True)
    yield ByDate(days.astype(str).tolist(), [table for table in (held, traded) if len(table.rows)])
    if len(positions):
        yield Columns([_exposure(records, positions), _largest(positions, len(days))])
    for record in records:
        yield Notes(f"{record.name}: what got in the way of trading", record.obstacles)


def _exposure(records: Sequence[Record], positions: pl.DataFrame) -> Chart:
    days, weight = all_days(records), pl.col("weight")
    sides = positions.group_by("timestamp").agg(
        long=weight.clip(0).sum(), short=weight.clip(None, 0).sum(), names=pl.len()
    )
    daily = pl.DataFrame({"timestamp": days}).join(sides, on="timestamp", how="left", maintain_order="left")
    long, short = (daily[name].fill_null(0).to_numpy().round(6) for name in ("long", "short"))
    if np.allclose(long, 1, atol=0.02) and not short.any():
        names = line("Names", days, daily["names"].to_numpy(), {"color": BLUE, "width": 1.3})
        note = "It is fully invested at every close, and never short."
        return time_chart("Names held", [names], axis(rangemode="tozero"), note, holdout_days(records), 300)
    lines = [line("Long", days, long, {"color": BLUE, "width": 1.3})]
    if short.any():
        lines.append(line("Short", days, short, {"color": RED, "width": 1.3}))
        lines.append(line("Net", days, long + short, {"color": GREY, "width": 1.3}))
    y_axis = percent_axis("Share of NAV", rangemode="tozero")
    return time_chart("Exposure", lines, y_axis, "At each close.", holdout_days(records), 300)


def _largest(positions: pl.DataFrame, days: int) -> Table:
    weight = pl.col("weight")
    by_name = positions.group_by("symbol").agg(
        held=pl.len() / days, size=weight.abs().sum() / days, net=weight.sum() / days, peak=weight.abs().max()
    )
    largest = by_name.sort(-pl.col("size").round(10), "symbol").head(_LARGEST)
    rows = [
        [symbol, percent(held, ".0%"), *map(percent, weights)] for symbol, held, *weights in largest.rows()
    ]
    header = ["Name", "Time held", "Mean size", "Mean net weight", "Largest size"]
    note = "Over all dates. Size is the weight, long or short." + cut(len(rows), len(by_name), "largest")
    return Table("Largest holdings", header, rows, note)
