"""Instrumented principal components (Kelly, Pruitt and Su 2019)."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np

from ml4t_assets.arrays import Floats, Ints
from ml4t_assets.errors import FitError
from ml4t_assets.models.contract import Labels, Model, Rows, Runtime
from ml4t_assets.models.divergence import require_finite
from ml4t_assets.models.preprocessing.preparation import centred_ranks, date_edges


@dataclass
class Ipca(Model):
    """r_it = z_it'Γf_t with Γ'Γ = I, where z is a constant and the features ranked within the date.

    Alternating least squares, with `ridge` added to both normal equations, runs until no entry of ΓΓ'
    moves by more than `tolerance`. The forecast is z'Γλ, with λ the mean training factor. A date needs more
    names than factors to identify them, and is otherwise left out.
    """

    factors: int
    max_rounds: int
    tolerance: float
    ridge: float

    def fit(self, rows: Rows, labels: Labels, runtime: Runtime) -> Self:
        require_finite(self, labels.value)
        moments = DateMoments(rows, labels, self.factors)
        for rounds, (gamma, change) in enumerate(_rounds(moments, self.factors, self.ridge), start=1):  # noqa: B007
            if rounds % 100 == 0:
                runtime.progress(rounds / self.max_rounds, f"round {rounds}")
            if rounds == self.max_rounds or not change > self.tolerance:
                break
        premium = moments.factors(gamma, self.ridge).mean(axis=0)
        require_finite(self, premium)
        self.state_ = {"gamma": np.ascontiguousarray(gamma), "premium": premium}
        self.notes_ = {"factors": len(premium), "rounds": rounds, "converged": bool(change <= self.tolerance)}
        return self

    def predict(self, rows: Rows, runtime: Runtime) -> Floats:
        weights = self.state_["gamma"] @ self.state_["premium"]
        forecasts = np.empty((1, len(rows.at)), np.float32)
        for span, instruments in _instruments_by_date(rows):
            forecasts[0, span] = weights @ instruments
        return forecasts


def _rounds(moments: "DateMoments", count: int, ridge: float) -> Iterator[tuple[Floats, float]]:
    """Γ after each round, and how far that round moved ΓΓ', which ignores the factors' arbitrary rotation.

    Weak factors make the rounds creep. So after every two, Γ leaps along their path (SQUAREM: Varadhan and
    Roland 2008), unless the leap would explain less than the last round began with.
    """
    path, longest = [moments.first_gamma(count)], 1.0
    factors = moments.factors(path[0], ridge)
    while True:
        start, explained = path[-1], moments.explained(path[-1], factors)
        path.append(_basis_near(moments.gamma(factors, ridge), start))
        yield path[-1], float(np.abs(path[-1] @ path[-1].T - start @ start.T).max())
        if len(path) == 3:
            step, bend = path[1] - path[0], path[2] - 2 * path[1] + path[0]
            length = min(float(np.linalg.norm(step) / (np.linalg.norm(bend) + 1e-300)), longest)
            leap = _basis_near(path[0] + 2 * length * step + length**2 * bend, path[2])
            factors = moments.factors(leap, ridge)
            if moments.explained(leap, factors) >= explained:
                path, longest = [leap], longest * (2 if length == longest else 1)
                continue
            path, longest = path[2:], max(length / 4, 1.0)
        factors = moments.factors(path[-1], ridge)


def _basis_near(columns: Floats, target: Floats) -> Floats:
    """The orthonormal basis of these columns' span that is closest to `target`."""
    basis = np.linalg.qr(columns).Q
    left, _, right = np.linalg.svd(basis.T @ target)
    return basis @ left @ right


def _instruments_by_date(rows: Rows) -> Iterator[tuple[slice, Floats]]:
    """Each date's span of `rows.at` and its (1 + features, names) instruments, ranked among all its rows."""
    edges = date_edges(rows.step)
    for (start, stop), (first, last) in zip(
        pairwise(edges), pairwise(rows.at.searchsorted(edges)), strict=True
    ):
        if first < last:
            ranks = centred_ranks(rows.features[start:stop].T)
            yield (
                slice(first, last),
                np.vstack([np.ones(last - first), ranks[:, rows.at[first:last] - start]]),
            )


def _packed_positions(size: int) -> Ints:
    """Where each entry of a symmetric matrix lies in its packed upper triangle."""
    positions = np.zeros((size, size), np.intp)
    upper = np.triu_indices(size)
    positions[upper] = positions.T[upper] = np.arange(len(upper[0]))
    return positions


class DateMoments:
    """Each date's Z'Z and Z'r, which is all that the two regressions need.

    Only the upper triangles of Z'Z are kept, so each regression is one matrix product over half the entries.
    """

    def __init__(self, rows: Rows, labels: Labels, factors: int) -> None:
        width = 1 + rows.features.shape[1]
        factors = min(factors, width)
        names = np.diff(date_edges(rows.step[rows.at]))
        self.names = names[names > factors]
        if not len(self.names):
            raise FitError(
                f"ipca needs dates with more than {factors} symbols. Lower factors or add symbols."
            )
        self.upper, self.positions = np.triu_indices(width), _packed_positions(width)
        self.zz = np.empty((len(self.names), len(self.upper[0])))
        self.zr = np.empty((len(self.names), width))
        usable = ((span, z) for span, z in _instruments_by_date(rows) if z.shape[1] > factors)
        for date, (span, z) in enumerate(usable):
            self.zz[date] = (z @ z.T)[self.upper]
            self.zr[date] = z @ labels.value[span]

    def first_gamma(self, factors: int) -> Floats:
        """The leading singular vectors of the managed portfolios Z'r/names, as many as their rank allows."""
        _, sizes, axes = np.linalg.svd(self.zr / self.names[:, None], full_matrices=False)
        rank = max(1, int((sizes > 1e-6 * sizes[0]).sum()))
        return axes[: min(factors, rank)].T

    def factors(self, gamma: Floats, ridge: float) -> Floats:
        """f_t = (Γ'Z'ZΓ + ridge·I)⁻¹Γ'Z'r, of shape (dates, factors)."""
        count = gamma.shape[1]
        one, other = np.triu_indices(count)
        left, right = gamma[self.upper[0]], gamma[self.upper[1]]
        pairs = left[:, one] * right[:, other] + left[:, other] * right[:, one]
        pairs[self.positions.diagonal()] /= 2
        normal = (self.zz @ pairs)[:, _packed_positions(count)] + ridge * np.eye(count)
        return np.linalg.solve(normal, (self.zr @ gamma)[..., None])[..., 0]

    def explained(self, gamma: Floats, factors: Floats) -> float:
        """The sum of squares that Γ explains with its own factors."""
        return float(((self.zr @ gamma) * factors).sum())

    def gamma(self, factors: Floats, ridge: float) -> Floats:
        """vec Γ = (Σ f f' ⊗ Z'Z + ridge·I)⁻¹ Σ f ⊗ Z'r, of shape (1 + features, factors)."""
        count = factors.shape[1]
        one, other = np.triu_indices(count)
        blocks = ((factors[:, one] * factors[:, other]).T @ self.zz).take(self.positions, axis=1)
        size = count * len(self.positions)
        normal = blocks[_packed_positions(count)].swapaxes(1, 2).reshape(size, size)
        normal[np.diag_indices(size)] += ridge
        return np.linalg.solve(normal, (factors.T @ self.zr).ravel()).reshape(count, -1).T
