"""A chain's usable prices, laid on the market's calendar so that a contract can be followed."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from ml4t_assets.arrays import Dates, Floats, Ints
from ml4t_assets.findings import Finding
from ml4t_assets.instruments.straddles.pricing import DAYS_A_YEAR, Option, payoff
from ml4t_assets.instruments.straddles.settings import StraddleRules
from ml4t_assets.market.bars import Market
from ml4t_assets.market.reading.result import found
from ml4t_assets.market.symbols import symbol_positions

NONE = -1
TICK = 0.01
# Options close a little after their shares, so the two files' spots may differ by a little.
SPOT_TOLERANCE = 0.03
_FEWEST_REPEATS = 20
_SERIES = ("column", "expiration", "is_call")
_CONTRACT = (*_SERIES, "strike")


@dataclass(frozen=True)
class Quotes:
    """A row for each contract and bar with a price, sorted by contract and then bar.

    Attributes:
        series, contract: numbers for the row's symbol, expiry and right, and for those with its strike.
        half: half the spread, quoted or assumed.
        iv, delta, volume: the file's own, NaN where it has none.
    """

    dates: Dates
    rate: float
    findings: list[Finding]
    bar: Ints
    symbol: Ints
    series: Ints
    contract: Ints
    expiration: Dates
    strike: Floats
    sign: Floats
    spot: Floats
    mid: Floats
    half: Floats
    iv: Floats
    delta: Floats
    volume: Floats

    @classmethod
    def of(cls, chains: pl.DataFrame, market: Market, rules: StraddleRules) -> "Quotes":
        """Leave out, and count, the rows that cannot be right beside these prices."""
        table, findings = _priced(_located(chains, market), rules), []
        for kind, faulty, what in _faults():
            marked = table.with_columns(faulty=faulty.fill_null(False))
            days = marked.filter("faulty").select("symbol", "timestamp").unique().sort("symbol", "timestamp")
            findings += found(kind, days, what)
            table = marked.filter(~pl.col("faulty"))
        columns = table.select(
            *("bar", "expiration", "strike", "sign", "spot", "mid", "half", "iv", "delta", "volume"),
            symbol="column",
            series=pl.struct(_SERIES).rle_id().cast(pl.Int64),
            contract=pl.struct(_CONTRACT).rle_id().cast(pl.Int64),
        )
        arrays: dict[str, Any] = {column.name: column.to_numpy() for column in columns}
        return cls(market.dates, rules.rate, findings, **arrays)

    def days_left(self, rows: Ints | slice) -> Ints:
        return (self.expiration[rows] - self.dates[self.bar[rows]]).astype(np.int64)

    def option(self, rows: Ints) -> Option:
        years = self.days_left(rows) / DAYS_A_YEAR
        return Option(self.sign[rows], self.spot[rows], self.strike[rows], years, self.rate)

    def vol(self, rows: Ints) -> Floats:
        """The file's implied volatility, or else the mid's. NaN if there is neither, or the row is NONE."""
        vol = pick(self.iv, rows)
        lacking = np.isnan(vol) & (rows != NONE)
        vol[lacking] = self.option(rows[lacking]).implied_vol(self.mid[rows[lacking]])
        return vol

    def same_contract(self, rows: Ints, bars: Ints) -> Ints:
        """The rows of these rows' contracts on other bars, or NONE."""
        return self._find(self._keys, self.contract[rows], bars)

    def at_the_money(self, rows: Ints, bars: Ints) -> Ints:
        """On other bars, the rows of the same expiry and right whose strike is nearest the spot, or NONE."""
        keys, nearest = self._nearest
        places = self._find(keys, self.series[rows], bars)
        return np.where(places == NONE, NONE, nearest[places])

    @cached_property
    def _keys(self) -> Ints:
        return self.contract * len(self.dates) + self.bar

    @cached_property
    def _nearest(self) -> tuple[Ints, Ints]:
        keys = self.series * len(self.dates) + self.bar
        order = np.lexsort((np.abs(self.strike - self.spot), keys))
        first = order[np.diff(keys[order], prepend=-1) > 0]
        return keys[first], first

    def _find(self, keys: Ints, number: Ints, bars: Ints) -> Ints:
        wanted = number * len(self.dates) + bars
        places = np.minimum(np.searchsorted(keys, wanted), len(keys) - 1)
        return np.where((keys[places] == wanted) & (bars < len(self.dates)), places, NONE)


def pick(values: Floats, rows: Ints) -> Floats:
    """`values[rows]`, NaN where the row is NONE."""
    picked = np.full(rows.shape, np.nan)
    picked[rows != NONE] = values[rows[rows != NONE]]
    return picked


def _located(chains: pl.DataFrame, market: Market) -> pl.DataFrame:
    days = chains["timestamp"].to_numpy()
    bar = np.minimum(np.searchsorted(market.dates, days), len(market.dates) - 1)
    column = symbol_positions(chains["symbol"], market.symbols).astype(np.int64)
    spot = np.where((market.dates[bar] == days) & (column >= 0), market.raw_close[bar, column], np.nan)
    return chains.with_columns(bar=bar, column=column, spot=pl.Series(spot, nan_to_null=True))


def _priced(table: pl.DataFrame, rules: StraddleRules) -> pl.DataFrame:
    mid, half = (pl.col("ask") + pl.col("bid")) / 2, (pl.col("ask") - pl.col("bid")) / 2
    if rules.assumed_spread is not None:
        assumed = (pl.col("close") * rules.assumed_spread).clip(TICK if rules.assumed_spread else 0) / 2
        mid, half = mid.fill_null(pl.col("close")), half.fill_null(assumed)
    table = table.with_columns(mid=mid, half=half, sign=pl.col("is_call").cast(pl.Float64) * 2 - 1)
    table = table.drop_nulls("mid").sort(*_CONTRACT, "timestamp")
    years = (table["expiration"] - table["timestamp"]).dt.total_days().to_numpy() / DAYS_A_YEAR
    sign, spot, strike = (table[name].to_numpy() for name in ("sign", "spot", "strike"))
    # A European put may be worth less than its intrinsic value, by the interest on its strike.
    floor = np.minimum(payoff(sign, spot, strike), payoff(sign, spot, strike * np.exp(-rules.rate * years)))
    continues = _as_in_the_row_before(_CONTRACT) & (pl.col("bar") == pl.col("bar").shift() + 1)
    return table.with_columns(
        floor=floor, unchanged=pl.when(continues).then(_as_in_the_row_before(("mid", "half")))
    )


def _as_in_the_row_before(names: tuple[str, ...]) -> pl.Expr:
    return pl.all_horizontal(pl.col(name) == pl.col(name).shift() for name in names)


def _faults() -> Iterator[tuple[str, pl.Expr, str]]:
    yield (
        "missing_underlying",
        pl.col("spot").is_null(),
        "Days of option prices that were left out because the underlying has no close",
    )
    yield (
        "spot_mismatch",
        (pl.col("underlying_price") / pl.col("spot") - 1).abs() > SPOT_TOLERANCE,
        f"Days of option prices that were left out because their underlying price is over {SPOT_TOLERANCE:.0%} "
        "from the close in `prices`, which must be the close as traded",
    )
    yield (
        "repeated_chains",
        (pl.col("unchanged").all() & (pl.col("unchanged").count() >= _FEWEST_REPEATS)).over("column", "bar"),
        "Days of option prices that were left out because every one repeats the day before",
    )
    yield (
        "below_intrinsic",
        pl.col("mid") + pl.col("half") < pl.col("floor") - TICK / 2,
        "Days on which some asks lie below the option's intrinsic value, and were left out",
    )
