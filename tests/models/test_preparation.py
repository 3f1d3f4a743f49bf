from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import rankdata
from sklearn.impute import SimpleImputer

from ml4t_assets.models.classes import classes_of
from ml4t_assets.models.preprocessing.preparation import rank_within_date
from ml4t_assets.models.preprocessing.standardiser import Standardiser
from tests.models.panels import make_panel


def test_normalisation_does_not_see_the_future():
    features = np.array([[1], [2], [3], [10]], np.float32)
    assert Standardiser().fit(features, np.arange(3)).transform(features).ravel().tolist() == [-1, 0, 1, 8]


def test_an_empty_or_constant_column_is_zero_even_once_it_varies():
    features = np.array([[np.nan, 0.1], [np.nan, 0.1], [np.nan, np.nan], [5, 7]], np.float32)
    assert not Standardiser().fit(features, np.arange(3)).transform(features).any()


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("at", [np.arange(5, 2500), np.flatnonzero(np.arange(2500) % 7)])
def test_standardising_agrees_with_scikit_learn(order, at):
    features = np.exp(make_panel(dates=150, missing=0.2).features.reshape(-1, 5)).copy(order) + 100
    exact = features.astype(float)
    imputed = SimpleImputer(strategy="median").fit(exact[at]).transform(exact)
    expected = (imputed - imputed[at].mean(axis=0)) / imputed[at].std(axis=0, ddof=1)
    actual = Standardiser.from_state(Standardiser().fit(features, at).state()).transform(features)
    assert actual.dtype == np.float32 and actual.flags.c_contiguous
    np.testing.assert_allclose(actual, expected, rtol=1e-6, atol=1e-9)


@given(seed=st.integers(0, 1000), missing=st.sampled_from([0, 0.3, 0.9]))
def test_ranks_agree_with_scipy_on_ragged_dates_with_ties(seed, missing):
    rows = make_panel(dates=5, names=8, features=3, missing=missing, seed=seed).rows(0, 5)
    step = np.sort(np.random.default_rng(seed).integers(0, 9, 40))
    rows = replace(rows, features=rows.features.round(), step=step)
    ranked = rank_within_date(rows)
    for date in np.unique(step):
        for values, actual in zip(rows.features[step == date].T, ranked[step == date].T, strict=True):
            known, expected = ~np.isnan(values), np.zeros(len(values))
            if known.sum() > 1:
                expected[known] = (rankdata(values[known]) - 1) / (known.sum() - 1) - 0.5
            np.testing.assert_allclose(actual, expected, atol=1e-7)


def test_a_zero_return_is_not_up():
    assert classes_of(np.array([-0.1, 0.0, 0.1]), np.zeros(3, int), "binary").tolist() == [0, 0, 1]


def test_terciles_are_cut_within_each_date():
    value, step = np.array([6, 5, 4, 3, 2, 1, 10, 20, 30, 7, 7, 9.0]), np.repeat([0, 1, 2, 3], [6, 3, 2, 1])
    assert classes_of(value, step, "tercile").tolist() == [2, 2, 1, 1, 0, 0, 0, 1, 2, 1, 1, 1]


@given(seed=st.integers(0, 1000))
def test_terciles_ignore_row_order_and_mirror_with_the_label(seed):
    random = np.random.default_rng(seed)
    value, step, order = random.integers(0, 5, 30) * 1.0, random.integers(0, 3, 30), random.permutation(30)
    terciles = classes_of(value, step, "tercile")
    np.testing.assert_array_equal(classes_of(value[order], step[order], "tercile"), terciles[order])
    np.testing.assert_array_equal(classes_of(-value, step, "tercile"), 2 - terciles)
