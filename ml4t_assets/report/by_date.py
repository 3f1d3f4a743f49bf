"""Rows for every date of a history, packed small enough to mail."""

import base64
import zlib
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
import polars as pl

from ml4t_assets.market.wording import counted
from ml4t_assets.report.blocks import Column, DatedTable, Table
from ml4t_assets.report.wording import Figure, number

_FEWEST_A_DATE = 20


def last_table(table: DatedTable, days: Sequence[str]) -> Table:
    """What the page shows before a date is picked, and where scripts do not run."""
    last = str(table.rows["timestamp"].max()) if table.latest and len(table.rows) else days[-1]
    rows = _ranked(table).filter(pl.col("timestamp").cast(pl.String) == last)
    cells = [
        [symbol, *map(_cell, values, table.columns.values())]
        for symbol, *values in rows.select("symbol", *table.columns).iter_rows()
    ]
    header = ["Name", *(column.heading for column in table.columns.values())]
    return Table(table.title, header, cells, f"{counted(len(cells), 'row')} on {last}.")


def packed(table: DatedTable, days: Sequence[str]) -> dict[str, Any]:
    """What page.js reads. `rows` is deflated float64 columns: each row's step in `days`, name and figures."""
    calendar = np.array(days, "datetime64[D]")
    rows = _ranked(table).filter(pl.col("timestamp").is_in(calendar.tolist()))
    totals = np.bincount(calendar.searchsorted(rows["timestamp"].to_numpy()), minlength=len(days))
    if len(rows) > table.most_rows:
        each = max(table.most_rows // int(np.count_nonzero(totals)), _FEWEST_A_DATE)
        is_last = pl.col("timestamp") == pl.col("timestamp").max()
        rows = rows.filter((pl.int_range(pl.len()).over("timestamp") < each) | is_last)
    # A name's rows side by side are alike, and so deflate well.
    rows = rows.sort("symbol", "timestamp")
    day = calendar.searchsorted(rows["timestamp"].to_numpy())
    figures = [
        np.round(rows[name].to_numpy() * 10 ** (column.decimals + 2 * column.percent))
        for name, column in table.columns.items()
    ]
    matrix = np.array([np.diff(day, prepend=0), rows["symbol"].rle_id(), *figures], "<f8")
    return {
        "names": rows["symbol"].unique(maintain_order=True).to_list(),
        "columns": [asdict(column) for column in table.columns.values()],
        "latest": table.latest,
        "totals": totals.tolist(),
        "rows": base64.b64encode(zlib.compress(matrix.tobytes(), 3)).decode(),
    }


def _ranked(table: DatedTable) -> pl.DataFrame:
    return table.rows.sort(-pl.col(next(iter(table.columns))).abs(), "symbol")


def _cell(value: float, column: Column) -> Figure:
    return number(value, f",.{column.decimals}{'%' if column.percent else 'f'}")
