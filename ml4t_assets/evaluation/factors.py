"""A file of factor returns, put into fractions and onto a strategy's bars."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import polars as pl

from ml4t_assets.arrays import Dates, Floats
from ml4t_assets.errors import InputError
from ml4t_assets.market.calendar import bars_per_year
from ml4t_assets.market.stamps import closing_days, matching_days

_RISK_FREE = {"rf", "risk_free", "riskfree"}
# The annual sd of the most volatile factor, as written. Between and beyond these, units would be a guess.
_FRACTIONS_UP_TO, _PERCENT_FROM, _PERCENT_UP_TO = 1.0, 2.5, 150.0
_HIGHEST_RATE = 0.25


@dataclass(frozen=True)
class Factors:
    """Returns as fractions, a row for each of `dates`. `units` and `volatility` say how the file had them."""

    dates: Dates
    names: list[str]
    values: Floats
    risk_free: Floats | None
    units: Literal["percent", "fractions"]
    volatility: float

    @classmethod
    def read(cls, table: pl.DataFrame) -> "Factors":
        """From `timestamp` and a column for each factor. `InputError` says why a table cannot be used."""
        if "symbol" in table.columns:
            raise InputError("The factor file has a symbol column. Give it a column for each factor instead.")
        table = table.sort("timestamp")
        rate = next((name for name in table.columns if name.lower() in _RISK_FREE), None)
        names = [
            name for name in table.columns if name not in ("timestamp", rate) and table[name].count() > 1
        ]
        if not names:
            raise InputError("The factor file has no factor returns on or before these dates.")
        dates = matching_days(table["timestamp"].to_numpy())
        values = table.select(names).to_numpy().astype(np.float64)
        year, sd = bars_per_year(dates), np.nanstd(values, axis=0)
        if (levels := np.abs(np.nanmean(values, axis=0)) > sd).any():
            raise InputError(f"The factor '{names[levels.argmax()]}' looks like a level. Give its returns.")
        volatility = float(sd.max() * np.sqrt(year))
        if _FRACTIONS_UP_TO < volatility < _PERCENT_FROM or volatility > _PERCENT_UP_TO:
            raise InputError(
                f"The factors' units are unclear: the most volatile has an sd of {volatility:.3g} a year. "
                "Give returns as fractions, such as 0.01 for 1%."
            )
        in_percent = volatility > _FRACTIONS_UP_TO
        scale = 0.01 if in_percent else 1.0
        risk_free = scale * table[rate].to_numpy() if rate and table[rate].count() else None
        if risk_free is not None and abs(np.nanmean(risk_free)) * year > _HIGHEST_RATE:
            raise InputError(f"'{rate}' is too large for one bar's interest. Give it in the factors' units.")
        units: Literal["percent", "fractions"] = "percent" if in_percent else "fractions"
        return cls(dates, names, scale * values, risk_free, units, volatility)

    def on(self, days: Dates) -> Floats:
        """(days, factors): each compounded since the day before in `days`. NaN where the file has no row."""
        return self._compounded(self.values, days)

    def interest(self, days: Dates) -> Floats | None:
        """The risk-free return of each day. The last known one stands where the file ends too soon."""
        if self.risk_free is None:
            return None
        rate = self._compounded(self.risk_free[:, None], days)[:, 0]
        known = np.flatnonzero(np.isfinite(rate))
        if not len(known):
            return None
        inside = (days >= days[known[0]]) & (days <= days[known[-1]])
        return np.where(inside, np.nan_to_num(rate), np.interp(np.arange(len(days)), known, rate[known]))

    def _compounded(self, values: Floats, days: Dates) -> Floats:
        monthly = len(self.dates) > 1 and np.median(np.diff(self.dates).astype(np.int64)) > 27
        days = matching_days(days) if monthly else closing_days(days)
        gaps = np.diff(days).astype(np.int64)
        usual = int(np.median(gaps)) if len(gaps) else 1
        if np.median(np.diff(self.dates).astype(np.int64)) > 1.5 * usual:
            raise InputError(
                "The factor file has fewer bars than the prices. Give returns that are as frequent."
            )
        # After a break between folds, a day's return is still one bar long.
        length = np.r_[usual, np.where(gaps > 2 * usual + 7, usual, gaps)][: len(days)]
        since = days - length.astype("timedelta64[D]")
        if usual > 27:  # A month is no fixed number of days.
            month_end = ((since - 15).astype("datetime64[M]") + 1).astype("datetime64[D]") - 1
            since = np.where(np.isin(since, days) | (np.abs(month_end - since) > 4), since, month_end)
        first = np.searchsorted(self.dates, since, "right")
        stop = np.searchsorted(self.dates, days, "right")
        start = np.zeros((1, values.shape[1]))
        growth = np.vstack([start, np.log1p(np.nan_to_num(values))]).cumsum(axis=0)
        missing = np.vstack([start, np.isnan(values)]).cumsum(axis=0)
        whole = (stop > first)[:, None] & (missing[stop] == missing[first])
        return np.where(whole, np.expm1(growth[stop] - growth[first]), np.nan)
