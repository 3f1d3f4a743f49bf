import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from scipy import stats

from benchmarks.verdicts import materialize
from ml4t_assets.backtest.settings import Strategy
from ml4t_assets.stages.results.assessment import Assessment
from ml4t_assets.stages.strategy.backtests import BacktestRun
from tests.markets import random_prices
from tests.studies import small_study


def net_returns(study, backtest_hash):
    query = f"SELECT timestamp, net_return FROM nav WHERE backtest_hash = '{backtest_hash}' ORDER BY 1"
    return study.sql(query).drop_nulls()


def assess(study):
    return materialize(study, "assessment").resolved.get(Assessment, "assessment")


def test_the_registry_has_the_deflated_sharpe_of_the_paper(finished):
    study, result = finished
    (row,) = study.sql("SELECT * FROM selections WHERE current").to_dicts()
    trials = study.sql("SELECT sharpe FROM backtests WHERE stage = 'baseline' AND split = 'validation'")[
        "sharpe"
    ]
    returns = net_returns(study, result.selected)["net_return"].to_numpy()

    k, ratio = len(trials), returns.mean() / returns.std(ddof=1)
    best = (1 - np.euler_gamma) * stats.norm.ppf(1 - 1 / k) + np.euler_gamma * stats.norm.ppf(
        1 - 1 / (k * np.e)
    )
    spread = np.sqrt(1 - stats.skew(returns) * ratio + (stats.kurtosis(returns) + 2) * ratio**2 / 4)
    z = (ratio - best * trials.std() / np.sqrt(252)) * np.sqrt(len(returns) - 1) / spread
    assert row["deflated_sharpe"] == pytest.approx(stats.norm.cdf(z))
    assert (row["backtest_hash"], row["verdict"]) == (result.selected, result.verdict)
    assert (row["n_trials"], row["n_candidates"], row["holdout_attempts"]) == (k, trials.count(), 1)
    assert 0 <= row["pbo"] <= 1


def test_attribution_reads_percent_and_takes_off_the_rate_once(finished):
    study, result = finished
    factors = pl.read_parquet(study.definition.folder / "factors.parquet")
    both = net_returns(study, result.selected).join(factors, on="timestamp").sort("timestamp")
    fit = sm.OLS(
        (both["net_return"] - both["rf"] / 100).to_numpy(), sm.add_constant(both["mkt"].to_numpy() / 100)
    ).fit()
    found = study.fitted().get(Assessment, "assessment").judged.factors
    assert found.units == "percent"
    assert [found.attribution.alpha / 252, found.attribution.betas["mkt"]] == pytest.approx(fit.params)


def test_dropping_models_or_renaming_forgets_no_trial_and_no_holdout_attempt(tmp_path):
    first = assess(small_study(tmp_path, models=["ols", "ridge_1e3", "ridge_1e4"]))
    second = assess(small_study(tmp_path, models=["lasso_f200"], name="fresh_start"))
    assert [(each.evidence.trials, each.evidence.attempts) for each in (first, second)] == [
        (3, 1),
        (4, 2),
    ]
    assert second.judged.luck.sharpe.hurdle > 0
    assert second.judged.luck.effective_trials == pytest.approx(4)


def test_ideas_that_were_tried_raise_the_hurdle(tmp_path):
    before = assess(study := small_study(tmp_path, models=["ols"]))
    hurdle = before.judged.luck.edge.hurdle
    for window in (3, 7):
        study.signal(f"Mean($close, {window}) / $close")
    after = assess(study)
    assert (hurdle, after.evidence.tried) == (0, "1 trial and 2 ideas")
    assert after.judged.luck.edge.hurdle == pytest.approx(
        1.05 * np.sqrt(252 / after.judged.validation.bars), rel=0.01
    )


def test_an_upgrade_that_moves_no_number_adds_no_trial_and_no_holdout_attempt(tmp_path, monkeypatch):
    before = small_study(tmp_path).run()
    monkeypatch.setattr(BacktestRun, "code", classmethod(lambda cls: "a later release"))
    study = small_study(tmp_path)
    after = study.run()
    assert after.selected != before.selected
    assert study.sql("SELECT n_trials, holdout_attempts FROM selections WHERE current").rows() == [(3, 1)]


@pytest.mark.parametrize(
    ("sample", "rebalance", "bars"),
    [("daily", 3, 3), ("friday", 1, 5), ("friday", 7, 10), ("daily", "month_end", 21)],
)
def test_the_holding_period_is_the_one_that_the_ledger_keeps(tmp_path, sample, rebalance, bars):
    backtest = {"top_k": [3], "rebalance": rebalance}
    results = small_study(tmp_path, sample=sample, backtest=backtest).fitted()
    results.store_data()
    setup = results.sweeps()[0].pool.setup(next(results.trainings()).keys, Strategy(top_k=3))
    assert setup.holding_bars == bars == pytest.approx(np.diff(setup.backtester.decisions.bars).mean(), abs=1)


def test_a_strategy_that_holds_nothing_on_the_holdout_is_not_called_skill(tmp_path):
    prices = random_prices()
    known = pl.col("open").shift(-6).over("symbol") / pl.col("open").shift(-1).over("symbol")
    hint = pl.when(pl.col("timestamp") < pl.date(2016, 4, 22)).then(known).otherwise(1.0)
    prices.select("timestamp", "symbol", hint=hint).write_parquet(tmp_path / "hint.parquet")
    changes = {"features": [{"file": "hint.parquet"}], "trusted": ["hint"], "models": ["ols"]}
    verdict = assess(small_study(tmp_path, prices, **changes)).verdict
    assert verdict.outcome == "contradicted"
    assert verdict.reason.endswith("but it held nothing on the holdout.")


def test_a_study_that_selects_nothing_still_has_a_row_and_a_report(tmp_path):
    study = small_study(tmp_path, models=["zero"])
    result = study.run()
    rows = study.sql("SELECT backtest_hash, n_candidates, deflated_sharpe, outcome FROM selections").rows()
    assert rows == [(None, 0, None, "nothing")]
    assert "Nothing could be selected." in result.report.read_text(encoding="utf-8")
