"""Every operator against pandas or plain numpy, on names that list late, halt, stand still and leave."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from ml4t_assets.features.text.operators import OPERATORS
from ml4t_assets.market.groups import Groups
from tests.features.computing import changed, dataset_of, group_table
from tests.markets import random_market

MARKET = random_market(n_symbols=14, n_dates=90, ragged=True)
HALTED = (np.arange(90)[:, None] // 10 == 4) & (np.arange(14) == 5)
# Whole prices make ties.
MARKET = changed(MARKET, lambda values: np.where(HALTED, np.nan, values.round()))
MARKET.close[50:62, 0] = 70.0
DATASET = dataset_of(MARKET, groups=Groups.on(group_table(MARKET), MARKET))
X, Y = pd.DataFrame(MARKET.close), pd.DataFrame(MARKET.open)
LISTED = X.notna().cummax()
SECTOR, REGION = (pd.DataFrame(DATASET.groups.codes(name)) for name in ("sector", "region"))


def computed(text, dataset=DATASET):
    features = dataset.feature_set
    return dict(features.evaluate({"x": features.namespace.compile(text)}))["x"]


def by_name(function):
    """`function(close, open)` on each name's bars from its first on."""
    return pd.DataFrame({name: function(X[name][LISTED[name]], Y[name][LISTED[name]]) for name in X}, X.index)


def by_window(function, window):
    """`function(closes, opens)` on each window that has a close."""

    def on_name(x, y):
        spans = [slice(max(end - (window or end), 0), end) for end in range(1, len(x) + 1)]
        closes, opens = x.to_numpy(), y.to_numpy()
        found = [
            function(closes[span], opens[span]) if np.isfinite(closes[span]).any() else np.nan
            for span in spans
        ]
        return pd.Series(found, x.index, dtype=float)

    return by_name(on_name)


def rolling(name, *arguments, **settings):
    def reference(window):
        windows = X.rolling(window, min_periods=1) if window else X.expanding()
        return getattr(windows, name)(*arguments, **settings).where(LISTED)

    return reference


def of_pairs(function, first=lambda x, y: y, varying=()):
    """`function(first, closes)` on the bars that have both, if there are two and those in `varying` vary."""

    def on_window(x, y):
        pairs = np.array([first(x, y), x])
        pairs = pairs[:, np.isfinite(pairs).all(axis=0)]
        defined = pairs.shape[1] > 1 and all(np.ptp(pairs[row]) > 0 for row in varying)
        return function(*pairs) if defined else np.nan

    return lambda window: by_window(on_window, window)


def of_present(function, fewest):
    def on_window(x, _):
        x = x[np.isfinite(x)]
        return function(x) if len(x) >= fewest and (fewest == 1 or np.ptp(x) > 0) else np.nan

    return lambda window: by_window(on_window, window)


def bars(x, _):
    return np.arange(len(x))


def weighted(x, _):
    return np.average(x[np.isfinite(x)], weights=np.flatnonzero(np.isfinite(x)) + 1)


def last_residual(t, x):
    return x[-1] - np.polyval(np.polyfit(t, x, 1), t[-1])


def shifted(window):
    return X.shift(window) if window else by_name(lambda x, _: x * 0 + x.iloc[0]).ffill()


