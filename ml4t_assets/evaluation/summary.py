"""One prediction set's daily ICs, reduced to the figures that the registry keeps."""

import math
from dataclasses import dataclass

import numpy as np

from ml4t_assets.arrays import Bools, Floats, Ints
from ml4t_assets.evaluation.bootstrap import Interval
from ml4t_assets.evaluation.hac import hac_mean, varies


@dataclass(frozen=True)
class IcSummary:
    """Figures over dates, which support inference, and over folds, which only describe.

    Attributes:
        ic_low, ic_high: the 95% interval of `ic_daily_mean`.
        ic_n_undefined: dates that the label offers and the scores leave without an IC.
        pct_positive: the share, from 0 to 1, of the folds with an IC whose IC is above 0.
        fold_ic: the mean daily IC of each of `folds`; NaN for a fold without one.
    """

    ic_daily_mean: float
    ic_t_hac: float
    ic_low: float
    ic_high: float
    ic_n_days: int
    ic_n_undefined: int
    full_coverage: bool
    ic_mean: float
    ic_std: float
    ic_t: float
    pct_positive: float
    folds: tuple[int, ...]
    fold_ic: tuple[float, ...]

    @property
    def interval(self) -> Interval:
        return Interval(self.ic_daily_mean, self.ic_low, self.ic_high)


def summarise_ic(
    daily_ic: Floats, steps: Ints, fold_of_step: Ints, offered: Bools, horizon: int
) -> IcSummary:
    """Summarise one set. Every array has one value a step; `horizon` is in steps."""
    daily = hac_mean(daily_ic, steps, horizon)
    defined = ~np.isnan(daily_ic)
    n_undefined = int(np.count_nonzero(offered & ~defined))

    folds = np.flatnonzero(np.bincount(fold_of_step))
    days = np.bincount(fold_of_step, defined)[folds]
    totals = np.bincount(fold_of_step, np.where(defined, daily_ic, 0.0))[folds]
    fold_ic = totals / np.where(days > 0, days, np.nan)

    scored = fold_ic[days > 0]
    mean = float(scored.mean()) if len(scored) else math.nan
    std = float(scored.std(ddof=1)) if len(scored) > 1 else math.nan
    return IcSummary(
        ic_daily_mean=daily.mean,
        ic_t_hac=daily.t,
        ic_low=daily.low,
        ic_high=daily.high,
        ic_n_days=daily.n,
        ic_n_undefined=n_undefined,
        full_coverage=daily.n > 0 and n_undefined == 0,
        ic_mean=mean,
        ic_std=std,
        ic_t=mean / std * math.sqrt(len(scored)) if varies(scored) else math.nan,
        pct_positive=float((scored > 0).mean()) if len(scored) else math.nan,
        folds=tuple(folds.tolist()),
        fold_ic=tuple(fold_ic.tolist()),
    )
