"""The features of each day's straddle, and of its volatility against the stock's."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ml4t_assets.arrays import Floats
from ml4t_assets.features.cross_section import rank
from ml4t_assets.features.formula import Features, Formula, by_date, over_history
from ml4t_assets.features.inputs import CLOSE, FROZEN_FROM, RAW_CLOSE, FeatureInputs
from ml4t_assets.features.returns import ANNUALISE, LOG_RETURN, VOLUME, earlier, ret
from ml4t_assets.features.windows import sd, zscore
from ml4t_assets.instruments.straddles.settings import VolatilityModel
from ml4t_assets.instruments.straddles.stochastic_vol import filtered_vol
from ml4t_assets.instruments.straddles.straddles import Straddles, deltas


@dataclass(frozen=True, kw_only=True)
class StraddleInputs(FeatureInputs):
    """`straddle` holds the (dates, symbols) matrices that `describe` gives."""

    straddle: Mapping[str, Floats]


def describe(straddles: Straddles) -> dict[str, Floats]:
    """Each day's straddle in numbers. The Greeks are those of one share's call and put together."""
    quotes, rows = straddles.quotes, straddles.rows
    option, vol = quotes.option(rows), quotes.vol(rows)
    greeks = option.greeks(vol)._replace(delta=deltas(quotes, rows, vol))
    converged = np.isfinite(option.implied_vol(quotes.mid[rows])).astype(np.float64)
    values = {
        **{name: both.sum(axis=0) for name, both in greeks._asdict().items()},
        "premium": quotes.mid[rows].sum(axis=0),
        "days": quotes.days_left(rows[0]),
        **{f"{leg}_iv": vol[place] for place, leg in enumerate(("call", "put"))},
        **{f"{leg}_iv_converged": converged[place] for place, leg in enumerate(("call", "put"))},
    }
    return {name: straddles.matrix(each) for name, each in values.items()} | {
        "spread": straddles.relative_spread(),
        "volume": straddles.volume(),
    }


def _read(inputs: StraddleInputs, name: str) -> Floats:
    return inputs.straddle[name]


def _of_straddle(name: str) -> Formula:
    return Formula(_read, (name,), "inputs")


def _realised(window: int) -> Formula:
    return ANNUALISE * sd(LOG_RETURN, window)


def _change(values: Formula, bars: int) -> Formula:
    return values - earlier(values, bars)


@by_date
def _at_least(values: Floats, floor: float) -> Floats:
    return np.where(values >= floor, values, np.nan)


@over_history
def _stochastic_vol(returns: Floats, iv: Floats, model: VolatilityModel, frozen_from: int) -> Floats:
    return filtered_vol(returns, np.isfinite(iv), model.burn_in, model.refit, frozen_from)


CALL_IV, PUT_IV = _of_straddle("call_iv"), _of_straddle("put_iv")
IV = (CALL_IV + PUT_IV) / 2
VRP = IV - _realised(21)


def straddle_features(stochastic: VolatilityModel | None, others: Mapping[str, Formula]) -> Features:
    """`others` are the study's features of the stock. Each modelled volatility among them is set against IV."""
    spread, premium, delta = map(_of_straddle, ("spread", "premium", "delta"))
    # In the adjusted price's shares, so that a split is no fall in the premium.
    adjusted = premium * (CLOSE / RAW_CLOSE)
    iv_to_rv = IV / _at_least(_realised(21), 0.01)
    own = {}
    if stochastic:
        own["sv_vol"] = _stochastic_vol(LOG_RETURN, IV, stochastic, FROZEN_FROM)
    modelled = {name: others[name] for name in ("garch_vol", "gjr_vol") if name in others} | own
    return {
        "spread": spread,
        "spread_change_5d": _change(spread, 5),
        "premium_to_spot": premium / RAW_CLOSE,
        **{f"premium_change_{bars}d": adjusted / earlier(adjusted, bars) - 1 for bars in (1, 5)},
        "months_to_expiry": _of_straddle("days") / 30,
        **{name: _of_straddle(name) for name in ("delta", "gamma", "theta", "vega")},
        "abs_delta": abs(delta),
        "theta_to_vega": _of_straddle("theta") / _at_least(_of_straddle("vega"), 0.001),
        **{
            name: _of_straddle(name)
            for name in ("call_iv", "put_iv", "call_iv_converged", "put_iv_converged")
        },
        "iv": IV,
        "iv_skew": PUT_IV - CALL_IV,
        **{f"iv_z_{window}d": zscore(IV, window) for window in (63, 252)},
        **{f"iv_change_{bars}d": _change(IV, bars) for bars in (5, 10, 21)},
        **{f"rv_{window}d": _realised(window) for window in (5, 10, 21, 42, 63)},
        **{f"vrp_{window}d": IV - _realised(window) for window in (5, 10, 21, 42, 63)},
        "iv_to_rv": iv_to_rv,
        "vrp_z_252d": zscore(VRP, 252),
        **{f"vrp_change_{bars}d": _change(VRP, bars) for bars in (5, 10)},
        **{f"stock_ret_{bars}d": ret(bars) for bars in (1, 5, 10, 21)},
        "stock_volume_z_20d": zscore(VOLUME, 20),
        "vrp_21d_rank": rank(VRP),
        "iv_rank": rank(IV),
        "spread_rank": rank(spread),
        "option_volume_rank": rank(_of_straddle("volume")),
        "iv_to_rv_rank": rank(iv_to_rv),
        **own,
        **{f"iv_less_{name}": IV - vol for name, vol in modelled.items()},
    }
