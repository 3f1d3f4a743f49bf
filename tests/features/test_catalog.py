"""Choosing families and planning their features."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from ml4t_assets.errors import InputError
from ml4t_assets.features.catalog import FAMILIES, FamilyChoice, default_families, plan_features
from tests.features.computing import changed, dataset_of
from tests.markets import random_market

OHLCV = frozenset({"open", "high", "low", "close", "volume"})


def planned(*families, fields=OHLCV):
    choices = [FamilyChoice.model_validate(family) for family in families]
    return plan_features(choices, fields, ("EURUSD", "SPY", "TLT"), frozenset({"yield_10y", "yield_2y"}))


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("momentun", "Did you mean 'momentum'"),
        ({"family": "garch", "burnin": 504}, "Did you mean 'burn_in'"),
        ({"family": "momentum", "refit": 5}, "takes no settings"),
        ({"family": "garch", "refit": 0}, "greater than or equal to 1"),
        ({"famly": "garch"}, "Did you mean 'family'"),
    ],
)
def test_a_bad_entry_names_its_fix(entry, message):
    with pytest.raises(ValueError, match=message):
        FamilyChoice.model_validate(entry)


def test_a_choice_is_the_same_with_its_defaults_spelled_out():
    choice = FamilyChoice.model_validate("garch")
    assert (
        choice == FamilyChoice(family="garch", refit=63) == FamilyChoice.model_validate(choice.model_dump())
    )


def test_topical_families_combine_with_each_other_and_with_the_fund_and_currency_sets():
    families = [family for family in FAMILIES if family != "us_equities"]
    assert set(planned(*families).names) == {name for family in families for name in planned(family).names}


def test_one_name_cannot_have_two_definitions():
    with pytest.raises(InputError, match="'us_equities' and 'volatility' under `features` define 'vol_21'"):
        planned("us_equities", "volatility")
    with pytest.raises(InputError, match="garch_vol"):
        planned("garch", {"family": "garch", "refit": 21})


def test_features_without_their_input_are_left_out_and_counted():
    plan = planned("fx", fields=frozenset({"close"}))
    assert "vol_21" in plan.names and "vol_gk_21" not in plan.names
    assert sum(finding.count for finding in plan.left_out) == len(planned("fx").names) - len(plan.names)
    assert "lacks high, low and open: vol_gk_21" in plan.left_out[0].message


def test_the_named_sets_hold_their_causal_variables():
    assert {"skip_252", "vol_21", "illiq_rank", "volume_ratio"} <= set(planned("us_equities").names)
    assert {"skip_126", "vol_21", "vol_126", "regime", "slope"} <= set(planned("etfs").names)
    assert {"skip_252", "vol_gk_21", "vol_gk_63", "zscore_21d"} <= set(planned("fx").names)


def test_a_short_history_gets_no_year_long_windows_by_default():
    assert "ret_252" in planned(*default_families(2000)).names
    assert "ret_252" not in planned(*default_families(300)).names


def test_reading_a_study_loads_no_compiler():
    script = "import sys, ml4t_assets.features.catalog; assert not {'numba', 'scipy'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True, cwd=Path(__file__).parents[2])


@pytest.mark.parametrize(("year", "step"), [(52, "7D"), (12, "1M"), (4, "3M")])
def test_windows_fit_the_spacing_of_the_bars(year, step):
    market = random_market(n_symbols=8, n_dates=6 * year + 30)
    unit = f"datetime64[{step[-1]}]"
    dates = np.datetime64("2000-01-07").astype(unit) + int(step[:-1]) * np.arange(len(market.dates))
    market = replace(changed(market, lambda values: values * 10), dates=dates.astype("datetime64[D]"))
    for families in ([*default_families(2 * year, year), "market", "etfs", "fx"], ["us_equities"]):
        found = dict(dataset_of(market, families=families).features())
        month, window = max(year // 12, 1), max(year, 6)
        # The median, since one set clips each date's extremes.
        momentum = market.close[-1 - month] / market.close[-1 - year] - 1
        assert np.median(found[f"skip_{year}"][-1]) == pytest.approx(np.median(momentum))
        returns = np.diff(np.log(market.close[-1 - window :]), axis=0)
        np.testing.assert_allclose(
            found[f"vol_{window}"][-1], returns.std(axis=0, ddof=1) * year**0.5, rtol=0.05
        )
        # No window is too long to fill, or so short that its statistic is a constant.
        assert [name for name, values in found.items() if not np.nanstd(values[-year:]) > 0] == []
