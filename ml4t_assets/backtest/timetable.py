"""A strategy's rebalance dates as they can be known on the latest bar, with holidays yet to come."""

from dataclasses import dataclass
from datetime import date

import numpy as np

from ml4t_assets.arrays import Dates, Ints
from ml4t_assets.backtest.decisions import Decisions
from ml4t_assets.market.calendar import Period, Sample, next_dates, sampled

# Enough bars to hold the end of this month and of the next.
_PERIOD_BARS = 70


@dataclass(frozen=True)
class Timetable:
    """A backtest's schedule, kept day by day.

    Attributes:
        rebalance: scored dates between decisions, or a calendar period.
        step_bars: the usual number of bars between scored dates.
    """

    sample: Sample
    rebalance: int | Period
    step_bars: int

    def on(self, dates: Dates, scored: Ints) -> tuple[Ints, date]:
        """The bars among `scored` that decide, and the next date that will if there is no holiday."""
        ahead = _PERIOD_BARS + self.step_bars * (self.rebalance if isinstance(self.rebalance, int) else 1)
        calendar = np.append(dates, next_dates(dates, ahead))
        coming = len(dates) + np.flatnonzero(sampled(calendar, self.sample)[len(dates) :])
        if self.sample == "daily" and len(scored):  # Outside scores may come less often than bars.
            coming = coming[(coming - scored[-1]) % self.step_bars == 0]
        bars = np.append(scored, coming)
        decided = Decisions.schedule(
            calendar, bars, np.zeros_like(bars), self.rebalance, step_bars=self.step_bars
        ).bars
        past = np.searchsorted(decided, len(dates))
        return decided[:past], calendar[decided[past]].item()

    def is_new(self, dates: Dates, scored: Ints) -> bool:
        """Whether the latest bar brings a decision: its own, or an earlier one that a holiday hid."""
        before = scored[scored < len(dates) - 1]
        known, _ = self.on(dates[:-1], before[sampled(dates[:-1], self.sample)[before]])
        decided, _ = self.on(dates, scored)
        return bool(decided.max(initial=-1) > known.max(initial=-1))
