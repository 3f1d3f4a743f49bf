"""Linear models that choose their penalty by walking forward inside the training window."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Self

import numpy as np

from ml4t_assets.arrays import Floats, Ints
from ml4t_assets.models.contract import Labels, Model, Rows, Runtime
from ml4t_assets.models.divergence import require_finite
from ml4t_assets.models.inner_blocks import inner_splits, subset
from ml4t_assets.models.linear.gram import Gram, linear_scores, shared_by_label
from ml4t_assets.models.linear.least_squares import ElasticNet, Pcr, Ridge

Candidate = Ridge | ElasticNet | Pcr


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
        return [(Gram(*subset(rows, labels, train)), test) for train, test in splits]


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
