"""Why a name has its score and its weight."""

from dataclasses import dataclass
from datetime import date

import numpy as np

from ml4t_assets.arrays import Floats, Ints
from ml4t_assets.errors import InputError, suggest
from ml4t_assets.live.day import TradingDay
from ml4t_assets.market.staleness import doubtful_prices
from ml4t_assets.models.contributions import contributions
from ml4t_assets.notebook import Displayed
from ml4t_assets.parallel import cores
from ml4t_assets.stages.forecast.derived import Blend
from ml4t_assets.stages.forecast.fits import Replay
from ml4t_assets.stages.forecast.forecasts import Forecasts

REST = "(baseline)"
Parts = dict[str, Floats]


@dataclass(frozen=True)
class Explanation(Displayed):
    """One name at one close.

    Attributes:
        score, rank: None if it has no score. The highest of the `scored` names has rank 1.
        weight: its target, as `score` gives it without holdings.
        held: its share of the strategy's own account before that, if the rule reads holdings.
        reason: the rule or limit that set the weight.
        binding: the limits on the whole book that bind.
        contributions: what each feature adds to the score, the largest first. With `(baseline)` they add up to it.
        values: those features' values.
        method: how the contributions were worked out.
    """

    symbol: str
    as_of: date
    scored_on: date
    model: str
    label: str
    strategy: str
    score: float | None
    rank: int | None
    scored: int
    weight: float
    held: float | None
    reason: str
    binding: list[str]
    contributions: dict[str, float]
    values: dict[str, float]
    method: str


def explain(day: TradingDay, symbol: str) -> Explanation:
    """The score, and the weight that the rule makes of it."""
    market, [column] = day.dataset.market, day.columns([symbol])
    if column < 0:
        hint = suggest(symbol, market.tickers)
        raise InputError(f"The prices up to {market.dates[-1]} have no symbol '{symbol}'. {hint}")
    decision, target, ticker = day.decision, day.target(), market.tickers[column]
    # The rule may rank scores that it has made neutral. The model's own are the ones to explain.
    [forecasts] = day.scores.trained(day.model, decision.bar, decision.bar, day.bar)
    rows, scores, grid = forecasts.rows, forecasts.values()[0], forecasts.panel.grid
    places = np.flatnonzero((grid.symbol[rows] == column) & np.isfinite(scores))
    reason = next((words for words, symbols in target.reasons.items() if column in symbols), None)
    score, rank, parts, values, method = None, None, {}, {}, ""
    if len(places):
        score, methods = float(scores[places[0]]), dict[str, None]()
        every = {name: float(part[places[0]]) for name, part in _parts(forecasts, rows, methods).items()}
        parts = dict(sorted(every.items(), key=lambda item: -abs(item[1]))) | {
            REST: score - sum(every.values())
        }
        features, row = forecasts.panel.features, int(rows[places[0]])
        names = [name for name in parts if name in features.names]
        values = dict(zip(names, features.values(names, slice(row, row + 1))[0].tolist(), strict=True))
        ranked = decision.score[decision.symbol == column]
        rank, method = int((decision.score > ranked).sum()) + 1, "; ".join(methods)
    else:
        reason = "; ".join(filter(None, (reason, _why_unscored(day, column))))
    exits, closed = day.overlay()
    overlay = "; the overlay is closing it" * (ticker in exits) + "; the overlay has closed it" * (
        ticker in closed
    )
    return Explanation(
        symbol=ticker,
        as_of=market.dates[-1].item(),
        scored_on=market.dates[decision.bar].item(),
        model=day.model.title,
        label=day.model.training.label,
        strategy=day.setup.instrument.describe(day.strategy),
        score=score,
        rank=rank,
        scored=int(np.isfinite(decision.score).sum()),
        weight=float(target.weight[column]),
        held=float(decision.held[column]) if day.strategy.sees_holdings else None,
        reason=(reason or "the rule gives it no weight") + overlay,
        binding=list(target.binding),
        contributions=parts,
        values=values,
        method=method,
    )


def _parts(forecasts: Forecasts, rows: Ints, methods: dict[str, None]) -> Parts:
    """Each feature's part in the forecasts of one date's rows. The methods that it takes are added to `methods`."""
    if isinstance(forecasts, Replay):
        fit = forecasts.fit
        parts, method = contributions(
            forecasts.model, fit.rows_of(forecasts.panel, rows), fit.runtime(cores())
        )
        methods[method] = None
        return dict(zip(fit.features, parts.T, strict=True))
    if not isinstance(forecasts, Blend):
        methods["a score that no model was fitted for counts whole"] = None
        return {next(iter(forecasts.config.coverage.given)): _scores(forecasts, rows)}
    methods[
        "a blend is the mean of its members' z-scores, so parts are measured from their mean over the names"
    ] = None
    total: Parts = {}
    for member, share in zip(forecasts.members, forecasts.weights / forecasts.weights.sum(), strict=True):
        sd = _scores(member, rows).std(ddof=1)
        for name, part in _parts(member, rows, methods).items() if sd > 0 else ():
            total[name] = total.get(name, 0) + share * (part - part.mean()) / sd
    return total


def _scores(forecasts: Forecasts, rows: Ints) -> Floats:
    return forecasts.values().mean(axis=0, dtype=np.float64)[np.searchsorted(forecasts.rows, rows)]


def _why_unscored(day: TradingDay, column: int) -> str:
    market = day.dataset.market
    if doubt := doubtful_prices(market).get(market.tickers[column]):
        return f"not scored: {doubt.reason}, and its last trusted price is of {doubt.last_fresh}"
    if not day.dataset.eligible[day.decision.bar, column]:
        return "not scored: the study's `universe` does not take it in on this date"
    return "not scored: the model lacks the history or the outside score that it needs"
