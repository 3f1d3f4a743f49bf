"""The backtest's rules as a plain loop over dictionaries, sharing no code with the product."""

import math
import statistics
from fnmatch import fnmatchcase

import numpy as np


def portfolio(scores, strategy):
    if strategy.portfolio == "equal_weight":
        return dict.fromkeys(range(len(scores)), 1 / len(scores))
    scored = {name: score for name, score in enumerate(scores) if math.isfinite(score)}
    if len(set(scored.values())) < 2:
        return {}
    if strategy.portfolio == "demeaned":
        mean = statistics.fmean(scored.values())
        gross = sum(abs(score - mean) for score in scored.values())
        weights = {name: (score - mean) / gross for name, score in scored.items()}
    else:
        k = strategy.top_k or max(1, int(strategy.quantile * len(scored)))
        k = min(k, len(scored) // 2 if strategy.long_short else len(scored))
        weights = dict.fromkeys(scored, 0.0)
        for side in (1, -1) if strategy.long_short else (1,):
            for name, score in scored.items():
                ahead = sum(side * other > side * score for other in scored.values())
                level = list(scored.values()).count(score)
                weights[name] += side * min(max(k - ahead, 0), level) / level / k
    return {name: weight for name, weight in weights.items() if abs(weight) > 1e-13}


def trade_cost(market, costs, name, bar, known, value, raw):
    own, value = costs.buy_bps if value > 0 else costs.sell_bps, abs(value)

    def by_symbol(levels, default):
        matches = [pattern for pattern in levels if fnmatchcase(market.symbols[name], pattern)]
        return levels[max(matches, key=len)] if matches else default

    eras = [start for start in costs.cost_bps_by_era if start <= market.dates[bar].item()]
    bps = costs.cost_bps_by_era[max(eras)] if eras else costs.cost_bps if own is None else own
    fee = value * by_symbol(costs.cost_bps_by_symbol, bps) / 1e4 + value / raw * costs.commission_per_share
    cost = max(fee, costs.min_fee) + value / raw * by_symbol(costs.half_spread_by_symbol, costs.half_spread)
    closes = market.close[max(known - 21, 0) : known + 1, name]
    returns = closes[1:] / closes[:-1] - 1
    if costs.impact and np.isfinite(returns).sum() > 1:
        dollars = np.nanmean((market.raw_close * market.volume)[max(known - 20, 0) : known + 1, name])
        cost += value * costs.impact * np.nanstd(returns, ddof=1) * math.sqrt(value / dollars)
    return cost


def band(scores, held, k, hold_until):
    """Long only, for scores without ties."""
    ranked = sorted(
        (name for name, score in enumerate(scores) if math.isfinite(score)), key=lambda n: -scores[n]
    )
    kept = [name for name in ranked[:hold_until] if held.get(name, 0) > 0]
    names = (kept + [name for name in ranked if name not in kept])[:k]
    return dict.fromkeys(names, 1 / len(names))


def dropout(scores, held, k, swap):
    """The steps of Qlib's TopkDropoutStrategy, with all its cash invested, where every name trades."""

    def best_first(names):
        return sorted(names, key=lambda name: -scores[name] if math.isfinite(scores[name]) else math.inf)

    outside = [name for name, score in enumerate(scores) if name not in held and math.isfinite(score)]
    newcomers = best_first(outside)[: swap + k - len(held)]
    sold = [name for name in best_first([*held, *newcomers])[-swap:] if name in held]
    bought = newcomers[: len(sold) + k - len(held)]
    kept = {name: weight for name, weight in held.items() if name not in sold}
    return kept | {name: (1 - sum(kept.values())) / len(bought) for name in bought}


def can_trade(market, costs, name, bar, price, buying):
    if math.isnan(price) or math.isnan(market.close[bar, name]) or market.volume[bar, name] == 0:
        return False
    earlier = market.close[:bar, name][np.isfinite(market.close[:bar, name])]
    move = (price / earlier[-1] - 1) * (1 if buying else -1) if len(earlier) else 0
    ranges = market.high[: bar + 1, name] - market.low[: bar + 1, name]
    sizes = np.abs(market.close[1:bar, name] / market.close[: bar - 1, name] - 1) if bar else np.empty(0)
    is_fund = not (ranges > 0).any() and ((sizes > 0) & (sizes < 0.045)).any()
    locked = ranges[-1] == 0 and move >= 0.045 and not is_fund
    return not locked and move < (costs.price_limit or math.inf)


def navs(market, execution, rule, decided, end, overlay, costs):
    """NAV in currency from bar 0 to `end`. `rule(bar, held)` gives the weights wanted on each bar of `decided`."""
    cash, units, marks, seen, entries, exits, history = costs.capital, {}, {}, {}, {}, {}, []
    targets, waiting, buying, budget = {}, {}, {}, 1

    def mark(prices, bar):
        for name in np.flatnonzero(np.isfinite(prices)):
            marks[name], seen[name] = prices[name], bar

    def worth(name):
        return units[name] * marks[name] if name in units else 0.0

    def nav():
        return cash + sum(map(worth, units))

    def decide(bar):
        held = {name: worth(name) / nav() for name in units}
        for earlier in range(bar - execution.lag + 1, bar):
            if earlier in targets:
                held = {
                    name: held.get(name, 0) if keep else weight
                    for name, (weight, keep) in targets[earlier].items()
                }
        held = {name: weight for name, weight in held.items() if weight}
        wanted, keeps = rule(bar, held)
        targets[bar] = {n: (w, keeps and abs(w - held.get(n, 0)) <= 1e-12) for n, w in wanted.items()}

    def watch(bar):
        for name, held in units.items() if overlay else ():
            opened, path = entries[name]
            path.append(marks[name])
            since_entry = path[-1] / path[0] - 1 if held > 0 else 1 - path[-1] / path[0]
            since_best = path[-1] / max(path) - 1 if held > 0 else 1 - path[-1] / min(path)
            if (
                (overlay.stop_loss and since_entry <= -overlay.stop_loss)
                or (overlay.trailing_stop and since_best <= -overlay.trailing_stop)
                or (overlay.time_exit and bar - opened >= overlay.time_exit)
            ):
                exits.setdefault(name, bar + execution.lag)

    def place(bar):
        nonlocal waiting, buying, budget
        if (new := targets.get(bar - execution.lag)) is not None:
            weights = [weight for weight, _ in new.values()]
            budget = math.inf if min(weights, default=0) < 0 else max(sum(weights), 1)
            waiting, buying = (
                dict.fromkeys(units, 0.0) | {name: weight for name, (weight, _) in new.items()},
                {},
            )
            waiting = {name: weight for name, weight in waiting.items() if not new.get(name, (0, False))[1]}
        for name, due in exits.items():
            if due <= bar and (name not in waiting or waiting[name] * units[name] > 0):
                waiting[name], buying[name] = 0.0, units[name] < 0

    def allowances(prices, bar, before):
        """The value that each waiting order may trade."""
        gaps, allowed = {name: weight * before - worth(name) for name, weight in waiting.items()}, {}
        for name, gap in gaps.items():
            if buying.setdefault(name, gap > 0) != (gap > 0):
                del waiting[name]
            elif not can_trade(market, costs, name, bar, prices[name], gap > 0):
                allowed[name] = 0
            else:
                raw = prices[name] * market.raw_close[bar, name] / market.close[bar, name]
                allowed[name] = (costs.max_volume_share or math.inf) * market.volume[bar, name] * raw
        moves = {name: math.copysign(min(abs(gaps[name]), allowed[name]), gaps[name]) for name in allowed}
        purchases = {name: move for name, move in moves.items() if move > 0 and waiting[name] > 0}
        lacking = sum(map(worth, units)) + sum(moves.values()) - budget * before
        for name, move in purchases.items() if lacking > 1e-9 * before else ():
            allowed[name] = move * max(1 - lacking / sum(purchases.values()), 0)
            if move == gaps[name] and all(moves[other] == gaps[other] for other in moves if gaps[other] < 0):
                waiting[name], allowed[name] = (worth(name) + allowed[name]) / before, math.inf
        return allowed

    def trade(prices, bar):
        nonlocal cash
        before = nav()
        for name, most in allowances(prices, bar, before).items():
            if most <= 1e-12 * before:
                continue
            price, held, weight = prices[name], units.get(name, 0.0), waiting[name]
            per_unit = market.close[bar, name] / market.raw_close[bar, name]
            raw = price / per_unit
            shares = (
                math.trunc(weight * before / raw + 1e-10 * np.sign(weight))
                if costs.whole_shares
                else weight * before / raw
            )
            bought, closing = shares - held * per_unit, not shares
            if shares and costs.whole_shares:
                bought = round(bought)
            if max(abs(bought * raw), abs(weight * before - held * price)) <= most:
                del waiting[name]
            if abs(bought * raw) > most:
                bought, closing = (
                    math.copysign(most // raw if costs.whole_shares else most / raw, bought),
                    False,
                )
            if not bought or (not closing and abs(bought * raw) < max(costs.min_trade, 1e-12 * before)):
                continue
            cash -= bought * raw + trade_cost(
                market, costs, name, bar, bar - execution.lag, bought * raw, raw
            )
            units[name] = 0.0 if closing else held + bought / per_unit
            if units[name] * held <= 0:
                entries[name] = (bar, [price])
                exits.pop(name, None)
            if not units[name]:
                del units[name]

    for bar in range(end + 1):
        short = sum(-worth(name) for name, held in units.items() if held < 0)
        earned = max(cash, 0) * costs.interest_bps * (bar >= execution.lag + (execution.fill == "close"))
        cash += (earned - short * costs.borrow_bps - max(-cash, 0) * costs.financing_bps) / 1e4 / 252
        for name in [name for name in units if math.isfinite(market.delisting_return[bar - 1, name])]:
            cash += (
                units.pop(name) * market.close[bar - 1, name] * (1 + market.delisting_return[bar - 1, name])
            )
            exits.pop(name, None)
            waiting.pop(name, None)
        prices = market.open[bar] if execution.fill == "open" else market.close[bar]
        mark(prices, bar)
        if nav() <= 0:
            return [*history, 0.0]
        if execution.fill == "close":
            watch(bar)
        if bar in decided and not execution.lag:
            decide(bar)
        place(bar)
        trade(prices, bar)
        mark(market.close[bar], bar)
        if execution.fill == "open":
            watch(bar)
        if nav() <= 0:
            return [*history, 0.0]
        if bar in decided and execution.lag:
            decide(bar)
        history.append(nav())
    return history
