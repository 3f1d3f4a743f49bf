from typing import get_args

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ml4t_assets.market.rescaling import Level, reconcile
from tests.markets import random_prices

PRICES = random_prices(3, 120)
DATES = PRICES["timestamp"].unique().sort()
OHLC = ["open", "high", "low", "close"]
ROUNDINGS = {
    "cents": lambda value: value.round(2),
    "six decimals": lambda value: value.round(6),
    "seven digits": lambda value: value.round_sig_figs(7),
    "single precision": lambda value: value.cast(pl.Float32).cast(pl.Float64),
    "none": lambda value: value,
}


def export(days, factor=1.0, rounding="cents", whole_bar=False):
    """A vendor's file after so many days, with the past of S001 rescaled."""
    scale = pl.when(symbol="S001").then(factor).otherwise(1.0)
    table = PRICES.filter(pl.col("timestamp") < DATES[days]).with_columns(adj_close=pl.col("close") * scale)
    if whole_bar:
        table = table.with_columns(pl.col(OHLC) * scale, (pl.col("volume") / scale).round())
    return table.with_columns(ROUNDINGS[rounding](pl.col(*OHLC, "adj_close")))


def edit(table, column, row, change):
    return table.with_columns(table[column].clone().scatter(row, round(table[column][row] + change, 2)))


@pytest.mark.parametrize("whole_bar", [False, True])
@pytest.mark.parametrize("rounding", ROUNDINGS)
def test_a_rescaled_past_is_kept_day_after_day(rounding, whole_bar):
    stored, factor = export(80, 1, rounding, whole_bar), 1.0
    for days in range(81, 97):
        factor *= 0.5 if days == 88 else 0.993 if days % 2 else 1
        fresh = export(days, factor, rounding, whole_bar)
        reading = reconcile(stored, fresh)
        assert reading.table.filter(pl.col("timestamp") < DATES[days - 1]).equals(stored), days
        assert "S001" in reading.findings[0].message
        stored = reading.table
        last = pl.col("close", "adj_close").pct_change().last(), (pl.col("open") / pl.col("close")).last()
        np.testing.assert_allclose(
            *(table.filter(symbol="S001").select(last) for table in (stored, fresh)), atol=1e-13
        )
    assert stored.filter(symbol="S001")["volume"][-1] == pytest.approx(
        export(96)["volume"][2 * 96 - 1], rel=1e-5
    )


@pytest.mark.parametrize(
    ("old", "new"),
    [([10, 11], [10, 12]), ([10, 11], [11, 12]), ([101.2, 101.23], [101.2, 101.24]), ([10], [11])],
)
def test_an_edit_in_a_short_history_is_a_revision(old, new):
    stored, fresh = (
        pl.DataFrame({"timestamp": DATES[: len(c)], "symbol": "A", "close": np.float64(c)})
        for c in (old, new)
    )
    assert reconcile(stored, fresh).table is fresh


@given(st.integers(0, 79), st.sampled_from([*OHLC, "adj_close", "volume"]), st.sampled_from([-0.01, 0.01]))
def test_one_edited_value_is_never_taken_for_rounding(day, column, change):
    fresh = edit(export(81), column, 81 + day, change)
    assert reconcile(export(80), fresh).table is fresh


@given(
    st.integers(0, 79),
    st.sampled_from([*OHLC, "adj_close", "volume"]),
    st.booleans(),
    st.sampled_from([-1, 1]),
)
def test_an_edit_beyond_rounding_in_a_rescaled_past_is_a_revision(day, column, whole_bar, sign):
    size = {"volume": 500, "close": 0.03, "adj_close": 0.03}.get(column, 0.05)
    fresh = edit(export(81, 0.98, whole_bar=whole_bar), column, 81 + day, sign * size)
    assert reconcile(export(80), fresh).table is fresh


def test_other_files_are_taken_as_they_are():
    rescaled = export(81, 0.98)
    others = (
        export(81),
        export(70, 0.98),
        rescaled.filter(pl.col("timestamp") != DATES[5]),
        rescaled.drop("open"),
    )
    for fresh in (
        *others,
        rescaled.with_columns(pl.col("symbol") + "X"),
        random_prices(3, 90, 1).with_columns(adj_close="close"),
    ):
        reading = reconcile(export(80), fresh)
        assert reading.table is fresh
        assert not reading.findings


@pytest.mark.parametrize(
    ("factor", "shares", "moves"),
    [(0.98, 1, {"price", "value"}), (0.5, 2, {"price", "volume"}), (0.01, 1, {"price", "volume", "value"})],
    ids=["dividend", "split", "cents"],
)
def test_a_level_that_the_study_reads_is_never_kept(factor, shares, moves):
    stored = export(80, rounding="none")
    fresh = export(81, rounding="none").with_columns(
        pl.col(*OHLC, "adj_close") * factor, pl.col("volume") * shares
    )
    assert {level for level in get_args(Level) if reconcile(stored, fresh, [level]).table is fresh} == moves
    assert reconcile(export(80), export(81, factor), get_args(Level)).findings[0].kind == "rescaled_history"


@pytest.mark.parametrize("split", [1.5, 10])
def test_prices_restored_across_a_later_split_are_the_stored_ones(split):
    stored = export(80, rounding="single precision")
    restored = (pl.col(OHLC) / split).cast(pl.Float32).cast(pl.Float64) * split
    fresh = export(81, 1 / split, "none").with_columns(restored, (pl.col("volume") * split).round() / split)
    assert (
        reconcile(stored, fresh, get_args(Level)).table.filter(pl.col("timestamp") < DATES[80]).equals(stored)
    )
