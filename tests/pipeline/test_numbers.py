"""A whole study's published numbers against other libraries and plain loops."""

import json
from datetime import date

import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
from scipy.stats import spearmanr
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline

from tests.markets import random_prices
from tests.studies import small_study

PRICES = random_prices(ragged=True)
NAMES = ["x", "y", "z"]
CLOSE = PRICES.to_pandas().pivot(index="timestamp", columns="symbol", values="close")
HOLDOUT = pd.Timestamp("2016-04-22")


@pytest.fixture(scope="module")
def panel():
    values = np.random.default_rng(3).normal(size=(len(PRICES), 3)).astype(np.float32)
    values[::17, 1] = np.nan
    frame = PRICES.select("timestamp", "symbol").to_pandas().assign(**dict(zip(NAMES, values.T, strict=True)))
    label = (CLOSE.ffill().shift(-6) / CLOSE.shift(-1) - 1).stack().rename("label")
    # A label is known once its name has a price on or after its last bar.
    known = CLOSE.notna().apply(lambda priced: priced.index.to_series().where(priced)).bfill().shift(-6)
    frame = frame.join(known.stack().rename("known"), on=["timestamp", "symbol"])
    return frame.join(label, on=["timestamp", "symbol"]).sort_values(["timestamp", "symbol"])


@pytest.fixture(scope="module")
def study(tmp_path_factory, panel):
    folder = tmp_path_factory.mktemp("numbers")
    panel.drop(columns=["label", "known"]).to_parquet(folder / "features.parquet", index=False)
    trees = {"name": "trees", "preset": "default_mse", "trees": 10, "checkpoint_every": 5}
    backtest = {"top_k": [2, 3], "long_short": True, "cost_bps": 10, "cost_sweep_bps": [0], "capacity": []}
    features = [{"file": "features.parquet"}]
    study = small_study(folder, PRICES, features=features, models=["ols", "zero", trees], backtest=backtest)
    study.run()
    return study


def predictions(study, where):
    query = f"SELECT p.* FROM predictions p JOIN prediction_sets USING (prediction_hash) WHERE {where}"
    return study.sql(query + " ORDER BY timestamp, symbol").to_pandas()


def refitted(panel, fold, config, checkpoint):
    panel = panel.assign(y=panel.groupby("symbol").y.ffill())  # A value stands over a blank.
    train = panel[panel.timestamp.between(str(fold["train_start"]), str(fold["train_end"]))].dropna(
        subset="label"
    )
    train = train[train.known < str(fold["val_start"])]
    later = panel[panel.timestamp.between(str(fold["val_start"]), str(fold["val_end"]))]
    if config == "ols":
        model = make_pipeline(SimpleImputer(strategy="median"), LinearRegression())
    else:
        model = lightgbm.LGBMRegressor(n_estimators=checkpoint, verbose=-1, n_jobs=1)
    return model.fit(train[NAMES], train.label).predict(later[NAMES])


@pytest.mark.parametrize(("config", "checkpoint"), [("ols", None), ("trees", 5), ("trees", 10)])
def test_forecasts_agree_with_the_library_on_the_published_folds(study, panel, config, checkpoint):
    folds = study.sql("SELECT * FROM folds WHERE split = 'validation' ORDER BY fold").to_dicts()
    ours = predictions(
        study, f"split = 'validation' AND config = '{config}' AND coalesce(checkpoint, 0) = {checkpoint or 0}"
    )
    expected = np.concatenate([refitted(panel, fold, config, checkpoint) for fold in folds])
    np.testing.assert_allclose(ours.prediction, expected, atol=1e-7)


