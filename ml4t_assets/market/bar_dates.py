"""Which dates of a price file are the market's bars. Each is judged by the rows up to that date alone."""

from statistics import median

import numpy as np
import polars as pl

from ml4t_assets.arrays import Bools, Dates, Ints
from ml4t_assets.market.calendar import SATURDAY, SUNDAY, weekdays
from ml4t_assets.market.price_rows import PriceRows, same_as_previous

# After this many days without a bar, the names that remain are the market.
LONGEST_CLOSURE = 12
# This many absent names may be halted, however few the names are.
_FEW = 2
_RECENT_BARS = 5


def bar_dates(prices: pl.DataFrame) -> Dates:
    """The calendar of `Market.from_prices(prices)`, without its matrices.

    Args:
        prices: a table with `timestamp` and `symbol`.

    >>> from datetime import date
    >>> days = [date(2024, 3, 1)] * 3 + [date(2024, 3, 2)] + [date(2024, 3, 4)] * 3
    >>> bar_dates(pl.DataFrame({"timestamp": days, "symbol": list("ABCAABC")})).astype(str).tolist()
    ['2024-03-01', '2024-03-04']
    """
    return place_on_bars(PriceRows.of(prices.select(pl.col("^(timestamp|symbol|close|adj_close)$"))))[0]


def place_on_bars(rows: PriceRows) -> tuple[Dates, Ints]:
    """The calendar, and each row's bar on it, or −1 for a row that is left out."""
    if not len(rows):
        return np.array([], "datetime64[D]"), rows.day
    offset = rows.day - rows.day.min()
    counts = np.bincount(offset)
    days = np.flatnonzero(counts)
    dates, names = (days + rows.day.min()).astype("datetime64[D]"), counts[days]
    spacing = _spacing(rows)
    bar_of_day = np.full(len(counts), -1, dtype=np.int32)
    if spacing < 5:
        is_bar = _daily_bars(dates, names)
        bar_of_day[days[is_bar]] = np.arange(is_bar.sum())
        return dates[is_bar], bar_of_day[offset]
    periods = _periods(dates, spacing)
    first_names = len(np.unique(rows.ticker[offset <= days[periods == periods[0]][-1]]))
    bar_of_day[days] = _slow_bars(periods, names, first_names)
    bar = _one_row_a_bar(rows, bar_of_day[offset], counts[offset])
    # A bar takes its latest stamp, so that no price is dated before it was known.
    stamps = np.full(bar_of_day.max() + 1, rows.day.min(), dtype=np.int64)
    np.maximum.at(stamps, bar[bar >= 0], rows.day[bar >= 0])
    return stamps.astype("datetime64[D]"), bar


def _spacing(rows: PriceRows) -> int:
    """The median number of days between one name's rows."""
    gaps = np.diff(rows.day)[rows.continues[1:]]
    return int(np.searchsorted(np.bincount(gaps).cumsum(), len(gaps) / 2)) if len(gaps) else 1


def _daily_bars(dates: Dates, names: Ints) -> Bools:
    """A working day needs half of the usual names, and a day on which the market does not work, most of them."""
    bars: set[int] = set()
    recent: list[int] = []
    days = dates.astype(np.int64).tolist()
    latest, previous, was_thin = days[0], days[0], False
    for day, weekday, count in zip(days, weekdays(dates).tolist(), names.tolist(), strict=True):
        usual = median(recent) if recent else count
        works = not bars.isdisjoint((day - 7, day - 14, day - 21))
        # A few rows on their own after a closure are stray, as when a year is mistyped.
        if day - latest > LONGEST_CLOSURE and (day - previous <= LONGEST_CLOSURE or count >= usual / 2):
            is_bar, recent = True, []
        elif works or (weekday < SATURDAY and day - days[0] < 7):
            # A second thin day in a row is no stray: another exchange is open, or many names have ended.
            is_bar = count >= usual / (4 if was_thin else 2) or usual - count <= _FEW
            was_thin = count < usual / 2
        else:
            opens_week = weekday < SATURDAY or (weekday == SUNDAY and day - latest > 2)
            is_bar = count > usual * (0.5 if opens_week else 0.75)
        if is_bar:
            bars.add(day)
            latest, recent = day, [*recent[1 - _RECENT_BARS :], count]
        previous = day
    return np.isin(days, list(bars))


def _periods(dates: Dates, spacing: int) -> Ints:
    """The week, month, quarter or year of each date."""
    if spacing < 20:
        return (dates.astype(np.int64) + 3) // 7
    return dates.astype("datetime64[M]").astype(np.int64) // (
        1 if spacing < 80 else 3 if spacing < 300 else 12
    )


def _slow_bars(periods: Ints, names: Ints, first_names: int) -> Ints:
    """Each date's bar, or −1. A period's dates share one, unless each prices most names, as four-weekly bars can."""
    bars: list[int] = []
    totals: list[int] = []
    for same_period, count in zip(same_as_previous(periods).tolist(), names.tolist(), strict=True):
        usual = median(totals[-1 - _RECENT_BARS : -1] or [first_names])
        if same_period and (2 * count <= usual or totals[-1] + count <= 1.5 * usual):
            totals[-1] += count
        else:
            totals.append(count)
        bars.append(len(totals) - 1)
    is_bar = _without_strays(totals)
    return np.where(is_bar, is_bar.cumsum() - 1, -1)[bars]


def _without_strays(names: list[int]) -> Bools:
    """A period needs half of the usual names, unless the one before lacked them too."""
    usual = np.array([median(names[max(at - _RECENT_BARS, 0) : at] or names[:1]) for at in range(len(names))])
    thin = (np.array(names) < usual / 2) & (usual - np.array(names) > _FEW)
    return ~thin | np.append(False, thin[:-1])


def _one_row_a_bar(rows: PriceRows, bar: Ints, company: Ints) -> Ints:
    """Of a name's rows on one bar, the one whose date most names share stays, or else the later."""
    repeats = rows.continues & same_as_previous(bar)
    if repeats.any():
        group = np.cumsum(~repeats)
        order = np.lexsort((company, group))
        bar[order[:-1][repeats[1:]]] = -1
    return bar
