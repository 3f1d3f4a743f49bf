"""The probabilistic and deflated Sharpe ratios (Bailey and López de Prado 2012, 2014).

Every Sharpe ratio here is per bar: divide an annual one by √(bars a year).
"""

import math
from statistics import NormalDist

import numpy as np

from ml4t_assets.arrays import Floats
from ml4t_assets.backtest.performance import sharpe

_NORMAL = NormalDist()


def probabilistic_sharpe(returns: Floats, benchmark: float = 0.0) -> float:
    """Φ((SR − SR*)·√(n − 1)/√(1 − skew·SR + (kurtosis − 1)·SR²/4)): confidence that SR exceeds SR*."""
    ratio = sharpe(returns, 1)
    if math.isnan(ratio):
        return math.nan
    standard = (returns - returns.mean()) / returns.std()
    variance = float(1 - (standard**3).mean() * ratio + ((standard**4).mean() - 1) * ratio**2 / 4)
    return _NORMAL.cdf((ratio - benchmark) * math.sqrt((len(returns) - 1) / variance))


def expected_max(n_trials: float) -> float:
    """The expected largest of K standard normal draws, at least 0.

    (1 − γ)·Φ⁻¹(1 − 1/K) + γ·Φ⁻¹(1 − 1/(K·e)), where γ is Euler's constant.
    """
    if n_trials <= 1:
        return 0.0
    near, far = _NORMAL.inv_cdf(1 - 1 / n_trials), _NORMAL.inv_cdf(1 - 1 / (n_trials * math.e))
    return max((1 - np.euler_gamma) * near + np.euler_gamma * far, 0.0)


def spread(sharpes: Floats) -> float:
    """The sd of those that are defined. Without two, there was nothing to choose between."""
    defined = np.asarray(sharpes, dtype=np.float64)[np.isfinite(sharpes)]
    return float(defined.std(ddof=1)) if len(defined) > 1 else 0.0


def expected_max_sharpe(trial_sharpes: Floats, n_trials: float) -> float:
    """The best Sharpe ratio that K trials without skill should give. A NaN counts in K only."""
    return spread(trial_sharpes) * expected_max(n_trials)


def deflated_sharpe(returns: Floats, trial_sharpes: Floats, n_trials: float) -> float:
    """Confidence that the chosen strategy's Sharpe ratio exceeds the best that luck gives the trials."""
    return probabilistic_sharpe(returns, expected_max_sharpe(trial_sharpes, n_trials))


def effective_trials(returns_matrix: Floats) -> float:
    """How many independent trials the (trials, bars) returns amount to (Roy and Vetterli 2007).

    This is exp(entropy of the normalised eigenvalues of their correlations). A trial whose returns are
    constant or incomplete has no correlation and is left out; NaN if none is left.
    """
    defined = [not math.isnan(sharpe(returns, 1)) for returns in returns_matrix]
    if not any(defined):
        return math.nan
    standard = returns_matrix[defined].astype(np.float64, copy=False)
    standard -= standard.mean(axis=1, keepdims=True)
    standard /= np.linalg.norm(standard, axis=1, keepdims=True)
    # XX' and X'X have the same nonzero eigenvalues, so take the smaller.
    gram = standard @ standard.T if len(standard) <= standard.shape[1] else standard.T @ standard
    shares = np.linalg.eigvalsh(gram) / len(standard)
    shares = shares[shares > 1e-12]
    return max(math.exp(-(shares * np.log(shares)).sum()), 1.0)
