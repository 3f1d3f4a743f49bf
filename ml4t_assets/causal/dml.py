"""Double machine learning for a partially linear model (Chernozhukov and others 2018), walk-forward."""

import math
from collections.abc import Callable
from itertools import pairwise

import numpy as np

from ml4t_assets.arrays import Bools, Floats, Ints
from ml4t_assets.causal.boosting import MIN_LEAF, Booster
from ml4t_assets.causal.effect import CausalEffect
from ml4t_assets.causal.placebo import BlockShuffle
from ml4t_assets.causal.score_test import ScoreTest, freedom_for
from ml4t_assets.causal.slope import panel_lags, panel_slope
from ml4t_assets.errors import InputError
from ml4t_assets.evaluation.hac import varies
from ml4t_assets.parallel import cores, map_threads

DATE_BLOCKS = 6
_MIN_BLOCK_DATES = 10
_MIN_TRAINING_ROWS = 2 * MIN_LEAF  # with fewer, no tree can split


def estimate_effect(
    step: Ints,
    symbol: Ints,
    clear_step: Ints,
    outcome: Floats,
    treatment: Floats,
    confounders: Floats,
    *,
    horizon: int,
    block: int,
    placebos: int = 100,
    seed: int = 42,
    progress: Callable[[float, str], None] = lambda share, text: None,
) -> CausalEffect:
    """Regress what the confounders leave of the outcome on what they leave of the treatment.

    Rows are sorted by step. One that lacks the outcome, the treatment or a confounder is left out.

    Args:
        step: (rows,) positions on the full decision calendar.
        clear_step: (rows,) the first step whose fit may learn from the row.
        confounders: (rows, columns).
        horizon: the outcome's length in steps.
        block: the steps in a placebo's block: the longer of the buffer and the treatment's window.
        progress: called with the share of the placebos done and a short text such as "placebo 10/100".

    Raises:
        InputError: there is too little data, or the treatment or the outcome is constant.
    """
    fit = DoubleFit(step, symbol, clear_step, outcome, treatment, confounders, horizon=horizon, block=block)
    draws = placebos if fit.shuffle.unmoved_share < 1 else 0
    placebo_t = _run_placebos(lambda draw: fit.placebo_t(seed, draw), draws, progress)
    n_days = len(np.unique(fit.step))
    lags = panel_lags(n_days, horizon)
    slope = panel_slope(fit.outcome_residuals, fit.treatment_residuals, fit.step, lags)
    low, high = fit.test.interval()
    return CausalEffect(
        n_obs=len(fit.step),
        n_days=n_days,
        effect=slope.estimate,
        se_hac=slope.se,
        t=fit.test.t,
        p_hac=fit.test.p,
        low=low,
        high=high,
        lags=lags,
        freedom=fit.test.freedom,
        naive_slope=panel_slope(fit.outcome, fit.treatment, fit.step, lags).estimate,
        p_placebo=_placebo_p(fit.test.t, placebo_t),
        placebo_t=tuple(placebo_t),
        unmoved_share=fit.shuffle.unmoved_share,
    )


