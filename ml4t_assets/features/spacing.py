"""Windows that span the same time on daily, weekly and monthly bars."""

import math
from dataclasses import dataclass

TRADING_DAYS = 252


@dataclass(frozen=True)
class Spacing:
    """Turns a family's windows, which are written in trading days, into bars of the data.

    Attributes:
        year: the bars in a year. Daily bars count 252, even where the market trades at weekends.

    >>> Spacing(12).bars(252), Spacing(52).windows(5, 21, 63), Spacing(12).windows(5, 21, 252, least=6)
    (12, [1, 4, 13], [5, 6, 12])
    """

    year: int = TRADING_DAYS

    @classmethod
    def of(cls, bars_per_year: int) -> "Spacing":
        return cls(min(bars_per_year, TRADING_DAYS))

    @property
    def annualise(self) -> float:
        """What turns a standard deviation a bar into one a year."""
        return math.sqrt(self.year)

    def bars(self, days: int, least: int = 1) -> int:
        """The bars in so many days, or the `least` that a statistic needs, which is held to three years."""
        return max(round(days * self.year / TRADING_DAYS), min(least, days, 3 * self.year))

    def windows(self, *days: int, least: int = 1) -> list[int]:
        """The distinct lengths in bars, shortest first."""
        return sorted({self.bars(each, least) for each in days})


DAILY = Spacing()
# The fewest bars on which a standard deviation is taken, and a slope, a correlation or a skewness.
FOR_SD, FOR_SLOPE = 6, 12
