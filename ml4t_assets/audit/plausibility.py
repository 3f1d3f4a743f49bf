"""Columns that arrive computed cannot be computed again. One that knows the future gives itself away."""

from collections.abc import Iterator, Sequence

import numpy as np

from ml4t_assets.arrays import Floats
from ml4t_assets.audit.result import Fault
from ml4t_assets.evaluation.hac import hac_mean
from ml4t_assets.evaluation.ic import RankedLabel
from ml4t_assets.labels.forward_return import forward_return
from ml4t_assets.panel.dataset import Dataset
from ml4t_assets.panel.grid import Grid
from ml4t_assets.panel.rows import scores_on
from ml4t_assets.stages.data.snapshot import Snapshot
from ml4t_assets.study.configs import Scores

IMPLAUSIBLE_IC = 0.3
# With few names or dates, chance alone reaches that level. It does not reach this many standard errors.
_BEYOND_CHANCE = 4
_FEWEST_DATES = 5
_ROWS, _DATES = 300_000, 500  # the sample has about this many of one, and at least this many of the other
# A column that holds the return over one of these spans, (lag, bars), may correlate little with a longer label.
_SPANS = {
    "the next bar's return": (0, 1),
    "the return of the bar after next": (1, 1),
    "the next 21 bars' return": (0, 21),
}


def implausible(snapshot: Snapshot) -> tuple[list[str], list[Fault]]:
    """The names of the user's own features and scores, and a fault for each that forecasts too well."""
    study = snapshot.study
    outside = [config.name for config in study.configs if isinstance(config, Scores)]
    if not (outside or study.feature_files or study.expressions):
        return [], []
    dataset = snapshot.dataset
    supplied = [
        *(name for file in dataset.files for name in file.names),
        *(e.name for e in dataset.expressions),
    ]
    own, scores = (
        [name for name in names if name not in study.spec.trusted] for names in (supplied, outside)
    )
    grid = _sampled_grid(dataset)
    futures, cells = list(_futures(dataset, grid, study.spec.labels)), (grid.bars(), grid.symbol)
    faults = [
        Fault(name, "feature", reason)
        for name, matrix in dataset.features(names=own)
        if (reason := _too_good(matrix[cells], futures))
    ]
    for name in scores:
        if reason := _too_good(scores_on(grid, snapshot.table(f"scores:{name}")), futures):
            faults.append(Fault(name, "scores", reason))
    return [*own, *scores], faults


def _sampled_grid(dataset: Dataset) -> Grid:
    """Every date of a small market. In a large one, an IC of this size shows on a random few."""
    eligible, market = dataset.eligible, dataset.market
    share = max(_ROWS / eligible.sum(), _DATES / eligible.any(axis=1).sum())
    kept = np.random.default_rng(0).random(len(eligible)) < share
    return Grid.of(market.dates, market.symbols, eligible & kept[:, None], "daily")


def _futures(dataset: Dataset, grid: Grid, labels: Sequence[str]) -> Iterator[tuple[str, int, RankedLabel]]:
    for name in labels:
        yield name, dataset.horizon(name), RankedLabel(grid.step, dataset.label(name, grid).value)
    for words, (lag, bars) in _SPANS.items():
        label = forward_return(dataset.market, grid.bars(), grid.symbol, bars, lag, "close")
        yield words, bars, RankedLabel(grid.step, label.value)


def _too_good(values: Floats, futures: Sequence[tuple[str, int, RankedLabel]]) -> str | None:
    found = []
    for words, horizon, ranked in futures:
        daily = ranked.daily_ic(values[None])[0]
        estimate = hac_mean(daily, ranked.steps, horizon)
        # An IC that is the same every day has no error, and is no accident unless its dates all overlap.
        sure = abs(estimate.t) > _BEYOND_CHANCE or (np.isnan(estimate.t) and estimate.n > 2 * horizon)
        if estimate.n >= _FEWEST_DATES and abs(estimate.mean) > IMPLAUSIBLE_IC and sure:
            found.append((abs(estimate.mean), estimate.mean, estimate.n, words))
    if not found:
        return None
    _, mean, dates, words = max(found)
    return (
        f"Its mean daily IC with {words} is {mean:+.2f} over {dates:,} dates, too good for a forecast. "
        "Check that each row is dated when it was known."
    )
