"""The result of double machine learning."""

from dataclasses import dataclass


@dataclass(frozen=True)
class CausalEffect:
    """The change in the outcome for one unit of the treatment, with the confounders held fixed.

    Attributes:
        n_obs, n_days: the rows and dates behind the estimate: all but the first block of dates.
        se_hac, lags: Driscoll and Kraay's standard error, and its lags.
        t, p_hac, low, high: the score test of no effect, and the effects that it does not reject at 5%.
        freedom: that test's degrees of freedom.
        naive_slope: the slope on the same rows with nothing held fixed.
        p_placebo: (1 + placebos with abs(t) at least the observed)/(1 + placebos); NaN without any.
        unmoved_share: the share of rows in runs too short for a placebo to move.
    """

    n_obs: int
    n_days: int
    effect: float
    se_hac: float
    t: float
    p_hac: float
    low: float
    high: float
    lags: int
    freedom: int
    naive_slope: float
    p_placebo: float
    placebo_t: tuple[float, ...]
    unmoved_share: float
