"""Each name's straddle on each day: of the call and put pairs that meet the rules, the nearest to delta-neutral."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from ml4t_assets.arrays import Bools, Floats, Ints
from ml4t_assets.instruments.straddles.quotes import NONE, Quotes
from ml4t_assets.instruments.straddles.settings import StraddleRules

# Legs whose volatilities are further apart than this were priced on another spot, or at different times.
VOL_RATIO = 3
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Straddles:
    """The straddles of a market.

    Attributes:
        legs: (2, dates, symbols); the call's and the put's row in `quotes`, or NONE.
        funnel: how many prices, and then pairs, were left after each rule, by the words for that rule.
        discordant: (dates, symbols); where a pair was passed over because its legs' volatilities disagree.
    """

    quotes: Quotes
    legs: Ints
    funnel: dict[str, int]
    discordant: Bools

    @property
    def exists(self) -> Bools:
        return self.legs[0] != NONE

    @property
    def rows(self) -> Ints:
        """(2, straddles), by date and then symbol."""
        return self.legs[:, self.exists]

    def matrix(self, values: Floats) -> Floats:
        """A value for each straddle, as a (dates, symbols) matrix."""
        matrix = np.full(self.exists.shape, np.nan)
        matrix[self.exists] = values
        return matrix

    def relative_spread(self) -> Floats:
        """Rounded, so that equal spreads tie in a ranking."""
        half, mid = (values[self.rows].sum(axis=0) for values in (self.quotes.half, self.quotes.mid))
        return self.matrix(np.round(2 * half / mid, 9))

    def volume(self) -> Floats:
        """The contracts traded in the quieter leg."""
        return self.matrix(self.quotes.volume[self.rows].min(axis=0))


def choose_straddles(quotes: Quotes, rules: StraddleRules, n_symbols: int) -> Straddles:
    funnel = {"have a price": len(quotes.mid)}
    candidates = _candidates(quotes, rules, funnel)
    calls, puts = (candidates.filter(pl.col("sign") == sign) for sign in (1, -1))
    shared = ["bar", "symbol", "days", *([] if rules.strike_gap else ["strike"])]
    pairs = calls.join(puts, on=shared, suffix="_put", coalesce=False)
    gap = (pl.col("strike") - pl.col("strike_put")) / pl.col("spot")
    pairs = pairs.filter(gap.is_between(0, rules.strike_gap + _ROUNDING))
    funnel["pairs have strikes close enough (`strike_gap`)"] = len(pairs)

    agree = (pl.col("vol") / pl.col("vol_put")).is_between(1 / VOL_RATIO, VOL_RATIO)
    discordant = np.zeros((len(quotes.dates), n_symbols), dtype=bool)
    discordant[tuple(pairs.filter(~agree).select("bar", "symbol").to_numpy().T)] = True
    best = (
        pairs.filter(agree)
        .sort((pl.col("delta") + pl.col("delta_put")).abs(), "days", "strike", "strike_put")
        .unique(["bar", "symbol"], keep="first")
    )
    funnel["of those have legs whose implied volatilities agree"] = len(best)
    legs = np.full((2, *discordant.shape), NONE)
    legs[:, best["bar"].to_numpy(), best["symbol"].to_numpy()] = best.select("row", "row_put").to_numpy().T
    return Straddles(quotes, legs, funnel, discordant)


def deltas(quotes: Quotes, rows: Ints, vol: Floats) -> Floats:
    """The file's delta, or else that of Black and Scholes."""
    return np.where(np.isnan(quotes.delta[rows]), quotes.option(rows).greeks(vol).delta, quotes.delta[rows])


def _candidates(quotes: Quotes, rules: StraddleRules, funnel: dict[str, int]) -> pl.DataFrame:
    days = quotes.days_left(slice(None))
    rows = np.flatnonzero((days >= rules.days[0]) & (days <= rules.days[1]))
    funnel[f"are {rules.days[0]} to {rules.days[1]} days from expiry (`days`)"] = len(rows)
    mid, half = quotes.mid[rows], quotes.half[rows]
    rows = rows[(mid - half >= rules.min_bid - _ROUNDING) & (2 * half <= rules.max_spread * mid + _ROUNDING)]
    funnel["pass `min_bid` and `max_spread`"] = len(rows)
    vol = quotes.vol(rows)
    rows, vol = rows[np.isfinite(vol)], vol[np.isfinite(vol)]
    funnel["have an implied volatility"] = len(rows)
    columns = {name: getattr(quotes, name)[rows] for name in ("bar", "symbol", "sign", "strike", "spot")}
    table = pl.DataFrame(
        {"row": rows, "days": days[rows], "vol": vol, "delta": deltas(quotes, rows, vol), **columns}
    )
    table = table.filter(pl.col("delta").abs().is_between(*rules.delta))
    funnel[f"have a delta of {rules.delta[0]:g} to {rules.delta[1]:g} (`delta`)"] = len(table)
    return table
