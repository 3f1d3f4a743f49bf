"""Today's weights, and the trades that they call for."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from ml4t_assets.api.trading import date_of, opened, run_if_needed
from ml4t_assets.backtest.orders import Account, Order
from ml4t_assets.engine.history import last_run
from ml4t_assets.live.day import TradingDay
from ml4t_assets.live.scorer import NO_VERDICT, Scorer
from ml4t_assets.live.weights import Advice
from ml4t_assets.market.reading import Layout, Source, load_prices
from ml4t_assets.market.reading.holdings import load_holdings
from ml4t_assets.market.reading.result import Reading
from ml4t_assets.market.staleness import Doubt, doubtful_prices, last_prices
from ml4t_assets.notebook import Displayed
from ml4t_assets.run.resolved import ResolvedStudy
from ml4t_resources.errors import DamagedError
from ml4t_resources.store import Ref

if TYPE_CHECKING:
    from ml4t_assets.api.study import Study

# Bars that a long weekend can pass over before the prices count as out of date.
_BARS_BEHIND = 4
# What `Score` takes from the day's advice as it is.
_SCHEDULE = ("as_of", "scored_on", "rebalance", "last_rebalance", "next_rebalance", "trained_until")
_NAMES = ("contracts", "exits", "closed", "stale")


@dataclass(frozen=True)
class Score(Displayed):
    """The traded strategy at one close. `docs/commands.md` describes each field.

    Attributes:
        weights: the target from the latest scores, by symbol, whether or not a rebalance is due.
        contracts: in a straddle study, the options to sell. A weight is then their premium over NAV.
        rebalance: whether the strategy's schedule says to trade to `weights` now.
        exits, closed: what the overlay has ordered closed, and what it keeps in cash until the next rebalance.
        trades: what is due, sales first. None unless holdings or capital were given.
        blocked: the names that are held or wanted and get no order, each with the fault in its price.
        selected: the hash of the strategy's validation backtest.
        deployed: the day on which it was deployed, or None if it is only the study's present selection.
        fits_run: the models that this call fitted.
        revised: whether other weights had been published for this day.
    """

    _shown_first = ("study", "as_of", "rebalance", "trades", "weights", "verdict")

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
    blocked: dict[str, str]
    capital: float | None
    selected: str
    deployed: date | None
    verdict: str
    model: str
    label: str
    strategy: str
    trained_until: date | None
    lag: int
    fill: str
    fits_run: int
    hash: str
    file: Path
    revised: bool
    notes: list[str]


def score_study(
    study: "Study",
    as_of: date | str | None,
    holdings: "Source | Mapping[str, float] | None",
    capital: float | None,
    rebalance_now: bool,
    layout: Layout | None,
) -> Score:
    asked, held = date_of(as_of), _read_holdings(holdings, layout or Layout())
    with opened(study) as scorer:
        bar, account, doubts = scorer.bar_of(asked), None, {}
        if held is not None or capital is not None:
            scorer.study.instrument.check_account()
            doubts = doubtful_prices(scorer.scores.refits.snapshot(bar).dataset.market)
            account = Account.of(held.table if held else None, _last_prices(scorer, bar), capital, doubts)
        notes = _new_findings(scorer.resolved) if scorer.can_trade else []
        fits_run, day = run_if_needed(study, scorer), scorer.day(bar)
        publication = scorer.publish_day(day)
        advice, weights, trades = publication.advice, publication.advice.weights, None
        notes += [*_warnings(scorer, advice, asked), *filter(None, [publication.revision])]
        if account:
            notes += [*(finding.message for finding in (held.findings if held else ())), *account.notes]
            weights = day.by_ticker(day.target(account).weight) if day.strategy.sees_holdings else weights
            trades = _trades(account, advice, weights, day, now=rebalance_now or held is None)
            doubts = {
                name: doubt for name, doubt in doubts.items() if name in weights or account.shares.get(name)
            }
            notes += _account_notes(doubts, differs=weights != advice.weights)
    for note in notes:
        study.progress.note(note)
    return Score(
        study=scorer.study.name,
        **{name: getattr(advice, name) for name in (*_SCHEDULE, *_NAMES)},
        weights=weights,
        trades=trades,
        blocked={name: doubt.reason for name, doubt in doubts.items()},
        capital=account.capital if account else None,
        selected=scorer.traded.backtest,
        deployed=scorer.deployment.deployed_on if scorer.deployment else None,
        verdict=scorer.traded.verdict or NO_VERDICT,
        model=scorer.traded.model,
        label=scorer.traded.label,
        strategy=scorer.traded.description,
        **dict(day.validated.setup.execution),
        fits_run=fits_run + len(scorer.scores.fitted),
        hash=publication.hash,
        file=publication.file,
        revised=publication.revision is not None,
        notes=notes,
    )


def _read_holdings(given: "Source | Mapping[str, float] | None", layout: Layout) -> Reading | None:
    if isinstance(given, Mapping):
        given = pl.DataFrame({"symbol": list(given), "shares": list(given.values())}, strict=False)
    return None if given is None else load_holdings(given, layout)


def _last_prices(scorer: Scorer, bar: int) -> dict[str, float]:
    """As the file has them. A rescaled history is stored on its old basis, at which nothing trades now."""
    snapshot, source = scorer.scores.refits.snapshot(bar), scorer.resolved.data.sources["prices"]
    prices = last_prices(snapshot.dataset.market)
    if not any(finding.kind == "rescaled_history" for finding in source.findings):
        return prices
    fresh = load_prices(source.study.path(source.entry.file), source.entry.layout()).table
    quoted, stored = (
        dict(
            table.filter(pl.col("timestamp") <= snapshot.until)
            .group_by("symbol")
            .agg(pl.last("close"))
            .rows()
        )
        for table in (fresh, source.table())
    )
    return {
        name: quoted[name] if price == stored[name] else price * quoted[name] / stored[name]
        for name, price in prices.items()
    }


def _trades(
    account: Account, advice: Advice, weights: Mapping[str, float], day: TradingDay, *, now: bool
) -> list[Order]:
    if not (advice.rebalance or now):
        return account.close({*advice.exits, *advice.closed})
    return account.rebalance(
        advice.after_exits(weights, day.validated.setup.execution.lag), day.validated.costs
    )


def _account_notes(blocked: Mapping[str, Doubt], *, differs: bool) -> Iterator[str]:
    for name, doubt in blocked.items():
        yield f"No order is sized for {name}: {doubt.reason}. It is valued at its price of {doubt.last_fresh}."
    if differs:
        yield (
            "These weights are decided from your account. The published file has those of the strategy's own "
            "account, which has followed it since the holdout's start."
        )


def _new_findings(resolved: ResolvedStudy) -> list[str]:
    """What is found in the data now that was not when the study last saw it."""
    workspace, known = resolved.context.workspace, set()
    last = last_run(workspace.journal, resolved.study.name)
    for ref in last["uses"] if last else ():
        try:
            known |= {
                each["message"] for each in workspace.store.manifest(Ref(*ref)).facts.get("findings", ())
            }
        except DamagedError:
            continue
    return [finding.message for finding in resolved.plan.findings if finding.message not in known]


def _warnings(scorer: Scorer, advice: Advice, asked: date | None) -> Iterator[str]:
    spacing = np.median(np.diff(scorer.dates[-_BARS_BEHIND * 5 :]).astype(int))
    last, stamps = advice.as_of, scorer.resolved.data.sources["prices"].table().select("timestamp")
    if (newest := stamps.filter(pl.col("timestamp") <= (asked or date.max)).max().item()) > last:
        yield f"Too few names have a price on {newest} to make it a bar, so these are the weights of {last}."
    if ((asked or date.today()) - last).days > spacing + _BARS_BEHIND:
        yield f"The last bar up to {asked or 'today'} is {last}. Update the prices before trading on it."
    elif asked and asked not in (last, newest):
        yield f"The prices have no bar on {asked}, so these are the weights of {advice.as_of}."
    yield from advice.warnings
    if advice.scored_on != advice.as_of and not advice.rebalance and scorer.study.spec.sample == "daily":
        yield f"No name has a score after {advice.scored_on}, so these are that day's weights."
    yield from scorer.study.instrument.live_notes()
    yield from scorer.notes()
    if scorer.study.experiment:
        yield "With --set this is an experiment, and its weights are kept apart from the study's own."
