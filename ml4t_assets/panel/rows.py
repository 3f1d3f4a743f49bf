"""Which of a panel's rows a fold trains on, and which it owes a forecast for."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date

import numpy as np
import polars as pl

from ml4t_assets.arrays import Floats, Ints
from ml4t_assets.folds import Fold
from ml4t_assets.labels.label import Label
from ml4t_assets.market.cleaning import ticker_of
from ml4t_assets.market.scores import on_bars
from ml4t_assets.market.symbols import symbol_positions
from ml4t_assets.panel.grid import Grid


@dataclass(frozen=True)
class Span:
    """A fold's dates and sizes. `train_end` is the last date trained on, after purging."""

    fold: int
    train_start: date | None
    train_end: date | None
    val_start: date | None
    val_end: date | None
    train_rows: int
    purged_rows: int
    val_rows: int
    scored_rows: int


@dataclass(frozen=True)
class Eligibility:
    """The keys that a prediction set owes. Equal digests mean equal folds, dates and symbols."""

    digest: str
    rows: int
    entities: int
    most_names: int
    start: date
    end: date


def training_rows(grid: Grid, label: Label, fold: Fold, window: int = 1) -> Ints:
    """The rows of the training window whose own label has settled in time."""
    rows = grid.windowed(fold.train_from, fold.train_to, window)
    return rows[(label.end[rows] <= fold.settled_by) & np.isfinite(label.value[rows])]


def owed_rows(
    grid: Grid,
    folds: Sequence[Fold],
    window: int,
    scores: Sequence[pl.DataFrame] = (),
    signals: Iterable[Floats] = (),
) -> list[Ints]:
    """For each fold, every row with a full window and a value in each table of scores and each signal."""
    rows = [grid.windowed(fold.first, fold.last, window) for fold in folds]
    for values in (*(scores_on(grid, table) for table in scores), *signals):
        scored = np.isfinite(values)
        rows = [part[scored[part]] for part in rows]
    return rows


def scores_on(grid: Grid, table: pl.DataFrame) -> Floats:
    """Each row's value in a `timestamp, symbol, score` table, or NaN. A score serves one bar only."""
    placed = on_bars(table, grid.dates)
    symbol = symbol_positions(placed["symbol"], grid.symbols)
    known = symbol >= 0
    matrix = np.full((len(grid.dates), len(grid.symbols)), np.nan)
    matrix[placed["bar"].to_numpy()[known], symbol[known]] = placed["score"].to_numpy()[known]
    # Of the securities that have borne a ticker, only the one of the day has a row.
    bearers = symbol_positions(pl.Series([*map(ticker_of, grid.symbols)]), grid.symbols)
    for column in np.setdiff1d(np.flatnonzero(bearers >= 0), np.union1d(symbol, bearers)):
        matrix[:, column] = matrix[:, bearers[column]]
    return matrix.ravel()[grid.cells()]


def span_of(grid: Grid, label: Label, fold: Fold) -> Span:
    """Describe a fold on one label."""
    trained, forecast = training_rows(grid, label, fold), grid.windowed(fold.first, fold.last)
    purged = label.end[grid.span(fold.train_from, fold.train_to)] > fold.settled_by
    scored = np.isfinite(label.value[forecast])
    dates = (*_first_and_last(grid, trained), *_first_and_last(grid, forecast))
    return Span(fold.number, *dates, len(trained), int(purged.sum()), len(forecast), int(scored.sum()))


def eligibility_of(grid: Grid, folds: Sequence[Fold], rows: Sequence[Ints]) -> Eligibility:
    """Describe the rows owed on each fold, of which there must be some."""
    every = np.concatenate(rows)
    used, symbol = np.unique(grid.symbol[every], return_inverse=True)
    sizes = [(fold.number, len(part)) for fold, part in zip(folds, rows, strict=True)]
    digest = hashlib.sha256(repr([sizes, [grid.symbols[position] for position in used]]).encode())
    days = grid.dates[grid.bars(every)]
    digest.update(np.stack([days.astype(np.int64), symbol]).astype("<i4").data)
    names = np.unique(days, return_counts=True)[1]
    return Eligibility(
        digest.hexdigest()[:16],
        len(every),
        len(used),
        int(names.max()),
        days[0].item(),
        days[-1].item(),
    )


def _first_and_last(grid: Grid, rows: Ints) -> tuple[date | None, date | None]:
    first, last = grid.dates[grid.bars(rows[[0, -1]])].tolist() if len(rows) else (None, None)
    return first, last
