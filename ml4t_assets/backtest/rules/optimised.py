"""The optimiser as a portfolio rule: it states each decision's problem from the study's data, costs and limits."""

import math

import numpy as np

from ml4t_assets.arrays import Bools, Floats, Ints
from ml4t_assets.backtest.ledger import IMPACT_BARS, price_moves
from ml4t_assets.backtest.rates import cost_rates
from ml4t_assets.backtest.rules.protocol import Decision, RuleContext, Target
from ml4t_assets.errors import InputError
from ml4t_assets.optimiser.book import SCALED_UP, best_book
from ml4t_assets.optimiser.expected_returns import SignalRecord
from ml4t_assets.optimiser.problem import LinearLimits, Problem, Solution
from ml4t_assets.optimiser.settings import OptimiserSettings
from ml4t_assets.risk.model import Covariance, RiskModel
from ml4t_assets.risk.neutral import group_columns
from ml4t_assets.risk.returns import earned_returns

# The least aversion to risk, as a share of that which would meet the target if trading were free.
# With less, the few names that are worth a trade would take the whole budget of risk.
LEAST_AVERSION = 0.15
# No trade is free. Without any cost, scores that have shown no skill would be followed to the letter.
LEAST_COST = 1e-4
USUAL_MAX_WEIGHT, EQUAL_WEIGHTS = 0.05, 10


