"""How the published weights have done, beside the backtest and the benchmark."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date
from itertools import takewhile
from typing import Any

import numpy as np
import polars as pl

from ml4t_assets.arrays import Floats, Ints
from ml4t_assets.backtest.ledger import Orders
from ml4t_assets.backtest.measures import on_bars
from ml4t_assets.evaluation.ic import RankedLabel
from ml4t_assets.live.alerts import Alert, ic_alerts, input_alerts, performance_alerts
from ml4t_assets.live.day import TradingDay, held_until
from ml4t_assets.live.record import PublishedAdvice
from ml4t_assets.live.scorer import Scorer
from ml4t_assets.market.wording import some
from ml4t_assets.notebook import Displayed

_NAV = {"timestamp": pl.Date, "nav": pl.Float64, "backtest": pl.Float64, "benchmark": pl.Float64}
_IC = {"timestamp": pl.Date, "ic": pl.Float64}


@dataclass(frozen=True)
class Track(Displayed):
    """The record of a study's published weights.

    Attributes:
        days: how many days are published. `backfilled` of them were scored after a later bar had come.
        nav: `timestamp`, and from 1 at the first published rebalance: `nav` of the published weights after the
            study's costs, `backtest` of the strategy that is traded now, and `benchmark`.
        ic: `timestamp` and `ic` of each day's published scores, as far as their labels have settled.
        ic_mean, validation_ic: the mean of those, and the same in validation.
        alerts: what needs a look.
    """

    study: str
    days: int = 0
    backfilled: int = 0
    nav: pl.DataFrame = field(default_factory=lambda: pl.DataFrame(schema=_NAV))
    ic: pl.DataFrame = field(default_factory=lambda: pl.DataFrame(schema=_IC))
    ic_mean: float | None = None
    validation_ic: float | None = None
    alerts: list[Alert] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def summary(self) -> dict[str, Any]:
        """Its figures, with the last NAVs."""
        figures = {name: getattr(self, name) for name in ("days", "backfilled", "ic_mean", "validation_ic")}
        return figures | {"alerts": len(self.alerts)} | next(iter(self.nav.tail(1).to_dicts()), {})


def track(scorer: Scorer) -> Track:
    """Trade the published weights on the prices as they are now, and look for what has gone wrong."""
    if not (everything := scorer.record.as_traded()):
        return Track(
            scorer.study.name, notes=["No weights have been published yet. `ml4t score` publishes a day."]
        )
    day, traded = scorer.day(scorer.bar_of(None), whole=True), scorer.traded
    dates = day.dataset.market.dates
    record = [each for each in everything if dates[0] <= np.datetime64(each.as_of) <= dates[-1]]
    # Validation says what to expect of this strategy, and nothing of those that were traded before it.
    own = list(takewhile(lambda each: each.strategy == traded.key, reversed(record)))
    since = _bar(day, own[-1].as_of) if own else len(dates)

    ic_bars, ic = _realised_ic(day, record)
    alerts = list(ic_alerts(traded.ic, ic_bars[ic_bars >= since], ic[ic_bars >= since], dates))
    nav, notes = pl.DataFrame(schema=_NAV), list(_notes(day, record, len(own)))
    if day.setup.instrument.is_sold:
        notes.append("The NAV is left out, since it follows from weights only for shares.")
    elif decisions := list(_decisions(day, record)):
        published, first = _traded(day, decisions), decisions[0][0]
        benchmark = day.setup.benchmark_returns(day.validated.costs)
        tested = on_bars(day.backtest, len(dates)) if day.backtest else np.full(len(dates), np.nan)
        navs = {"nav": published, "backtest": tested, "benchmark": benchmark}
        nav = pl.DataFrame(
            {"timestamp": dates[first:]} | {name: _nav(each, first) for name, each in navs.items()}
        )
        active, bars = (
            published - (benchmark if day.strategy.long_only else 0),
            np.arange(since + 1, len(dates)),
        )
        against = "the benchmark" if day.strategy.long_only else "cash"
        alerts[:0] = performance_alerts(traded.returns, bars, active[bars], dates, against)
    else:
        notes.append("No published day was a rebalance date, so nothing has been traded yet.")
    return Track(
        study=scorer.study.name,
        days=len(everything),
        backfilled=sum(each.backfilled for each in everything),
        nav=nav,
        ic=pl.DataFrame({"timestamp": dates[ic_bars], "ic": ic}, _IC),
        ic_mean=float(ic.mean()) if len(ic) else None,
        validation_ic=traded.ic.mean if traded.ic else None,
        alerts=[*alerts, *input_alerts(day)],
        notes=notes,
    )


def _bar(day: TradingDay, on: date) -> int:
    return int(day.dataset.market.dates.searchsorted(np.datetime64(on), "right")) - 1


def _nav(returns: Floats, first: int) -> Floats:
    return np.append(1.0, np.cumprod(1 + np.nan_to_num(returns[first + 1 :])))


def _decisions(
    day: TradingDay, record: Sequence[PublishedAdvice]
) -> Iterator[tuple[int, dict[str, float], set[str]]]:
    """Each bar on which the advice was to trade, with the weights and the names to leave as they are."""
    last: PublishedAdvice | None = None
    held: dict[str, float] = {}
    for advice in record:
        if advice.rebalance:
            # A name is left as it is only if the account holds it as the rule supposed.
            follows = last and (last.strategy, last.last_rebalance) == (advice.strategy, advice.kept_since)
            last, held = advice, advice.after_exits(advice.weights, day.setup.execution.lag)
            yield _bar(day, advice.as_of), held, set(advice.kept if follows else ())
        elif gone := held.keys() & {*advice.exits, *advice.closed}:
            held = {name: weight for name, weight in held.items() if name not in gone}
            yield _bar(day, advice.as_of), held, set(held)


def _traded(day: TradingDay, decisions: Sequence[tuple[int, dict[str, float], set[str]]]) -> Floats:
    """The net return of these decisions on each of the market's bars."""
    market, latest = day.dataset.market, {bar: (held, kept) for bar, held, kept in decisions}
    rows = [
        (bar, name, weight, name in kept)
        for bar, (held, kept) in latest.items()
        for name, weight in held.items()
    ]
    schema = {"bar": pl.Int64, "ticker": pl.String, "weight": pl.Float64, "kept": pl.Boolean}
    table = pl.DataFrame(rows, schema, orient="row")
    table = table.with_columns(
        symbol=market.columns(table["ticker"], table["bar"].to_numpy()).astype(np.int32)
    )
    table = table.filter(pl.col("symbol") >= 0).sort("bar", "symbol")
    bar, symbol, weight, kept = (
        table[name].to_numpy(writable=True) for name in ("bar", "symbol", "weight", "kept")
    )
    schedule = held_until(np.array(list(latest)), bar, np.append(symbol, 0), day.bar)
    orders = Orders(np.append(schedule.starts, len(table)), symbol, weight, kept)
    backtester = day.setup.instrument.backtester(day.dataset, day.setup.execution, schedule)
    # The overlay's exits are among the decisions.
    strategy = day.strategy.model_copy(update={"overlay": None})
    return on_bars(backtester.trade(orders, strategy, day.validated.costs, record=False), len(market.dates))


