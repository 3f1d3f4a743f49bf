"""European options on a share without dividends (Black and Scholes 1973), on arrays that broadcast."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from ml4t_assets.arrays import Floats

DAYS_A_YEAR = 365
LOWEST_VOL, HIGHEST_VOL = 1e-3, 10.0
_ROUNDS = 100


class Greeks(NamedTuple):
    """For one share. Theta is for a calendar day, and vega for one point of volatility."""

    delta: Floats
    gamma: Floats
    theta: Floats
    vega: Floats


class Option(NamedTuple):
    """`sign` is 1 for a call and −1 for a put. `rate` is compounded continuously."""

    sign: Floats
    spot: Floats
    strike: Floats
    years: Floats
    rate: float = 0.0

    @np.errstate(all="ignore")
    def price(self, vol: Floats) -> Floats:
        return _price(self.sign, self.spot, self._present_strike, vol * np.sqrt(self.years))

    @np.errstate(all="ignore")
    def greeks(self, vol: Floats) -> Greeks:
        sign, spot, strike, root = self.sign, self.spot, self._present_strike, np.sqrt(self.years)
        d1 = _d1(spot, strike, vol * root)
        density = _density(d1)
        interest = sign * self.rate * strike * ndtr(sign * (d1 - vol * root))
        return Greeks(
            delta=sign * ndtr(sign * d1),
            gamma=density / (spot * vol * root),
            theta=-(spot * density * vol / (2 * root) + interest) / DAYS_A_YEAR,
            vega=spot * density * root / 100,
        )

    @np.errstate(all="ignore")
    def implied_vol(self, price: Floats) -> Floats:
        """The volatility that gives this price, or NaN if none between 0.1% and 1,000% does."""
        sign, spot, strike, root, price = np.broadcast_arrays(
            self.sign, self.spot, self._present_strike, np.sqrt(self.years), price
        )
        # By parity the time value is the price of the option that is out of the money, which cancels less.
        value = price - payoff(sign, spot, strike)
        sign = np.where(strike >= spot, 1.0, -1.0)
        low, high = LOWEST_VOL * root, HIGHEST_VOL * root
        inside = (value > np.maximum(_price(sign, spot, strike, low), 1e-12 * spot)) & (
            value < _price(sign, spot, strike, high)
        )
        vol = np.full(price.shape, np.nan)
        vol[inside] = (
            _solve(*(each[inside] for each in (sign, spot, strike, value, low, high))) / root[inside]
        )
        return vol

    @property
    def _present_strike(self) -> Floats:
        return self.strike * np.exp(-self.rate * self.years)


def payoff(sign: Floats, spot: Floats, strike: Floats) -> Floats:
    return np.maximum(sign * (spot - strike), 0.0)


def _d1(spot: Floats, strike: Floats, sd: Floats) -> Floats:
    return np.log(spot / strike) / sd + sd / 2


def _density(x: Floats) -> Floats:
    return np.exp(-x * x / 2) / np.sqrt(2 * np.pi)


def _price(sign: Floats, spot: Floats, strike: Floats, sd: Floats) -> Floats:
    d1 = _d1(spot, strike, sd)
    return sign * (spot * ndtr(sign * d1) - strike * ndtr(sign * (d1 - sd)))


def _solve(sign: Floats, spot: Floats, strike: Floats, value: Floats, low: Floats, high: Floats) -> Floats:
    """Newton's method on the log of the price, bisecting where a step would leave the bracket."""
    solved, left = np.full(len(value), np.nan), np.arange(len(value))
    sd = np.clip(np.sqrt(2 * np.pi) * value / spot + np.abs(np.log(spot / strike)) / 2, low, high)
    for _ in range(_ROUNDS):
        price = _price(sign, spot, strike, sd)
        low, high = np.where(price < value, sd, low), np.where(price < value, high, sd)
        step = np.log(value / price) * price / (spot * _density(_d1(spot, strike, sd)))
        done = np.abs(step) < 1e-9 * sd
        solved[left[done]] = (sd + step)[done]
        sd = np.where((sd + step > low) & (sd + step < high), sd + step, (low + high) / 2)
        if done.all():
            break
        left, sign, spot, strike, value, low, high, sd = (
            each[~done] for each in (left, sign, spot, strike, value, low, high, sd)
        )
    return solved