class DoubleFit:
    """The outcome and the treatment, each fitted on the confounders. Arguments are as for `estimate_effect`.

    Attributes:
        step, outcome, treatment, outcome_residuals, treatment_residuals: on the rows that are forecast.
        test: of the slope between the residuals.
    """

    def __init__(
        self,
        step: Ints,
        symbol: Ints,
        clear_step: Ints,
        outcome: Floats,
        treatment: Floats,
        confounders: Floats,
        *,
        horizon: int,
        block: int,
    ) -> None:
        if (step[1:] < step[:-1]).any():
            raise ValueError("rows must be sorted by step")
        complete = _complete_rows(outcome, treatment, confounders)
        step, symbol = step[complete], symbol[complete]
        outcome, treatment, confounders = outcome[complete], treatment[complete], confounders[complete]
        splits = walk_forward_splits(step, clear_step[complete], horizon)
        scored = slice(splits[0][1][0], None)
        self.step, self.outcome, self.treatment = step[scored], outcome[scored], treatment[scored]
        _require_variation(self.outcome, self.treatment)

        self._boosters = map_threads(lambda split: Booster(confounders, *split), splits)
        self._whole_treatment = treatment
        self.shuffle = BlockShuffle(step, symbol, block)
        self.outcome_residuals, self.treatment_residuals = map_threads(self._residuals, [outcome, treatment])
        fit_of_row = np.repeat(np.arange(len(splits)), [len(test) for _, test in splits])
        freedom = freedom_for(self.treatment_residuals, self.step, symbol[scored], fit_of_row, horizon)
        self.test = ScoreTest(self.outcome_residuals, self.treatment_residuals, self.step, freedom)

    def placebo_t(self, seed: int, draw: int) -> float:
        """The test's statistic on one shuffle of the treatment."""
        shuffled = self.shuffle.shuffled(self._whole_treatment, np.random.default_rng([seed, draw]))
        return ScoreTest(self.outcome_residuals, self._residuals(shuffled), self.step, self.test.freedom).t

    def _residuals(self, target: Floats) -> Floats:
        return np.concatenate([booster.residuals(target) for booster in self._boosters])


def walk_forward_splits(step: Ints, clear_step: Ints, horizon: int) -> list[tuple[Ints, Ints]]:
    """Training and test rows for each block of dates but the first. Training rows are earlier, and clear."""
    dates = np.unique(step)
    needed = DATE_BLOCKS * max(_MIN_BLOCK_DATES, 2 * horizon)
    if len(dates) < needed:
        raise InputError(
            f"causal: {len(dates)} dates have the label, the treatment and every confounder, and this label "
            f"needs {needed}. Give more history, choose features with shorter windows, or remove `causal:`."
        )
    firsts = [block[0] for block in np.array_split(dates, DATE_BLOCKS)[1:]]
    edges = [*step.searchsorted(firsts), len(step)]
    splits: list[tuple[Ints, Ints]] = [
        (np.flatnonzero(clear_step[:start] <= step[start]), np.arange(start, stop))
        for start, stop in pairwise(edges)
    ]
    if (rows := len(splits[0][0])) < _MIN_TRAINING_ROWS:
        raise InputError(
            f"causal: the first sixth of the dates leaves {rows} rows to learn from, and "
            f"{_MIN_TRAINING_ROWS} are needed. Give more history or more symbols, or remove `causal:`."
        )
    return splits


def _complete_rows(outcome: Floats, treatment: Floats, confounders: Floats) -> Bools:
    columns = {"the label": outcome, "the treatment": treatment}
    columns |= {f"confounder {number}": column for number, column in enumerate(confounders.T, start=1)}
    complete = np.ones(len(outcome), np.bool_)
    for name, column in columns.items():
        present = np.isfinite(column)
        if not present.any():
            raise InputError(f"causal: {name} is missing on every row. Choose another, or give more history.")
        complete &= present
    return complete


def _require_variation(outcome: Floats, treatment: Floats) -> None:
    for name, values in (("label", outcome), ("treatment", treatment)):
        if not varies(values):
            raise InputError(f"causal: the {name} is constant, so there is no slope. Choose one that varies.")


def _run_placebos(
    placebo: Callable[[int], float], count: int, progress: Callable[[float, str], None]
) -> list[float]:
    # In rounds, so that progress is reported from the caller's thread.
    done: list[float] = []
    while len(done) < count:
        done += map_threads(placebo, range(len(done), min(len(done) + 5 * cores(), count)))
        progress(len(done) / count, f"placebo {len(done)}/{count}")
    return done


def _placebo_p(observed: float, placebo_t: list[float]) -> float:
    defined = [t for t in placebo_t if not math.isnan(t)]
    if not defined or math.isnan(observed):
        return math.nan
    return (1 + sum(abs(t) >= abs(observed) for t in defined)) / (1 + len(defined))
