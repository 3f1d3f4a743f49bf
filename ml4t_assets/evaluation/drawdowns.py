"""Falls from a peak, with their dates."""

from dataclasses import dataclass
from datetime import date

import numpy as np

from ml4t_assets.arrays import Dates, Floats


@dataclass(frozen=True)
class Drawdown:
    """`recovered` is None if NAV is not back at the peak. `bars` run from the peak to then, or to the end."""

    depth: float
    peak: date
    trough: date
    recovered: date | None
    bars: int


def growth(returns: Floats) -> Floats:
    """What 1 becomes. A bar without a return leaves it as it is."""
    return np.cumprod(1 + np.nan_to_num(returns))


def underwater(returns: Floats) -> Floats:
    """NAV over its highest so far, less 1. It starts from 1, so a first loss counts."""
    nav = growth(returns)
    return nav / np.maximum.accumulate(nav.clip(1)) - 1


def drawdowns(days: Dates, returns: Floats) -> list[Drawdown]:
    """Every drawdown, the deepest first. One that begins with the first return is dated from that day."""
    depth = underwater(returns)
    edges = np.flatnonzero(np.diff(np.r_[False, depth < 0, False])).tolist()
    found = []
    for first, stop in zip(edges[::2], edges[1::2], strict=True):
        trough, back = first + int(depth[first:stop].argmin()), stop < len(days)
        dates = days[max(first - 1, 0)].item(), days[trough].item(), days[stop].item() if back else None
        found.append(Drawdown(float(depth[trough]), *dates, stop - first + back))
    return sorted(found, key=lambda each: each.depth)
