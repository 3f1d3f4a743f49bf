"""The exact minimum of a quadratic plus an L1 penalty."""

import numpy as np

from ml4t_assets.arrays import Floats
from ml4t_assets.errors import FitError

# Makes the minimum unique where columns are dependent, so that copies of a column share its weight.
TIE_BREAK = 1e-9
TOLERANCE = 1e-12


def minimise_l1(curvature: Floats, slope: Floats, penalty: Floats | float) -> Floats:
    """The w that minimises ½w'·curvature·w − slope'w + Σ penalty·|w|, for a curvature of order 1.

    An active-set method: admit the coordinate that most violates optimality, then solve the linear system
    of the admitted ones with their signs fixed. Unlike coordinate descent it ends after finitely many
    steps however collinear the columns are, and a coordinate left out is exactly 0.
    """
    size = len(slope)
    curvature = curvature + TIE_BREAK * np.eye(size)
    weights, signs = np.zeros(size), np.zeros(size)
    rounding = TOLERANCE * np.abs(slope).max()
    for _ in range(100 * size):
        pull = slope - curvature @ weights
        violation = np.where(signs == 0, np.abs(pull) - penalty, 0.0)
        entering = violation.argmax()
        if violation[entering] <= rounding:
            return weights
        signs[entering] = np.sign(pull[entering])
        if not _descend(curvature, slope - penalty * signs, weights, signs):
            return weights
    raise FitError("the L1 fit did not converge. Raise the penalty or remove duplicated features.")


def _descend(curvature: Floats, slope: Floats, weights: Floats, signs: Floats) -> bool:
    """Move `weights` to the minimum over the signed coordinates, dropping each that reaches 0 on the way.

    Returns False if the entering coordinate cannot move, which means that its violation was rounding.
    """
    while True:
        active = np.flatnonzero(signs)
        start = weights[active]
        goal = np.linalg.solve(curvature[active][:, active], slope[active])
        crossing = np.flatnonzero(goal * signs[active] <= 0)
        if not len(crossing):
            weights[active] = goal
            return True
        if not start[crossing].all():
            return False
        reach = start[crossing] / (start[crossing] - goal[crossing])
        weights[active] = start + reach.min() * (goal - start)
        weights[active[crossing[reach.argmin()]]] = 0
        spent = weights * signs <= 0
        weights[spent] = signs[spent] = 0