class OptimisedRule:
    """Expected return less risk less costs, at a target of risk and within limits.

    Args:
        settings: the target and the limits.
        long_short: otherwise the book is fully invested, and its risk is measured against the benchmark.
        context: its inputs must hold a risk model and the traded label's forecasts.
    """

    def __init__(self, settings: OptimiserSettings, long_short: bool, context: RuleContext) -> None:
        inputs, market = context.inputs, context.market
        if inputs.risk is None or not inputs.forecasts:
            raise ValueError("The optimiser needs a risk model and the record of its forecasts.")
        self.settings, self.long_short, self.context = settings, long_short, context
        self.risk: RiskModel = inputs.risk
        self.rates = cost_rates(market, context.costs, context.bars_per_year)
        self.columns = group_columns(list(settings.exposure_limits), inputs.groups)
        self.forecasts = inputs.forecasts if settings.blend else inputs.forecasts[:1]
        bars = np.arange(len(market.dates) + 1, dtype=self.forecasts[0].bar.dtype)
        self.edges = [each.bar.searchsorted(bars) for each in self.forecasts]
        if not long_short:
            _require_room_to_invest(settings, int(np.diff(self.edges[0]).max()))
        fills = market.open if context.execution.fill == "open" else None
        self.record = SignalRecord(
            self._scores_at,
            int(self.forecasts[0].bar[0]),
            [max(each.horizon, context.holding_bars) for each in self.forecasts],
            earned_returns(market.close if fills is None else fills),
            self.risk,
            context.execution.lag,
            context.bars_per_year,
        )

    def __call__(self, decision: Decision) -> Target:
        scored = np.zeros(len(decision.held), bool)
        scored[decision.symbol[np.isfinite(decision.score)]] = True
        if not self.risk.covers(decision.bar):
            reason = "left as held: there are too few prices yet to estimate risk"
            return Target(decision.held.copy(), {reason: decision.symbol}, conflicts=("risk",))
        if not scored.any():
            return Target(np.where(decision.tradable, 0.0, decision.held))
        benchmark = self.risk.benchmark_weights(self.context.inputs.benchmark, decision.bar, decision.symbol)
        symbols = np.flatnonzero(scored | (decision.held != 0) | (benchmark != 0))
        problem = self.problem(decision, symbols, scored[symbols], benchmark[symbols])
        fillable = self._within_volume(problem, decision, symbols)
        found = best_book(fillable, self.settings.max_names, self.rates.min_fee / decision.nav)
        at_volume = ((found.weight == fillable.lower) & (fillable.lower > problem.lower)) | (
            (found.weight == fillable.upper) & (fillable.upper < problem.upper)
        )
        weight = np.zeros(len(decision.held))
        weight[symbols] = found.weight
        reasons = {}
        if decision.explain:
            why = _reasons(problem, found, scored[symbols], decision.tradable[symbols], at_volume)
            reasons = {phrase: symbols[chosen] for phrase, chosen in why.items() if chosen.any()}
        return Target(
            weight, reasons, (*found.binding, *["max_volume_share"] * bool(at_volume.any())), found.conflicts
        )

    def problem(self, decision: Decision, symbols: Ints, scored: Bools, benchmark: Floats) -> Problem:
        """The decision's problem, over the names that are scored, held or in the benchmark."""
        settings, bar, held = self.settings, decision.bar, decision.held[symbols]
        covariance = self.risk.covariance(bar, symbols)
        scores = self._labels(bar, symbols, decision.symbol, decision.score)
        expected = self.record.forecast(bar, symbols, scores, covariance)
        neutral = benchmark * (not self.long_short)

        target = settings.risk / math.sqrt(self.context.bars_per_year)
        if not self.long_short:
            target = math.sqrt(max(target**2 - self.risk.untracked[bar], target**2 / 4))
        count = min(int(scored.sum()), 5 * (settings.max_names or len(symbols)))
        most = settings.max_weight or neutral + max(USUAL_MAX_WEIGHT, EQUAL_WEIGHTS / count)
        frozen, upper = ~decision.tradable[symbols], most * scored
        # A halted name stays as held. If that is above max_weight, an order to trim it waits for it to trade.
        kept = held.clip(-settings.max_weight, settings.max_weight) if settings.max_weight else held
        buy, sell = (
            np.maximum(rate[symbols], LEAST_COST)
            for rate in self.rates.proportional(self.context.market, bar)
        )
        impact = self._impact(decision, symbols)
        # At this aversion a usual position's risk outweighs its costs many times, so more could not lower it.
        pull = target * math.sqrt(float(covariance.specific.mean()) / len(symbols))
        strongest = 30 * (expected.gain / target + float((buy + sell + impact).mean()) / pull)
        return Problem(
            alpha=expected.alpha,
            held=held,
            benchmark=neutral,
            lower=np.where(frozen, kept, -upper if self.long_short else 0.0),
            upper=np.where(frozen, kept, upper),
            buy=buy,
            sell=sell,
            impact=impact,
            borrow=self.rates.borrow * expected.horizon,
            covariance=expected.covariance,
            aversion=LEAST_AVERSION * expected.gain / target,
            exposures=self._limits(bar, symbols, covariance, benchmark),
            max_gross=settings.max_gross,
            max_turnover=settings.max_turnover or math.inf,
            max_risk=target,
            max_aversion=strongest,
        )

    def _within_volume(self, problem: Problem, decision: Decision, symbols: Ints) -> Problem:
        """No trade is larger than can fill by the next decision, unless the name's own bounds call for it."""
        market = self.context.market
        if math.isinf(self.rates.volume_share) or market.volume is None:
            return problem
        recent = slice(max(decision.bar + 1 - IMPACT_BARS, 0), decision.bar + 1)
        traded = np.ma.masked_invalid(market.volume[recent, symbols] * market.raw_close[recent, symbols])
        # As in the ledger, a bar without a volume limits nothing.
        usual = np.ma.median(np.ma.masked_less_equal(traded, 0), axis=0).filled(np.inf)
        room = self.rates.volume_share * usual * self.context.holding_bars / decision.nav
        lower, upper = ((problem.held + side * room).clip(problem.lower, problem.upper) for side in (-1, 1))
        return problem._replace(lower=lower, upper=upper)

    def _scores_at(self, bar: int) -> tuple[Ints, Floats]:
        traded, rows = self.forecasts[0], slice(*self.edges[0][bar : bar + 2])
        symbols = traded.symbol[rows].astype(np.int64)
        return symbols, self._labels(bar, symbols, symbols, traded.score[rows])

    def _labels(self, bar: int, symbols: Ints, scored: Ints, score: Floats) -> Floats:
        """(labels, symbols): the traded label's scores as given, and the others' of that bar."""
        every = np.full((len(self.forecasts), len(self.context.market.symbols)), np.nan)
        every[0, scored] = score
        for place in range(1, len(every)):
            other, rows = self.forecasts[place], slice(*self.edges[place][bar : bar + 2])
            every[place, other.symbol[rows]] = other.score[rows]
        return every.take(symbols, axis=1)

    def _impact(self, decision: Decision, symbols: Ints) -> Floats:
        market = self.context.market
        if not self.rates.impact or market.volume is None:
            return np.zeros(len(symbols))
        moves = price_moves(
            market.close, market.raw_close, market.volume, symbols, decision.bar, decision.nav
        )
        return self.rates.impact * moves

    def _limits(self, bar: int, symbols: Ints, covariance: Covariance, benchmark: Floats) -> LinearLimits:
        settings, groups = self.settings, self.context.inputs.groups
        names, rows = ["max_net" if self.long_short else "fully invested"], [np.ones(len(symbols))]
        room = [settings.max_net * self.long_short]
        for name, limit in settings.exposure_limits.items():
            if groups is not None and name in self.columns:
                codes = groups.codes(name)[bar, symbols]
                found = list(np.unique(codes)[:, None] == codes)
            elif name == "beta":
                found = [covariance.times(benchmark) / covariance.sd(benchmark) ** 2]
            else:
                found = [self.risk.characteristic(name, bar, symbols)]
            rows += found
            names += [f"{'neutral' if name in settings.neutral else 'max_exposure'}: {name}"] * len(found)
            room += [limit] * len(found)
        matrix = np.array(rows, np.float64)
        level = matrix @ benchmark * (not self.long_short)
        return LinearLimits(tuple(names), matrix, level - room, level + room)


