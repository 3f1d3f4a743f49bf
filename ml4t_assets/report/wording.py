"""Numbers as a reader sees them. What is undefined says so, and is never shown as zero."""

import math
from collections.abc import Iterable
from datetime import date
from typing import Protocol, Self

from ml4t_assets.evaluation.bootstrap import Interval
from ml4t_assets.evaluation.period import PeriodFigures
from ml4t_assets.market.wording import counted

UNDEFINED = "undefined"


class Figure(str):
    """A formatted number, which a table aligns on the right and sorts by its `value`."""

    value: float | None

    def __new__(cls, text: str = "", value: float | None = None) -> Self:
        figure = super().__new__(cls, text)
        figure.value = float(value) if value is not None and math.isfinite(value) else None
        return figure


class Code(str):
    """A hash, which a table sets in a fixed width."""


class Bounded(Protocol):
    """Anything with a 95% interval."""

    @property
    def low(self) -> float: ...

    @property
    def high(self) -> float: ...


def number(value: float | None, form: str = ".2f") -> Figure:
    if value is None or not math.isfinite(value):
        return Figure(UNDEFINED)
    # z keeps a value that rounds to zero from showing a minus sign.
    return Figure(format(value, f"+z{form[1:]}" if form.startswith("+") else f"z{form}"), value)


def count(value: float | None) -> Figure:
    return number(value, ",.0f")


def percent(value: float | None, form: str = ".1%") -> Figure:
    return number(value, form)


def ic(value: float | None) -> Figure:
    return number(value, "+.4f")


def p_value(value: float) -> Figure:
    """To three places, and never rounded to zero."""
    return Figure("<0.001", value) if value < 0.001 else number(value, ".3f")


def probability(value: float) -> Figure:
    """In percent, and never rounded to certainty."""
    if value < 0.001 or value > 0.999:
        return Figure("<0.1%" if value < 0.001 else ">99.9%", value)
    return percent(value)


def amount(value: float) -> Figure:
    """Money, in the prices' currency: 100k, 2.5M, 1B."""
    size, suffix = next(
        (unit for unit in ((1e9, "B"), (1e6, "M"), (1e3, "k")) if abs(value) >= unit[0]), (1, "")
    )
    return Figure(f"{value / size:.4g}{suffix}", value)


def bounds(interval: Bounded, form: str = ".2f") -> Figure:
    ends = [number(interval.low, form), number(interval.high, form)]
    return Figure(UNDEFINED) if UNDEFINED in ends else Figure(" to ".join(ends), interval.low)


def estimate(interval: Interval, form: str = ".2f") -> Figure:
    """An estimate with its interval in brackets."""
    value = number(interval.estimate, form)
    return value if value == UNDEFINED else Figure(f"{value} ({bounds(interval, form)})", value.value)


def side(interval: Bounded) -> int:
    """1 if the interval lies above zero, -1 if below, and otherwise 0."""
    return int(interval.low > 0) - int(interval.high < 0)


def iso(day: date | None, otherwise: str = UNDEFINED) -> Figure:
    """A date, for a table."""
    return Figure(day.isoformat(), day.toordinal()) if day else Figure(otherwise)


def spelt(day: date) -> str:
    """A date, for a sentence: 4 Jan 2024."""
    return f"{day.day}\N{NO-BREAK SPACE}{day:%b}\N{NO-BREAK SPACE}{day.year}"


def span(start: date, end: date) -> str:
    return f"{spelt(start)} to {spelt(end)}"


def listed(words: Iterable[object]) -> str:
    *others, last = map(str, words)
    return f"{', '.join(others)} and {last}" if others else last


def earnings(figures: PeriodFigures) -> tuple[Figure, str]:
    """A period's return, and the words that follow it. Much less than a year is not annualised."""
    own, other = figures.performance, figures.benchmark_performance
    yearly = figures.bars >= 0.95 * figures.bars_per_year
    earned, rival = (own.cagr, other.cagr) if yearly else (own.total_return, other.total_return)
    partial = f" on {figures.benchmark_bars:,} of {figures.bars:,} bars" * (
        figures.benchmark_bars < figures.bars
    )
    return percent(
        earned, "+.1%"
    ), f"{'a year' if yearly else 'in all'}; benchmark {percent(rival, '+.1%')}{partial}"


def totals(figures: PeriodFigures) -> str:
    """The total return beside the benchmark's, on the same days: what follows "it returned"."""
    own, other = (
        percent(each, "+,.1%") for each in (figures.shared_return, figures.benchmark_performance.total_return)
    )
    partial = figures.benchmark_bars < figures.bars
    days = f"on the {counted(figures.benchmark_bars, 'bar')} that the benchmark has" if partial else "in all"
    return f"{own} {days}, and the benchmark {other}"


def bar_length(bars_per_year: int) -> str:
    return (
        "daily"
        if bars_per_year > 100
        else "weekly"
        if bars_per_year > 30
        else "monthly"
        if bars_per_year > 8
        else "quarterly"
    )


def schedule(rebalance: int | str) -> str:
    """How often a book is rebalanced: in bars, or at a calendar period such as `month_end`."""
    if isinstance(rebalance, str):
        return f"at each {rebalance.replace('_', ' ')}"
    return "every bar" if rebalance == 1 else f"every {rebalance:,} bars"


def fills(lag: int, price: str) -> str:
    """When an order fills."""
    return f"{counted(lag, 'bar')} later, at the {price}" if lag else "at that same close (lag 0)"


def cut(shown: int, total: int, which: str) -> str:
    """The sentence that a table or chart owes if it leaves something out, as in "deepest drawdowns"."""
    return f" Only the {shown:,} {which} of {total:,} are shown." * (shown < total)