def _realised_ic(day: TradingDay, record: Sequence[PublishedAdvice]) -> tuple[Ints, Floats]:
    """The bars whose published scores have a settled label, and the IC on each."""
    scored = {_bar(day, each.scored_on): each.scores for each in reversed(record) if each.scores}
    if not scored:
        return np.empty(0, np.int64), np.empty(0)
    panel, market = day.refits.panel(day.model, min(scored), day.bar), day.dataset.market
    grid, scores = panel.grid, np.full((len(market.dates) - min(scored), len(market.symbols) + 1), np.nan)
    for bar, given in scored.items():
        scores[bar - min(scored), market.columns(pl.Series(list(given)), bar)] = list(given.values())
    rows = grid.span(min(scored), max(scored))
    ranked = RankedLabel(grid.step[rows], panel.label.value[rows])
    ic = ranked.daily_ic(scores[grid.bars(rows) - min(scored), grid.symbol[rows]][None])[0]
    return grid.step_bars[ranked.steps][np.isfinite(ic)], ic[np.isfinite(ic)]


def _notes(day: TradingDay, record: Sequence[PublishedAdvice], n_own: int) -> Iterator[str]:
    if not record:
        return
    given = {each.last_rebalance or each.as_of for each in record if each.rebalance}
    due = day.dataset.market.dates[day.decided].tolist()
    if missed := [str(each) for each in due if each >= record[0].as_of and each not in given]:
        yield (
            f"No weights were published for {len(missed):,} rebalance date(s): {some(missed)}. "
            "The earlier weights are held through them."
        )
    if n_own < len(record):
        yield (
            f"{len(record) - n_own:,} of the days came before the strategy that is traded now. "
            "The backtest is of this one, and only its own days can raise an alert."
        )
