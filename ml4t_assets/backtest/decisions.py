"""The dates on which a strategy decides, and the rows of a prediction set that it then sees."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ml4t_assets.arrays import Dates, Ints
from ml4t_assets.errors import InputError
from ml4t_assets.market.calendar import Period, period_ends


@dataclass(frozen=True)
class Decisions:
    """A rebalancing schedule, shared by every prediction set with the same keys.

    Attributes:
        bars: the market bar of each decision.
        starts, stops: each decision's span of rows among the keys.
        symbol: every key's symbol.
        run_edges: the decisions `run_edges[r]:run_edges[r + 1]` form one unbroken run.
        run_ends: the bar on which each run would have decided next.
    """

    bars: Ints
    starts: Ints
    stops: Ints
    symbol: Ints
    run_edges: Ints
    run_ends: Ints

    def keys(self) -> tuple[Ints, Ints]:
        """The rows that some decision sees, and the bar of each."""
        counts = self.stops - self.starts
        rows = np.arange(counts.sum()) + np.repeat(self.stops - counts.cumsum(), counts)
        return rows, np.repeat(self.bars, counts)

    @property
    def run_starts(self) -> Ints:
        """For each decision, the first decision of its run."""
        return np.repeat(self.run_edges[:-1], np.diff(self.run_edges))

    @classmethod
    def schedule(
        cls,
        dates: Dates,
        bar: Ints,
        symbol: Ints,
        rebalance: int | Period,
        *,
        step_bars: int = 1,
        breaks: Sequence[int] | Ints = (),
    ) -> "Decisions":
        """Decide on the first scored date and every `rebalance`-th after it, or on each period's last.

        Args:
            bar, symbol: the keys, as positions in the market, sorted by bar and then symbol.
            step_bars: the nominal number of bars between scored dates.
            breaks: bars at which scores resume after a gap. The schedule starts afresh at each.
        """
        _check_keys(bar, symbol, len(dates))
        edges = np.concatenate(([0], np.flatnonzero(bar[1:] != bar[:-1]) + 1, [len(bar)]))
        scored = bar[edges[:-1]].astype(np.int64)
        chosen, run_ends = [], []
        for run in np.split(np.arange(len(scored)), np.unique(scored.searchsorted(breaks))):
            if len(run):
                places, end = _decide(dates, scored[run], rebalance, step_bars)
                if len(places):
                    chosen.append(run[places])
                    run_ends.append(end)
        if not chosen:
            raise InputError(
                f"No {rebalance} falls within the scored dates, {dates[scored[0]]} to {dates[scored[-1]]}. "
                "Score more dates, or set rebalance to a number of bars."
            )
        picked = np.concatenate(chosen)
        run_edges = np.cumsum([0, *map(len, chosen)])
        symbol = symbol.astype(np.int32)
        return cls(scored[picked], edges[picked], edges[picked + 1], symbol, run_edges, np.array(run_ends))


def holding_bars(rebalance: int | Period, step_bars: int, bars_per_year: int) -> int:
    """Roughly how many bars lie between decisions, where `step_bars` lie between scored dates."""
    if isinstance(rebalance, int):
        return rebalance * step_bars
    return max(-(-bars_per_year // {"week_end": 52, "month_end": 12}[rebalance]), step_bars)


def _decide(dates: Dates, scored: Ints, rebalance: int | Period, step_bars: int) -> tuple[Ints, int]:
    """The places in `scored` of one run's decisions, and the bar on which the next would fall."""
    if not isinstance(rebalance, str):
        if rebalance < 1:
            raise InputError(f"rebalance must be at least 1, not {rebalance}.")
        places = np.arange(0, len(scored), rebalance)
        return places, int(scored[places[-1]]) + rebalance * step_bars
    ends = np.flatnonzero(period_ends(dates, rebalance))
    # A run's last scored date decides only if no later one was due before its period ends.
    reached = ends[(ends >= scored[0]) & (ends < scored[-1] + step_bars)]
    places = np.unique(scored.searchsorted(reached, side="right") - 1)
    later = ends[ends > reached[-1]] if len(reached) else reached
    return places, int(later[0]) if len(later) else len(dates) - 1


def _check_keys(bar: Ints, symbol: Ints, n_dates: int) -> None:
    if not len(bar):
        raise InputError("There are no scores to backtest. Check that they share dates with the prices.")
    if len(bar) != len(symbol) or bar[0] < 0 or bar[-1] >= n_dates or symbol.min() < 0:
        raise ValueError("Each key needs a bar and a symbol that are positions in the market.")
    if not np.all((bar[1:] > bar[:-1]) | ((bar[1:] == bar[:-1]) & (symbol[1:] > symbol[:-1]))):
        raise ValueError("Keys must be unique, and sorted by bar and then symbol.")
