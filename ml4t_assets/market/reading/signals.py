"""Scores that users bring."""

from ml4t_assets.errors import InputError
from ml4t_assets.market.reading.formats import Source, source_name
from ml4t_assets.market.reading.result import Reading
from ml4t_assets.market.reading.schema import SYMBOL, TIMESTAMP, Column, Schema
from ml4t_assets.market.reading.settings import Layout
from ml4t_assets.market.reading.table import load_table

SCORES = Schema(
    "scores",
    (
        TIMESTAMP,
        SYMBOL,
        Column("score", aliases="scores prediction pred ypred yhat signal alpha forecast factor value"),
    ),
    keys=("symbol", "timestamp"),
    required=(("timestamp",), ("symbol",), ("score",)),
    symbol_from_name=True,
    wide="score",
)


def load_scores(source: Source, layout: Layout = Layout()) -> Reading:  # noqa: B008
    """`timestamp, symbol, score`, sorted by symbol and date. A score that is NaN or infinite is null."""
    read = load_table(source, SCORES, layout)
    if not read.table["score"].count():
        raise InputError(
            f"{source_name(source)} has no score that is a finite number. Check the score column."
        )
    # An empty cell of a wide file is a row that a long file would not have.
    return Reading(read.table.drop_nulls("score") if read.wide else read.table, read.findings)
