"""Each name's exposure to the market, its group and the styles, as known at one close."""

from typing import NamedTuple

import numpy as np

from ml4t_assets.arrays import Bools, Floats, Ints
from ml4t_assets.risk.returns import recency, without_outliers

STYLES = ("beta", "momentum", "reversal", "volatility", "liquidity")
# A name with fewer returns is taken to be like the others. Its own estimate has half the weight with so many.
FEWEST_RETURNS = 5
# A factor of very few names would be their own noise.
FEWEST_FOR_STYLES, SMALLEST_GROUP, SMALLEST_GROUP_SHARE = 30, 3, 0.015
STYLE_LIMIT = 2.5


class Exposures(NamedTuple):
    """An array has a value for each of `symbols`, the names with a history.

    Attributes:
        core: the names that the factors are estimated from.
        sd: of the return less the market's part.
        styles: (STYLES, symbols), z-scores among the core names.
        factors: the group and style factors in use, numbered as the groups' codes and then the styles.
        design: (factors, symbols). 1 for a name's group, and its styles.
    """

    symbols: Ints
    core: Bools
    beta: Floats
    sd: Floats
    styles: Floats
    factors: Ints
    design: Floats


def exposures(
    returns: Floats, market: Floats, traded: Floats | None, eligible: Bools, group: Ints, n_groups: int
) -> Exposures | None:
    """From a window of every name's returns and traded values, and the market's returns. None without any."""
    moved = np.count_nonzero(np.abs(returns) > 0, axis=0)
    symbols = np.flatnonzero(moved >= FEWEST_RETURNS)
    if not len(symbols):
        return None
    values, seen = without_outliers(returns[:, symbols])
    core = eligible[symbols] if eligible[symbols].any() else np.ones(len(symbols), bool)
    weights, count = recency(len(values), len(values) / 2), seen.sum(axis=0)
    squares, market_squares = weights @ values**2, (weights * market**2) @ seen
    sd = np.sqrt(shrunk_variance(squares / (weights @ seen), count, core))
    sampled = (weights * market) @ values / np.sqrt(np.maximum(squares * market_squares, 1e-300))
    correlation = _shrunk_correlation(sampled, count, core)
    beta = correlation * sd / np.sqrt(max(float(weights @ market**2), 1e-300))
    sd *= np.sqrt(np.maximum(1 - correlation**2, 0.01))

    month = -(-len(values) // 12)
    relative = (values - np.outer(market, beta) * seen) / sd
    raw = [beta, relative[:-month].sum(axis=0), -relative[-month:].sum(axis=0), np.log(sd), 0 * sd]
    if traded is not None:
        recent = np.nansum(traded[:, symbols], axis=0) / count
        raw[-1] = np.log(recent, out=np.full(len(sd), np.nan), where=recent > 0)
    styles = np.array([_z_scores(style, core) for style in raw])
    # Errors in beta are in units of the market's return, so this factor is not scaled by the name's sd.
    styles[0] = (beta - beta[core].mean()) / max(beta[core].std(), 1e-6) * np.median(sd[core]) / sd
    styles[0] /= max(np.sqrt(np.mean(styles[0, core] ** 2)), 1e-6)

    sizes = np.bincount(group[symbols][core] + 1, minlength=n_groups + 1)[1:]
    groups = np.flatnonzero(sizes >= max(SMALLEST_GROUP, SMALLEST_GROUP_SHARE * core.sum()))
    used = np.flatnonzero(styles.any(axis=1) & (core.sum() >= FEWEST_FOR_STYLES))
    design = np.concatenate((groups[:, None] == group[symbols], styles[used]))
    return Exposures(symbols, core, beta, sd, styles, np.concatenate((groups, n_groups + used)), design)


def usual_variance(variance: Floats) -> float:
    """What to assume of a name without a history. New listings are among the more volatile."""
    return float(np.quantile(variance, 0.75))


def shrunk_variance(variance: Floats, count: Floats, core: Bools) -> Floats:
    """Variances from `count` returns each, drawn towards the usual one. In logs, a calm name stays calm."""
    variance, trust = np.maximum(variance, 1e-14), count / (count + FEWEST_RETURNS)
    return variance**trust * usual_variance(variance[core]) ** (1 - trust)


def _shrunk_correlation(correlation: Floats, count: Floats, core: Bools) -> Floats:
    """Each drawn towards the mean by its sampling error, as Vasicek (1973) does with betas."""
    noise = (1 - correlation**2 * count / (count + FEWEST_RETURNS)) ** 2 / count
    mean, spread = correlation[core].mean(), max(correlation[core].var() - noise[core].mean(), 0.005)
    return mean + (correlation - mean) * spread / (spread + noise)


def _z_scores(values: Floats, core: Bools) -> Floats:
    known = values[core & np.isfinite(values)]
    if not len(known) or known.std() < 1e-12:
        return np.zeros(len(values))
    return np.nan_to_num(np.clip((values - known.mean()) / known.std(), -STYLE_LIMIT, STYLE_LIMIT))
