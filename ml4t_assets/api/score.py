"""Today's weights, and the trades that they call for."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import date, datetime
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from ml4t_assets.backtest.orders import Account, Order
from ml4t_assets.engine.context import RunContext
from ml4t_assets.engine.history import last_run
from ml4t_assets.errors import InputError
from ml4t_assets.folds import HoldoutSettings
from ml4t_assets.live import Scorer
from ml4t_assets.live.weights import Advice
from ml4t_assets.market.reading import Layout, Source, load_prices
from ml4t_assets.market.reading.holdings import load_holdings
from ml4t_assets.run.resolved import ResolvedStudy
from ml4t_assets.stages.data.sources import Source as DataSource
from ml4t_resources.errors import DamagedError
from ml4t_resources.gpu import Gpu
from ml4t_resources.store import Ref

if TYPE_CHECKING:
    from ml4t_assets.api.study import Study

# Bars that a long weekend can pass over before the prices count as out of date.
_BARS_BEHIND = 4
_NAMES_SHOWN = 5


@dataclass(frozen=True)
class Score:
    """The selected strategy at one close. `docs/daily-use.md` describes each field.

    Attributes:
        weights: the target from the latest scores, by symbol, whether or not a rebalance is due.
        contracts: in a straddle study, the options to sell. A weight is then their premium over NAV.
        rebalance: whether the strategy's schedule says to trade to `weights` now.
        exits, closed: what the overlay has ordered closed, and what it keeps in cash until the next rebalance.
        trades: what is due, sales first. None unless holdings or capital were given.
        fits_run: the models that this call fitted.
    """

    study: str
    as_of: date
    weights: dict[str, float]
    contracts: dict[str, str]
    scored_on: date
    rebalance: bool
    last_rebalance: date | None
    next_rebalance: date
    exits: dict[str, str]
    closed: list[str]
    stale: dict[str, date]
    trades: list[Order] | None
    capital: float | None
    selected: str
    model: str
    label: str
    strategy: str
    trained_until: date | None
    lag: int
    fill: str
    fits_run: int
    hash: str
    file: Path
    notes: list[str]


def score_study(
    study: "Study",
    as_of: date | str | None,
    holdings: "Source | Mapping[str, float] | None",
    capital: float | None,
    rebalance_now: bool,
    layout: Layout | None,
) -> Score:
    if holdings is not None or capital is not None:
        study.definition.instrument.check_account()
    day, held = _date_of(as_of), _read_holdings(holdings, layout or Layout())
    context = RunContext.open(study.workspace, study.progress)
    with context.workspace.in_use():
        return _score(
            study, ResolvedStudy(study.definition, context), day, held, capital, rebalance_now or held is None
        )


def _score(
    study: "Study",
    results: ResolvedStudy,
    day: date | None,
    held: pl.DataFrame | None,
    capital: float | None,
    now: bool,
) -> Score:
    scorer = Scorer(results, Gpu())
    bar = scorer.bar_of(day)
    account = None
    if held is not None or capital is not None:
        account = Account.of(
            held, _last_prices(results.data.sources["prices"], scorer.dates[bar].item()), capital
        )
    notes, fits_run = _new_findings(results), 0
    if not scorer.is_selected:
        study.progress.note(f"{results.study.name} has not been run as it now stands, so it is run first.")
        results.store_data()
        notes, fits_run = [], study.run().fits_run
    weights = scorer.score(bar)
    advice, chosen = weights.advice, weights.chosen
    notes += [*_warnings(scorer, advice, day), *(account.notes if account else ())]
    trades = _trades(account, advice, results, now) if account else None
    if unpriced := [each.symbol for each in trades or () if each.symbol in advice.stale]:
        notes.append(f"The trades in {_some(unpriced)} are sized at a stale price.")
    for note in notes:
        study.progress.note(note)
    return Score(
        study=results.study.name,
        **dict(advice),
        trades=trades,
        capital=account.capital if account else None,
        selected=chosen.hash,
        model=weights.refits.selected.title,
        label=weights.refits.selected.training.label,
        strategy=chosen.row["strategy"],
        **dict(chosen.setup.execution),
        fits_run=fits_run + len(weights.refits.fitted),
        hash=weights.hash,
        file=scorer.file(bar),
        notes=notes,
    )


def _date_of(given: date | str | None) -> date | None:
    if isinstance(given, datetime):
        return given.date()
    try:
        return given if given is None or isinstance(given, date) else date.fromisoformat(str(given))
    except ValueError:
        raise InputError(f"--as-of: {given!r} is not a date. Write it as in 2024-03-28.") from None


def _read_holdings(given: "Source | Mapping[str, float] | None", layout: Layout) -> pl.DataFrame | None:
    if isinstance(given, Mapping):
        given = pl.DataFrame({"symbol": list(given), "shares": list(given.values())}, strict=False)
    return None if given is None else load_holdings(given, layout).table


def _last_prices(source: DataSource, day: date) -> dict[str, float]:
    """As the file has them. A rescaled history is stored on its old basis, at which nothing trades now."""
    rescaled = any(finding.kind == "rescaled_history" for finding in source.findings)
    table = (
        load_prices(source.study.path(source.entry.file), source.entry.layout()).table
        if rescaled
        else source.table()
    )
    last = table.lazy().filter(pl.col("timestamp") <= day).group_by("symbol").agg(pl.col("close").last())
    return dict(last.collect().iter_rows())


def _trades(account: Account, advice: Advice, results: ResolvedStudy, now: bool) -> list[Order]:
    if not (advice.rebalance or now):
        return account.close({*advice.exits, *advice.closed})
    # An exit overrides a rebalance that would keep the position. With no lag, both have been filled already.
    barred = advice.closed if results.spec.execution.lag == 0 else ()
    weights = {
        symbol: weight
        for symbol, weight in advice.weights.items()
        if symbol not in barred and advice.exits.get(symbol) != ("long" if weight > 0 else "short")
    }
    return account.rebalance(weights, results.spec.backtest)


def _new_findings(results: ResolvedStudy) -> list[str]:
    """What is found in the data now that was not when the study last saw it."""
    workspace, known = results.context.workspace, set()
    last = last_run(workspace.journal, results.study.name)
    for ref in last["uses"] if last else ():
        try:
            known |= {
                each["message"] for each in workspace.store.manifest(Ref(*ref)).facts.get("findings", ())
            }
        except DamagedError:
            continue
    return [finding.message for finding in results.plan.findings if finding.message not in known]


def _warnings(scorer: Scorer, advice: Advice, asked: date | None) -> Iterator[str]:
    spacing = np.median(np.diff(scorer.dates[-_BARS_BEHIND * 5 :]).astype(int))
    last = scorer.dates[scorer.dates <= np.datetime64(asked or date.max)][-1].item()
    if last != advice.as_of:
        yield f"Hardly any name has a price on {last}, so these are the weights of {advice.as_of}."
    if ((asked or date.today()) - last).days > spacing + _BARS_BEHIND:
        yield f"The last bar up to {asked or 'today'} is {last}. Update the prices before trading on it."
    elif asked and asked != last:
        yield f"The prices have no bar on {asked}, so these are the weights of {advice.as_of}."
    if advice.stale:
        cases = _some(f"{symbol} (since {day})" for symbol, day in advice.stale.items())
        yield (
            f"Prices that are missing or have stopped moving on {advice.as_of} ({len(advice.stale):,}): {cases}. "
            "A name without a price is not ranked, so check that the file is complete."
        )
    if advice.scored_on != advice.as_of and scorer.study.spec.sample == "daily":
        yield f"No name has a score after {advice.scored_on}, so these are that day's weights."
    yield from scorer.study.instrument.live_notes()
    if not scorer.anchored:
        yield (
            "The study has no fixed holdout, so each new bar moves its folds and runs it all again, and neither "
            "an overlay nor a count of bars between rebalances can be kept up. Set holdout.start to a date."
        )
    elif scorer.study.spec.holdout == HoldoutSettings():
        yield (
            "The holdout is fitted to the data, so its start can move as bars arrive, and the study then selects "
            "again. Set holdout.start to a date."
        )


def _some(names: Iterable[str]) -> str:
    listed = list(names)
    return ", ".join(listed[:_NAMES_SHOWN] + ["..."] * (len(listed) > _NAMES_SHOWN))
