import numpy as np
import pytest

from ml4t_assets.instruments.straddles.pricing import Option
from tests.options.reference import quantlib, quantlib_vol


@pytest.mark.parametrize("rate", [0.0, 0.05, -0.01])
def test_prices_greeks_and_implied_volatility_agree_with_quantlib(rate):
    rng = np.random.default_rng(1)
    sign, spot, days = rng.choice([-1.0, 1.0], 300), rng.uniform(2, 900, 300), rng.integers(1, 400, 300)
    vol = np.exp(rng.uniform(np.log(0.03), np.log(3), 300))
    strike = spot * np.exp(rng.uniform(-3, 3, 300) * vol * np.sqrt(days / 365))
    option = Option(sign, spot, strike, days / 365, rate)
    price = option.price(vol)
    ours = np.column_stack([price, *option.greeks(vol), option.implied_vol(price)])
    for row, found in enumerate(ours):
        terms = "C" if sign[row] > 0 else "P", spot[row], strike[row], days[row]
        theirs, years = quantlib(*terms, vol[row], rate), days[row] / 365
        greeks = theirs.delta(spot[row]), theirs.gamma(spot[row]), theirs.thetaPerDay(spot[row], years)
        expected = theirs.value(), *greeks, theirs.vega(years) / 100, quantlib_vol(*terms, price[row], rate)
        assert found == pytest.approx(expected, rel=1e-7, abs=1e-10)


def test_a_price_that_no_volatility_gives_has_none():
    prices = np.array([9.99, 10.0, 110.0, 0.0, np.nan, 11.0, 11.0])
    years = np.array([0.1] * 5 + [0.0, 0.1])
    vol = Option(np.array(1.0), np.array(110.0), np.array(100.0), years).implied_vol(prices)
    assert np.isnan(vol[:-1]).all()
    assert vol[-1] == pytest.approx(quantlib_vol("C", 110, 100, 36.5, 11))