def test_the_holdout_publishes_only_the_chosen_checkpoint_refitted_on_a_training_window(study, panel):
    (chosen,) = study.sql(
        "SELECT p.* FROM selections JOIN backtests USING (backtest_hash) JOIN prediction_sets p USING (prediction_hash)"
    ).to_dicts()
    (held,) = study.sql("SELECT * FROM prediction_sets WHERE split = 'holdout'").to_dicts()
    (fold,) = study.sql("SELECT * FROM folds WHERE split = 'holdout'").to_dicts()
    assert (held["config"], held["checkpoint"]) == (chosen["config"], chosen["checkpoint"])
    assert held["training_hash"] != chosen["training_hash"]
    assert (fold["train_start"], fold["train_end"]) == (date(2015, 9, 25), date(2016, 4, 13))
    expected = refitted(panel, fold, held["config"], held["checkpoint"])
    np.testing.assert_allclose(predictions(study, "split = 'holdout'").prediction, expected, atol=1e-7)


def test_labels_stop_at_the_holdout_and_the_ic_agrees_with_scipy_and_statsmodels(study, panel):
    ours = predictions(study, "split = 'validation' AND config = 'ols'").merge(
        panel, on=["timestamp", "symbol"]
    )
    settled = ours.timestamp <= CLOSE.index[CLOSE.index < HOLDOUT][-7]
    np.testing.assert_allclose(ours.actual, ours.label.where(settled), atol=1e-12)
    daily = [
        spearmanr(day.prediction, day.actual)[0]
        for _, day in ours.dropna(subset="actual").groupby("timestamp")
    ]
    fit = sm.OLS(daily, np.ones(len(daily))).fit(
        cov_type="HAC", cov_kwds={"maxlags": 4, "use_correction": False}
    )
    row = study.sql("SELECT * FROM prediction_sets WHERE split = 'validation' AND config = 'ols'").row(
        0, named=True
    )
    assert (row["ic_daily_mean"], row["ic_t_hac"], row["ic_n_days"]) == pytest.approx(
        (np.mean(daily), fit.tvalues[0], 114)
    )


def test_a_published_nav_agrees_with_a_plain_loop(study):
    row = study.sql(
        "SELECT b.* FROM backtests b JOIN prediction_sets USING (prediction_hash) "
        "WHERE config = 'ols' AND stage = 'baseline' AND b.split = 'validation'"
    ).row(0, named=True)
    k = json.loads(row["spec"])["top_k"]
    scores = predictions(study, f"prediction_hash = '{row['prediction_hash']}'")
    days = CLOSE.index[(CLOSE.index >= scores.timestamp.min()) & (CLOSE.index < HOLDOUT)]
    cash, shares, navs = 1.0, pd.Series(0.0, CLOSE.columns), []
    for place, day in enumerate(days):
        mark, price = CLOSE.ffill().loc[day].fillna(0), CLOSE.loc[day]
        gone = CLOSE.loc[:day].tail(10).isna().all()
        cash, shares = cash + (shares * mark)[gone].sum(), shares.mask(gone, 0)
        if place % 5 == 1:
            order = scores[scores.timestamp == days[place - 1]].sort_values("prediction").symbol.to_numpy()
            weights = pd.Series(0.0, CLOSE.columns)
            weights[order[:k]], weights[order[-k:]] = -1 / k, 1 / k
            traded = (weights * (cash + shares @ mark) - shares * price).fillna(0)
            cash -= traded.sum() + 1e-3 * traded.abs().sum()
            shares += (traded / price).fillna(0)
        navs.append(cash + shares @ mark)
    ours = study.sql(f"SELECT nav FROM nav WHERE backtest_hash = '{row['backtest_hash']}' ORDER BY timestamp")
    np.testing.assert_allclose(ours["nav"], navs, rtol=1e-10)


def test_the_best_sharpe_is_selected_and_a_constant_forecast_cannot_be(study):
    rows = study.sql(
        "SELECT backtest_hash, config, sharpe, turnover, ic_daily_mean FROM backtests b "
        "JOIN prediction_sets USING (prediction_hash) WHERE stage = 'baseline' AND b.split = 'validation'"
    )
    assert (
        rows.filter(config="zero").select("sharpe", "turnover", "ic_daily_mean").rows()
        == [(None, 0, None)] * 2
    )
    best = rows.filter(pl.col("sharpe") == pl.col("sharpe").max())["backtest_hash"].item()
    assert study.sql("SELECT backtest_hash, n_candidates FROM selections").row(0) == (best, 6)