OVER_WINDOWS = {
    "Ref($close, {})": shifted,
    "Delta($close, {})": lambda window: X - shifted(window),
    "Mean($close, {})": rolling("mean"),
    "Sum($close, {})": rolling("sum"),
    "Count($close, {})": rolling("count"),
    "Std($close, {})": lambda window: by_window(lambda x, _: pd.Series(x).std(), window),
    "Var($close, {})": rolling("var"),
    "Max($close, {})": rolling("max"),
    "Min($close, {})": rolling("min"),
    "Med($close, {})": rolling("median"),
    "Quantile($close, {}, 0.8)": rolling("quantile", 0.8),
    "Rank($close, {})": rolling("rank", pct=True),
    "ZScore($close, {})": lambda window: of_present(lambda x: stats.zscore(x, ddof=1)[-1], 2)(window) + X * 0,
    "Skew($close, {})": of_present(lambda x: pd.Series(x).skew(), 3),
    "Kurt($close, {})": of_present(lambda x: pd.Series(x).kurt(), 4),
    "Mad($close, {})": of_present(lambda x: np.abs(x - x.mean()).mean(), 1),
    "IdxMax($close, {})": lambda window: by_window(lambda x, _: np.nanargmax(x) + 1, window),
    "IdxMin($close, {})": lambda window: by_window(lambda x, _: np.nanargmin(x) + 1, window),
    "WMA($close, {})": lambda window: by_window(weighted, window),
    "Slope($close, {})": of_pairs(lambda t, x: np.polyfit(t, x, 1)[0], bars),
    "Rsquare($close, {})": of_pairs(lambda t, x: np.corrcoef(t, x)[0, 1] ** 2, bars, [1]),
    "Resi($close, {})": lambda window: of_pairs(last_residual, bars)(window) + X * 0,
    "Corr($close, $open, {})": of_pairs(lambda y, x: np.corrcoef(y, x)[0, 1], varying=[0, 1]),
    "Cov($close, $open, {})": of_pairs(lambda y, x: np.cov(y, x)[0, 1]),
    "Beta($close, $open, {})": of_pairs(lambda y, x: np.polyfit(y, x, 1)[0], varying=[0]),
}
ACROSS_NAMES = {
    "CSRank": lambda x: x.rank(pct=True),
    "CSZScore": lambda x: (x - x.mean()) / x.std(),
    "CSMean": lambda x: pd.Series(x.mean(), x.index),
    "CSMedian": lambda x: pd.Series(x.median(), x.index),
    "CSStd": lambda x: pd.Series(x.std(), x.index),
    "Winsorise": lambda x: x.clip(x.quantile(0.01), x.quantile(0.99)),
    "Neutralise": lambda x: x - x.mean(),
}
OTHERS = {
    "Neg($close)": -X,
    "Abs($close - $open)": (X - Y).abs(),
    "Sign($close - $open)": np.sign(X - Y),
    "Log($close - $open)": np.log((X - Y).where(X > Y)),
    "Sqrt($close - $open)": (X - Y).where(X >= Y) ** 0.5,
    "Exp($close * 5)": np.exp((X * 5).where(X * 5 < 709.78)),
    "Power($close / $open, Ref($close, 1))": (X / Y).where(X.shift().notna()) ** X.shift().fillna(1),
    "Add($close, 1)": X + 1,
    "Sub(1, $close)": 1 - X,
    "Mul($close, $open)": X * Y,
    "Div(1, $close - $open)": 1 / (X - Y).where(X != Y),
    "Greater($close, $open)": X.where(X > Y, Y),
    "Less($close, 100)": X.clip(upper=100),
    "Clip($close, 60, 100)": X.clip(60, 100),
    **{
        f"{name}($close, $open)": getattr(X, name.lower())(Y).where(LISTED)
        for name in ("Gt", "Ge", "Lt", "Le", "Eq", "Ne")
    },
    "And($close > $open, $close > 90)": ((X > Y) & (X > 90)).where(LISTED),
    "Or($close > $open, $close > 90)": ((X > Y) | (X > 90)).where(LISTED),
    "Not($close > $open)": (~(X > Y)).where(LISTED),
    "IsMissing($close)": X.isna().where(LISTED),
    "Fill($close, 0)": X.fillna(0).where(LISTED),
    "If($close > $open, $close, -1)": X.where(X > Y, -1).where(LISTED),
    "EMA($close, 8)": X.ewm(span=8).mean(),
    "EMA($close, 0.3)": X.ewm(alpha=0.3).mean(),
    "Mean($close, 0.3)": X.ewm(alpha=0.3).mean(),
    "Sum(1, 5)": LISTED.cumsum().clip(upper=5).where(LISTED),
    "Mask($close, 'S005') / $close": X.rdiv(X[5], axis=0),
    "ChangeInstrument('S005', Max($close, 3))": pd.DataFrame(dict.fromkeys(X, X[5].rolling(3, 1).max())),
}