def _require_room_to_invest(settings: OptimiserSettings, n_names: int) -> None:
    if settings.max_gross < 1:
        raise InputError(
            f"A long-only book is fully invested, which max_gross {settings.max_gross:g} does not allow. "
            "Raise max_gross to 1, or set long_short."
        )
    count = min(n_names, settings.max_names or n_names)
    if settings.max_weight and settings.max_weight * count < 1 - 1e-12:
        names = f"max_names {count}" if count < n_names else f"the {count} names that are scored"
        raise InputError(
            f"A long-only book is fully invested, but max_weight {settings.max_weight:g} and {names} allow only "
            f"{100 * settings.max_weight * count:g}%. Raise max_weight to {math.ceil(1e4 / count) / 1e4:g} or more."
        )


def _reasons(
    problem: Problem, found: Solution, scored: Bools, tradable: Bools, at_volume: Bools
) -> dict[str, Bools]:
    """For each name, the first of these that applies."""
    weight, binding = found.weight, found.binding
    rooms = [name for name in ("max_names", "max_gross", "max_turnover") if name in binding]
    worth = "its costs" + f" and its share of {' and '.join(rooms)}" * bool(rooms)
    candidates = {
        "kept as held: it did not trade at this close": ~tradable & (weight == problem.held),
        "not held: it has no score": ~scored & tradable,
        "at max_weight": (weight != 0) & ((weight == problem.upper) | (weight == problem.lower)),
        "traded as far as max_volume_share allows": at_volume,
        f"not held: its expected return does not pay for its risk, {worth}": weight == 0,
        f"kept as held: a trade would not pay for {worth}": weight == problem.held,
        "scaled with the whole book, whose risk had fallen below its target": np.full(
            len(weight), SCALED_UP in binding
        ),
        f"sized so that its expected return just pays for its risk, {worth}": np.ones(len(weight), bool),
    }
    first = np.array(list(candidates.values())).argmax(axis=0)
    return {phrase: first == place for place, phrase in enumerate(candidates)}
