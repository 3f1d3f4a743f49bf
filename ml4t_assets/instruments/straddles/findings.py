"""What a straddle study assumes, and what its data made it leave out."""

import numpy as np
import polars as pl

from ml4t_assets.arrays import Bools, Ints
from ml4t_assets.findings import Finding
from ml4t_assets.instruments.straddles.paths import Follower, Sales
from ml4t_assets.instruments.straddles.quotes import TICK
from ml4t_assets.instruments.straddles.settings import StraddleRules
from ml4t_assets.instruments.straddles.straddles import VOL_RATIO
from ml4t_assets.instruments.straddles.underlying import carried, previous
from ml4t_assets.market.bars import STALE_BARS, Market
from ml4t_assets.market.reading.result import found

LARGE_MOVE = 0.3


def assumptions(rules: StraddleRules) -> list[Finding]:
    strikes = (
        f"the call's strike at most {100 * rules.strike_gap:g}% of the spot above the put's"
        if rules.strike_gap
        else "one strike"
    )
    day = "the decision day" if rules.contract == "decision" else "the day of the fill, at that close"
    messages = {
        "straddle_contracts": (
            f"A straddle is a call and a put {rules.days[0]} to {rules.days[1]} days from expiry, with {strikes} "
            f"and deltas of {rules.delta[0]:g} to {rules.delta[1]:g}. The pair sold is that of {day}."
        ),
        "straddle_marking": (
            "On a day without its own price, a sold option is valued by Black-Scholes, at the implied volatility "
            "of its expiry's nearest strike or else at its last. Those marks shape the daily returns and the hedge."
            if rules.marking == "model"
            else "Sold options are marked at their mids. On a day without one, the mark and the hedge stand."
        ),
        "straddle_pricing": (
            "Implied volatilities and Greeks that the file lacks are those of Black-Scholes, at an interest rate "
            f"of {100 * rules.rate:g}% and with no dividends."
        ),
    }
    if rules.assumed_spread is not None:
        floor = f", or {TICK:g} if that is more" if rules.assumed_spread else ""
        messages["assumed_spread"] = (
            f"An option without a quote is taken to have its close as its mid, and an assumed spread of "
            f"{100 * rules.assumed_spread:g}% of that{floor}. Liquidity is therefore ranked by contracts traded."
        )
    return [Finding(kind, 1, message) for kind, message in messages.items()]


def losses(market: Market, follower: Follower, eligible: Bools, inferred_splits: bool) -> list[Finding]:
    """The splits, and the eligible straddles that are not sold or not held to expiry, by cause."""
    bar, symbol = np.nonzero(eligible[: max(len(eligible) - follower.lag, 0)])
    sales = follower.sell(bar, symbol)
    unfilled = np.setdiff1d(np.arange(len(bar)), sales.order)
    split = follower.split_between(sales.entry, sales.expiry, sales.symbol)
    unsettled = sales.where(np.isnan(follower.settlement(sales)) & ~split & (sales.expiry < len(eligible)))

    def cells(orders: Ints) -> tuple[Ints, Ints]:
        return bar[orders], symbol[orders]

    of = f"Of {len(bar):,} eligible straddles, those"
    cases = {
        "splits": (
            np.nonzero(follower.splits),
            "Splits told from jumps in the unadjusted prices, which count as no return"
            if inferred_splits
            else "Splits and special payouts, across which no contract is followed",
        ),
        "large_moves": (
            np.nonzero(np.abs(market.close / previous(market.close) - 1) > LARGE_MOVE),
            f"Moves of over {LARGE_MOVE:.0%} that were taken as real",
        ),
        "discordant_legs": (
            np.nonzero(follower.straddles.discordant),
            f"Days on which a pair was passed over because one leg implies {VOL_RATIO} times the other's volatility",
        ),
        "unfilled_straddles": (
            cells(unfilled),
            f"{of} with no price on the day of the fill, and so no label",
        ),
        "straddles_across_splits": (
            cells(sales.order[split]),
            f"{of} that meet a split, have no label, and are bought back at their last ask",
        ),
        "unsettled_straddles": (
            cells(unsettled.order),
            f"{of} whose underlying has no close at expiry, and that are bought back at their last ask",
        ),
    }
    findings = []
    for kind, ((bars, symbols), what) in cases.items():
        rows = {"symbol": pl.Series(market.symbols).gather(symbols), "timestamp": market.dates[bars]}
        findings += found(kind, pl.DataFrame(rows).sort("symbol", "timestamp"), what)
    return findings + _missed_moves(follower, unsettled, len(sales.order))


def _missed_moves(follower: Follower, unsettled: Sales, n_sales: int) -> list[Finding]:
    """Prices often go missing after a large move, which is just when a seller loses."""
    following = carried(follower.spots[::-1])[::-1]
    ahead = np.minimum(unsettled.expiry[:, None] + np.arange(STALE_BARS + 1), len(following) - 1)
    resumes = np.isfinite(follower.spots[ahead, unsettled.symbol[:, None]]).any(axis=1)
    sales = unsettled.where(
        resumes & ~follower.split_between(unsettled.entry, ahead[:, -1], unsettled.symbol)
    )
    if not len(sales.order):
        return []
    paid = follower.follow(sales).value[:, -1]
    extra = (follower.intrinsic(sales.legs, following[sales.expiry, sales.symbol]) - paid) / sales.premium
    message = (
        "A buy-back misses any move after the last close. Settled on the next close instead, "
        f"{len(extra):,} of those straddles would have cost {abs(extra.mean()):.0%} of their premium "
        f"{'more' if extra.mean() > 0 else 'less'}, before the hedge: {abs(extra.sum()) / n_sales:.1%} of the "
        "premium of all straddles."
    )
    return [Finding("missed_moves", len(extra), message)]
