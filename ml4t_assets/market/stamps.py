"""The day on which a weekly or monthly bar closes, where a vendor stamps it with its period's first day."""

import numpy as np

from ml4t_assets.arrays import Dates

_DAY = np.timedelta64(1, "D")


def closing_days(dates: Dates) -> Dates:
    """Yahoo dates a month's last close on the 1st and a week's on its Monday. Other dates stay as they are.

    >>> closing_days(np.array(["2024-01-01", "2024-02-01", "2024-03-01"], "datetime64[D]")).tolist()[1]
    datetime.date(2024, 2, 29)
    """
    days, months = dates.astype("datetime64[D]"), dates.astype("datetime64[M]")
    if len(days) < 3:
        return days
    # Yahoo adds the latest close under its own date, so the last stamp may be any day.
    if (days == months)[:-1].all():
        span = max(int(np.median(np.diff(months).astype(np.int64))), 1)
        return (months + span).astype("datetime64[D]") - _DAY
    mondays = np.is_busday(days, weekmask="Mon")
    if mondays[:-1].all() and np.median(np.diff(days)) == 7 * _DAY:
        return np.busday_offset(days, 0, roll="forward", weekmask="Sun")
    return days


def matching_days(dates: Dates) -> Dates:
    """Days by which two series are matched: `closing_days`, with a month's last trading day as its last day."""
    days = closing_days(dates)
    ends = (days.astype("datetime64[M]") + 1).astype("datetime64[D]") - _DAY
    monthly = len(days) > 2 and np.median(np.diff(days)) >= 28 * _DAY
    return ends if monthly and np.median(ends - days) <= 3 * _DAY else days
