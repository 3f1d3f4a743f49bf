"""What a reader should know of any strategy's record before relying on it."""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from ml4t_assets.market.wording import counted
from ml4t_assets.report.data import Record
from ml4t_assets.report.wording import listed, percent

# Under this beta, most of a long-only book's return may be interest that the hedge does not remove.
_LOW_BETA = 0.5
_CROWDED = 0.5
_MOST_NAMED = 5
_IMPLAUSIBLE_SHARPE = 4
_SHORT_YEARS = 3


def caveats(records: Sequence[Record], *, constructed: bool = False) -> Iterator[str]:
    """The first record is the one that was selected on."""
    figures = records[0].figures
    if (years := sum(record.figures.bars for record in records) / figures.bars_per_year) < _SHORT_YEARS:
        yield (
            f"The sample is short: over {years:.1f} years, luck alone moves a Sharpe ratio by as much as "
            f"{1.96 / years**0.5:.1f} either way."
        )
    if len(costs := records[0].trades["cost"]) and not costs.sum():
        yield "Nothing is charged for trading."
    if figures.long_only and not figures.net_of_interest and figures.beta < _LOW_BETA:
        yield (
            "Cash is taken to earn nothing, so a book of low-risk assets is credited with their interest. "
            "A study's factor file with an rf column takes it out of the verdict."
        )
    if max(figures.sharpe.estimate, figures.edge_sharpe.estimate) > _IMPLAUSIBLE_SHARPE and not constructed:
        yield "A Sharpe ratio this high is more often a leak or a stale price than a find. Run ml4t audit."
    yield from _crowding(pl.concat(record.positions for record in records))
    for record in records:
        yield from (f"{record.name}: " * (len(records) > 1) + words for words in _of_record(record))


def _crowding(positions: pl.DataFrame) -> Iterator[str]:
    peaks = positions.group_by("symbol").agg(peak=pl.col("weight").abs().max())
    crowded = peaks.filter(pl.col("peak") > _CROWDED).sort(-pl.col("peak"), "symbol").rows()
    if names := [f"{symbol} ({percent(peak, '.0%')})" for symbol, peak in crowded[:_MOST_NAMED]]:
        others = [counted(len(crowded) - _MOST_NAMED, "other")] * (len(crowded) > _MOST_NAMED)
        yield f"At times one name is over half of NAV: {listed([*names, *others])}."


def _of_record(record: Record) -> Iterator[str]:
    yield from record.warnings
    if unknown := int(np.isnan(record.benchmark).sum()):
        bars = counted(len(record.days), "bar")
        yield f"The benchmark has no return on {unknown:,} of {bars}. Figures against it leave those out."
