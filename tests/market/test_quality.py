import polars as pl
import pytest

from ml4t_assets.market.quality import inspect_prices
from tests.markets import random_prices

PRICES = random_prices(6, 60).with_columns(adj_close="close")
DATES = PRICES["timestamp"].unique().sort()
DAY, ONE = pl.col("timestamp"), pl.col("symbol") == "S001"


def edited(where, **values):
    return PRICES.with_columns(
        pl.when(where).then(new).otherwise(name).alias(name) for name, new in values.items()
    )


def test_sound_prices_give_no_findings():
    assert inspect_prices(PRICES) == inspect_prices(PRICES.head(1)) == []


@pytest.mark.parametrize(
    ("table", "kind", "case"),
    [
        (PRICES.filter(~(ONE & DAY.is_between(DATES[10], DATES[12]))), "gaps", f"S001 on {DATES[9]}"),
        (PRICES.filter(~DAY.is_between(DATES[10], DATES[30])), "calendar_gaps", str(DATES[9])),
        (
            edited(ONE & DAY.is_between(DATES[10], DATES[14]), close=50),
            "stale_prices",
            f"S001 on {DATES[10]}",
        ),
        (
            edited(ONE & (DATES[20] <= DAY), adj_close=pl.col("close") / 2),
            "unexplained_jumps",
            f"S001 on {DATES[20]}",
        ),
        (edited(ONE & (DATES[5] == DAY), high=1), "inconsistent_bars", f"S001 on {DATES[5]}"),
        (PRICES.filter(ONE | (DATES[7] != DAY)), "near_empty_dates", str(DATES[7])),
        (PRICES.filter(ONE | (DATES[-1] != DAY)), "near_empty_dates", str(DATES[-1])),
        (PRICES.drop("adj_close"), "closes_only", "carry"),
    ],
)
def test_each_defect_is_found_once_and_placed(table, kind, case):
    (finding,) = (finding for finding in inspect_prices(table) if finding.kind == kind)
    assert finding.count == 1
    assert case in finding.message


@pytest.mark.parametrize("ragged", [False, True])
def test_a_universe_of_survivors(ragged):
    assert (
        "no_delistings" in {finding.kind for finding in inspect_prices(random_prices(ragged=ragged))}
    ) != ragged
