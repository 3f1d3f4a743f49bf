"""What the coming week or month was like a quarter ago, and in earlier years."""

import numpy as np

from ml4t_assets.arrays import Floats
from ml4t_assets.features.formula import Features, Formula, by_date, log
from ml4t_assets.features.returns import VOLUME, ret
from ml4t_assets.features.spacing import DAILY, FOR_SLOPE, Spacing
from ml4t_assets.features.windows import highest, lag, zscore


@by_date
def _mean_of_known(*matrices: Floats) -> Floats:
    return np.nansum(matrices, axis=0) / np.isfinite(matrices).sum(axis=0)


def features(spacing: Spacing) -> Features:
    week, quarter, year = spacing.bars(5), spacing.bars(63), spacing.year

    def coming(values: Formula, window: int, period: int) -> Formula:
        """A statistic of the `window` bars that start in a day, as they were `period` bars ago."""
        return lag(values, period - window - (spacing == DAILY))

    years = {n: [coming(ret(n), n, ago * year) for ago in (1, 2, 3)] for n in spacing.windows(5, 21)}
    # Earnings come round each quarter, and show as a burst of trading.
    spike = highest(zscore(log(VOLUME), spacing.bars(63, FOR_SLOPE)), week)
    return {
        **{f"last_year_{window}": returns[0] for window, returns in years.items()},
        **{f"season_{window}": _mean_of_known(*returns) for window, returns in years.items()},
        f"last_quarter_{week}": coming(ret(week), week, quarter),
        "last_quarter_spike": coming(spike, week, quarter),
        "last_year_spike": coming(spike, week, year),
    }
