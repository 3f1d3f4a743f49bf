"""The market calendar: which bars end a week or a month, and how many bars make a year."""

from typing import Literal

import numpy as np

from ml4t_assets.arrays import Bools, Dates, Ints

Period = Literal["week_end", "month_end"]
Sample = Literal["daily", "friday", "week_end"]

FRIDAY, SATURDAY, SUNDAY = 4, 5, 6
_RECENT_BARS = 60
# A file may open with years of one coin before its stocks begin, so the later bars decide the length of a year.
_SETTLED_BARS = 500


def weekdays(dates: Dates) -> Ints:
    """Monday is 0."""
    return (dates.astype("datetime64[D]").astype(np.int64) + 3) % 7


def period_ends(dates: Dates, period: Period) -> Bools:
    """Mark each week's or month's last bar, so that a holiday never skips one.

    The data's final bar counts only if the market's next regular day lies in the next period.
    """
    days = dates.astype("datetime64[D]")
    days = np.append(days, next_dates(days, 1))
    periods = _weeks(days) if period == "week_end" else days.astype("datetime64[M]")
    return periods[1:] != periods[:-1]


def next_dates(dates: Dates, count: int) -> Dates:
    """The bars that will follow these if no holiday comes, on the market's own days of the week."""
    days, steps = dates.astype("datetime64[D]"), np.arange(1, count + 1)
    year = bars_per_year(days)
    if year >= 252:
        return np.busday_offset(days[-1], steps, roll="backward", weekmask=_working_week(days))
    if year > 12:
        usual = np.bincount(weekdays(days[-_RECENT_BARS:])).argmax()
        return days[-1] - weekdays(days[-1]) + usual + steps * (364 // year)
    months = days[-1].astype("datetime64[M]") + steps * (12 // year)
    day_of_month = np.median((days - days.astype("datetime64[M]"))[-12:].astype(np.int64))
    ends = (months + 1).astype("datetime64[D]") - 1
    return ends if day_of_month > 25 else months.astype("datetime64[D]") + int(day_of_month)


def sampled(dates: Dates, sample: Sample) -> Bools:
    """Mark the bars on which a study with this `sample` decides."""
    if sample == "daily":
        return np.ones(len(dates), dtype=bool)
    return weekdays(dates) == FRIDAY if sample == "friday" else period_ends(dates, "week_end")


def bars_per_year(dates: Dates) -> int:
    """252 for weekday bars, 365 for every-day bars, 52 weekly, 12 monthly, 4 quarterly."""
    spacing = np.median(np.diff(dates).astype("timedelta64[D]").astype(np.int64)) if len(dates) > 1 else 1
    if spacing < 5:
        return 365 if _trades_every_day(dates[-_SETTLED_BARS:]) else 252
    return min((52, 26, 12, 4, 2, 1), key=lambda bars: abs(np.log(bars * spacing / 365.25)))


def _trades_every_day(dates: Dates) -> bool:
    # Both weekend days must be common: some markets work Sunday to Thursday, others the odd Saturday.
    return bool(np.bincount(weekdays(dates), minlength=7)[5:].min() > len(dates) / 14)


def _working_week(days: Dates) -> str:
    """Which days from Monday to Sunday the market has lately worked."""
    recent = days[-_RECENT_BARS:]
    if _trades_every_day(recent):
        return "1111111"
    counts = np.bincount(weekdays(recent), minlength=7)
    return "1111001" if counts[SUNDAY] > counts[FRIDAY] else "1111100"


def _weeks(days: Dates) -> Ints:
    """Weeks run from Monday, but among daily bars a Sunday that follows a day off opens the next."""
    numbers = days.astype(np.int64)
    opens_week = (weekdays(days) == SUNDAY) & (np.diff(numbers, prepend=numbers[0] - 2) > 1)
    return (numbers + 3 + (opens_week & (bars_per_year(days) == 252))) // 7
