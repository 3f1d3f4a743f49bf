"""Linear models that choose their penalty by walking forward inside the training window."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Self

import numpy as np

from ml4t_assets.arrays import Floats, Ints
from ml4t_assets.errors import FitError
from ml4t_assets.models.contract import Labels, Model, Rows, Runtime
from ml4t_assets.models.divergence import require_finite
from ml4t_assets.models.linear.gram import Gram, linear_scores, shared_by_label
from ml4t_assets.models.linear.least_squares import ElasticNet, Pcr, Ridge

Candidate = Ridge | ElasticNet | Pcr


def inner_splits(step: Ints, clear_step: Ints, blocks: int, block_dates: int) -> list[tuple[Ints, Ints]]:
    """Positions (to train on, to test on) for each of the last blocks of dates, earliest first.

    A block trains on the rows whose labels are clear when it starts. In a short window the blocks shrink,
    so that together they take at most a third of the dates.
    """
    dates = np.unique(step)
    length = max(1, min(block_dates, len(dates) // (3 * blocks)))
    splits: list[tuple[Ints, Ints]] = []
    for first in range(len(dates) - blocks * length, len(dates), length):
        if first < 1 or not (clear := clear_step <= dates[first]).any():
            raise FitError(
                f"{len(dates)} training dates are too few to choose a penalty on {blocks} purged blocks. "
                "Lengthen the training window, lower inner_blocks or use a preset with a fixed penalty."
            )
        tested = (step >= dates[first]) & (step <= dates[first + length - 1])
        splits.append((np.flatnonzero(clear), np.flatnonzero(tested)))
    return splits


@dataclass
class Tuned(Model):
    """Refits, on the whole window, the candidate with the lowest mean of the inner blocks' squared errors.

    Each inner fit imputes and standardises on its own rows. `notes_["chosen"]` holds the winner's settings
    and `notes_["candidates"]` every candidate's, with its `mse`.
    """

    inner_blocks: int
    block_dates: int

    @abstractmethod
    def candidates(self) -> Sequence[Candidate]:
        """The models to choose from, simplest first, since the first wins a tie."""

    def fit(self, rows: Rows, labels: Labels, runtime: Runtime) -> Self:
        require_finite(self, labels.value)
        candidates = self.candidates()
        key = ("inner fits", self.inner_blocks, self.block_dates)
        inner = shared_by_label(rows, labels, key, lambda: self._inner_grams(rows, labels))
        errors = np.mean([_errors(candidates, gram, rows, labels, test) for gram, test in inner], axis=0)
        winner = candidates[errors.argmin()].fit(rows, labels, runtime)
        self.state_ = winner.state_
        self.notes_ = {
            **winner.notes_,
            "chosen": asdict(winner),
            "candidates": [
                {**asdict(candidate), "mse": float(error)}
                for candidate, error in zip(candidates, errors, strict=True)
            ],
        }
        return self

    def predict(self, rows: Rows, runtime: Runtime) -> Floats:
        return linear_scores(rows, self.state_)

    def _inner_grams(self, rows: Rows, labels: Labels) -> list[tuple[Gram, Ints]]:
        splits = inner_splits(rows.step[rows.at], labels.clear_step, self.inner_blocks, self.block_dates)
        return [
            (Gram(replace(rows, at=rows.at[at]), Labels(labels.value[at], labels.clear_step[at])), test)
            for at, test in splits
        ]


def _errors(candidates: Sequence[Candidate], gram: Gram, rows: Rows, labels: Labels, test: Ints) -> Floats:
    """Each candidate's mean squared error on the positions `test` of the training rows."""
    coefficients = np.array([candidate.solve(gram) for candidate in candidates])
    target = labels.value[test] - gram.label_mean
    squares = np.zeros(len(candidates))
    for span, block in gram.standardiser.blocks(rows.features, rows.at[test]):
        squares += np.square(coefficients @ block.T - target[span]).sum(axis=1)
    return squares / len(test)


@dataclass
class TunedRidge(Tuned):
    alphas: tuple[float, ...]

    def candidates(self) -> Sequence[Candidate]:
        return [Ridge(alpha) for alpha in sorted(self.alphas, reverse=True)]


@dataclass
class TunedElasticNet(Tuned):
    alpha_fractions: tuple[float, ...]
    l1_ratios: tuple[float, ...]

    def candidates(self) -> Sequence[Candidate]:
        fractions = sorted(self.alpha_fractions, reverse=True)
        return [ElasticNet(fraction, ratio) for fraction in fractions for ratio in self.l1_ratios]


@dataclass
class TunedPcr(Tuned):
    components: tuple[int, ...]

    def candidates(self) -> Sequence[Candidate]:
        return [Pcr(components) for components in sorted(self.components)]