def assert_agrees(text, expected):
    found = computed(text)
    assert np.isfinite(found).mean() > 0.1
    np.testing.assert_allclose(found, expected.astype(float), rtol=1e-8, atol=1e-8)


def test_every_operator_is_checked_here():
    assert {text.partition("(")[0] for text in (*OVER_WINDOWS, *ACROSS_NAMES, *OTHERS)} == set(OPERATORS)


@pytest.mark.parametrize("window", [7, 0])
@pytest.mark.parametrize("text", OVER_WINDOWS)
def test_a_window_agrees_with_its_reference(text, window):
    assert_agrees(text.format(window), OVER_WINDOWS[text](window))


@pytest.mark.parametrize("text", OTHERS)
def test_an_operator_agrees_with_its_reference(text):
    assert_agrees(text, OTHERS[text])


@pytest.mark.parametrize("group", ["", ", sector"])
@pytest.mark.parametrize("name", ACROSS_NAMES)
def test_a_cross_section_agrees_with_pandas(name, group):
    cells = pd.DataFrame({"x": X.stack(), "group": SECTOR.stack() if group else 0})[DATASET.eligible.ravel()]
    cells = cells[(cells["group"] >= 0) & (cells.index.get_level_values(0) % 4 == 0)]
    expected = cells.groupby([cells.index.get_level_values(0), "group"])["x"].transform(ACROSS_NAMES[name])
    expected = expected.unstack().reindex(columns=X.columns)
    np.testing.assert_allclose(computed(f"{name}($close{group})")[::4], expected, atol=1e-9)


def test_neutralise_gives_the_residual_of_a_regression_on_groups_and_numbers():
    # The last exposure adds nothing to the others.
    found = computed("Neutralise($close, sector, Log($volume), region, Ref($open, 1), 2 * Ref($open, 1) + 1)")
    numbers = np.stack([np.log(MARKET.volume * MARKET.raw_close / MARKET.close), Y.shift()], axis=2)
    known = DATASET.eligible & np.isfinite(numbers).all(axis=2) & (SECTOR >= 0).to_numpy()
    assert (np.isfinite(found) == known).all()
    for bar in range(1, len(X)):
        dummies = [pd.get_dummies(codes.iloc[bar]) for codes in (SECTOR, REGION)]
        design, close = np.column_stack([*dummies, numbers[bar]])[known[bar]], MARKET.close[bar, known[bar]]
        residual = close - design @ np.linalg.lstsq(design, close)[0]
        np.testing.assert_allclose(found[bar, known[bar]], residual, atol=1e-8)


def test_equal_shares_tie_and_a_constant_is_its_own_mean():
    assert set(np.unique(computed("Mean($close > $open, 5)")[5:, :3])) <= {0, 0.2, 0.4, 0.6, 0.8, 1}
    assert (computed("Mean($close / 3, 7) == $close / 3")[56:62, 0] == 1).all()


@pytest.mark.parametrize("text", ["Corr($close, $open, 7)", "Slope($close, 7)", "Med($close, 7) - $close"])
def test_a_wide_market_at_a_high_price_gives_each_name_the_same_values(text):
    wide = changed(MARKET, lambda values: np.tile(values, 11) + 1e9)
    wide = replace(wide, symbols=tuple(f"S{number:03}" for number in range(154)))
    np.testing.assert_allclose(computed(text, dataset_of(wide)), np.tile(computed(text), 11), atol=1e-9)


def test_a_spread_that_overflows_is_missing_and_not_zero():
    assert np.isnan(computed("Std($volume * 1e200, 5)")).all()
