"""The weights against the holdout backtest, the file as it was, and a model fitted by hand."""

from dataclasses import replace
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

from ml4t_assets.backtest.settings import Strategy
from ml4t_assets.cli import app
from ml4t_assets.engine.history import published
from ml4t_assets.errors import InputError, Ml4tError
from ml4t_assets.live import Scorer
from tests.live.days import DATES, PRICES, START, export, fits_stored, ready, until
from tests.markets import random_prices
from tests.options.markets import quoted_market
from tests.studies import small_study

RAGGED = random_prices(ragged=True)
VENDOR = {"name": "vendor", "scores": "scores.parquet"}
PLUGIN = """
import polars as pl
from ml4t_assets import estimator, feature

@feature
def move():
    return pl.col("close") / pl.col("close").shift(3) - 1

@estimator
def mine():
    from sklearn.linear_model import Ridge
    return Ridge()
"""


def write_scores(folder, prices=PRICES):
    noise = np.random.default_rng(1).normal(size=prices.height)
    prices.select("timestamp", "symbol", score=noise).write_parquet(folder / "scores.parquet")


def trading(study, strategy=None, model=None):
    """Advice by bar, and the holdout's backtest, for a strategy or a model that selection might have chosen."""
    results = study.fitted()
    chosen = replace(results.chosen, strategy=strategy or results.chosen.strategy)
    if model:
        config = next(each for each in study.definition.configs if each.name == model)
        training = results.training("fwd_ret_5d", config)
        chosen = replace(chosen, predictions=training.sets[0], desk=results.setup(training.keys))
    results.chosen, results.selection.chosen = chosen, lambda: chosen
    scorer = Scorer(results)
    scorer.score(scorer.start)  # which makes the holdout's fit
    return (lambda bar: scorer.weights(bar).advice), results.holdout.run


def backtest_table(run, name):
    return pl.read_parquet(run.make().folder / f"{name}.parquet")


def assert_agrees(advice, run, bars):
    table = backtest_table(run, "weights")
    decided = set(table["timestamp"])
    assert decided & {DATES[bar] for bar in bars}
    for bar in bars:
        given = advice(bar)
        assert given.rebalance == (DATES[bar] in decided), DATES[bar]
        assert given.next_rebalance == min(day for day in decided if day > DATES[bar])
        if given.rebalance:
            expected = dict(table.filter(timestamp=DATES[bar]).select("symbol", "weight").rows())
            assert given.weights == pytest.approx(expected, abs=1e-6)


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return ready(tmp_path_factory.mktemp("live"), RAGGED, live={"refit_every": 40})


@pytest.mark.parametrize("allocator", ["equal", "inverse_vol", "conformal_weighted"])
def test_the_weights_are_the_holdout_backtests(study, allocator):
    advice, run = trading(study, Strategy(top_k=3, long_short=True, allocator=allocator))
    assert_agrees(advice, run, [START, START + 1, START + 5, START + 34, START + 35])


def test_the_overlay_closes_what_the_holdout_backtest_closes(study):
    advice, run = trading(study, Strategy(top_k=3, long_short=True, overlay={"trailing_stop": 0.02}))
    trades, closed, seen = backtest_table(run, "trades"), set(), 0
    for bar in range(START, START + 15):
        given, filled = advice(bar), trades.filter(timestamp=DATES[bar + 1])
        if (bar - START) % 5 > 1:
            assert set(given.closed) == closed
        if given.rebalance:
            closed = set(given.exits) & set(given.weights)
        else:
            assert given.exits == {
                name: "long" if value < 0 else "short" for name, value in filled["symbol", "value"].rows()
            }
            closed, seen = closed | set(given.exits), seen + len(given.exits)
    assert seen > 3


@pytest.mark.parametrize(
    ("changes", "model"),
    [
        ({"sample": "friday", "holdout": {"start": "2016-04-19"}}, None),
        ({"backtest": {"top_k": [3], "rebalance": "month_end"}}, None),
        ({"sample": "friday", "backtest": {"top_k": [3], "rebalance": "month_end"}}, None),
        ({"models": [VENDOR]}, None),
        ({"models": ["ols", VENDOR, {"name": "both", "ensemble": ["ols", "vendor"]}]}, "both"),
        (
            {
                "models": [{"preset": "nlinear", "lookback": 8, "epochs": 2, "checkpoint_every": 1}],
                "device": "cpu",
            },
            None,
        ),
        ({"models": ["mine"], "features": ["move"], "plugins": ["mine.py"]}, None),
    ],
    ids=["friday", "monthly", "friday monthly", "scores", "ensemble", "sequence", "plugins"],
)
def test_every_kind_of_study_agrees_with_its_holdout(tmp_path, changes, model):
    write_scores(tmp_path)
    (tmp_path / "mine.py").write_text(PLUGIN)
    study = ready(tmp_path, **changes)
    advice, run = trading(study, model=model)
    first = DATES.index(study.definition.spec.holdout.start)
    assert len(advice(first).weights) == 3
    assert_agrees(advice, run, [first, START + 5, START + 6, START + 25, START + 27])


def test_as_of_equals_the_file_cut_on_that_day_to_the_bit(tmp_path):
    changes = {"backtest": {"top_k": [3], "long_short": True}, "live": {"refit_every": 10}}
    strategy = Strategy(top_k=3, allocator="conformal_weighted", overlay={"stop_loss": 0.02})
    given = []
    for name, prices in {"long": RAGGED, "cut": until(START + 23, RAGGED)}.items():
        advice, _ = trading(ready(tmp_path / name, prices, **changes), strategy)
        if name == "cut":
            advice(START + 12)  # This one's track record grows in two steps.
        given.append(advice(START + 23))
    assert given[0] == given[1]
    assert given[0].trained_until == DATES[START + 19]
    assert len(set(given[0].weights.values())) == 3


def test_a_refit_learns_from_settled_labels_only(tmp_path):
    (tmp_path / "mine.py").write_text(PLUGIN)
    study = ready(tmp_path, features=["move"], plugins=["mine.py"], live={"refit_every": 20})
    result = study.score(as_of=DATES[START + 45])
    close = PRICES.pivot("symbol", index="timestamp", values="close")[:, 1:].to_numpy()
    move = np.vstack([np.full((3, 12), np.nan), close[3:] / close[:-3] - 1])
    last = START + 40 - 1 - 6  # its label ends on the bar before the refit
    x, y = move[: last + 1].ravel(), (close[6 : last + 7] / close[1 : last + 2] - 1).ravel()
    line = np.polyfit(np.nan_to_num(x, nan=np.nanmedian(x)), y, 1)
    expected = np.sort(np.polyval(line, move[START + 45]))[-3:]
    np.testing.assert_allclose(np.sort(pl.read_parquet(result.file)["score"]), expected, rtol=1e-4)
    assert (result.trained_until, result.fits_run) == (DATES[START + 39], 1)
    assert study.score(as_of=DATES[START + 59]).fits_run == 0


def test_new_days_and_successive_dividends_refit_nothing(tmp_path):
    dividends = [("S001", START + 2), ("S001", START + 4), ("S005", START + 4)]
    study = ready(tmp_path, export(START))
    first, fits = study.score(), fits_stored(study)
    given = {}
    for bar in range(START + 1, START + 6):
        export(bar, dividends).write_parquet(tmp_path / "prices.parquet")
        given[bar] = result = study.score()
        assert (result.as_of, result.selected, fits_stored(study)) == (DATES[bar], first.selected, fits)
    assert any("rescaled" in note for note in given[START + 2].notes)
    assert all(study.score(as_of=DATES[bar]).hash == result.hash for bar, result in given.items())
    slots = published(study.fitted().context.workspace.journal, "small_live")
    assert len(slots) == 7 and slots["latest"].hash == result.hash
    assert not list(study.workspace.glob("artifacts/holdout/*"))


def test_a_holiday_that_ends_the_month_early_is_made_up_on_the_next_bar(tmp_path):
    prices = PRICES.filter(pl.col("timestamp") != date(2016, 4, 29))
    study = ready(tmp_path, prices, backtest={"top_k": [3], "rebalance": "month_end"})
    thursday, monday, tuesday = (study.score(as_of=day) for day in ("2016-04-28", "2016-05-02", "2016-05-03"))
    assert [each.rebalance for each in (thursday, monday, tuesday)] == [False, True, False]
    assert monday.last_rebalance == date(2016, 4, 28)


def test_a_day_without_a_bar_means_the_last_bar_before_it(study):
    sunday = study.score(as_of=DATES[START] + timedelta(2))
    assert (sunday.as_of, sunday.weights) == (DATES[START], study.score(as_of=DATES[START]).weights)
    assert "no bar on 2016-04-24" in sunday.notes[0]


@pytest.mark.parametrize(
    ("holdout", "as_of", "reason"),
    [
        ({"start": "2016-04-22"}, DATES[START - 1], "was selected on the prices up to 2016-04-21"),
        ({"start": "2016-04-22"}, "1990-01-01", "Give 2016-04-22 or later"),
        ({"start": "2016-04-22"}, "22/04/2016", "not a date"),
        ({"last": 60}, DATES[-2], "other folds"),
        ("none", DATES[-2], "other folds"),
    ],
)
def test_hindsight_is_refused_before_anything_is_written(tmp_path, holdout, as_of, reason):
    with pytest.raises(InputError, match=reason):
        small_study(tmp_path, holdout=holdout).score(as_of=as_of)
    assert not (tmp_path / "storage").exists()


@pytest.mark.parametrize("holdout", ["none", {"last": 59}])
def test_without_a_fixed_holdout_the_last_bar_is_scored(tmp_path, holdout):
    result = ready(tmp_path, holdout=holdout).score()
    assert (result.as_of, result.rebalance, len(result.weights)) == (DATES[-1], True, 3)
    assert "no fixed holdout" in result.notes[-1]


def test_a_holdout_fitted_to_the_data_is_said_to_move(tmp_path):
    assert "its start can move" in ready(tmp_path, holdout={}).score().notes[-1]


def test_nothing_selected_is_said_so(tmp_path):
    with pytest.raises(Ml4tError, match="selected no strategy"):
        ready(tmp_path, models=["zero"]).score()


def test_stale_prices_and_scores_are_flagged(tmp_path):
    write_scores(tmp_path, until(-2))
    late = pl.col("timestamp") >= DATES[-6]
    frozen = pl.when(late & (pl.col("symbol") == "S002")).then(50.0).otherwise("close")
    prices = PRICES.with_columns(close=frozen).filter(~(late & (pl.col("symbol") == "S001")))
    result = ready(tmp_path, prices, models=[VENDOR]).score()
    assert result.stale == {"S001": DATES[-7], "S002": DATES[-6]}
    assert (result.scored_on, result.rebalance, result.trained_until) == (DATES[-2], False, None)
    assert [
        any(words in note for note in result.notes) for words in ("Update the", "S001 (since", "No name has")
    ] == [True] * 3


def test_a_last_bar_with_few_names_cuts_k_as_a_backtest_would(tmp_path):
    prices = PRICES.filter((pl.col("timestamp") < DATES[-1]) | (pl.col("symbol") < "S004"))
    result = ready(tmp_path, prices, backtest={"top_k": [3], "long_short": True}).score()
    assert (sorted(result.weights.values()), len(result.stale)) == ([-0.5, -0.5, 0.5, 0.5], 8)


def test_a_nearly_empty_last_bar_is_passed_over(tmp_path):
    study = ready(tmp_path, PRICES.filter((pl.col("timestamp") < DATES[-1]) | (pl.col("symbol") == "S000")))
    result = study.score()
    assert (result.as_of, result.weights) == (DATES[-2], study.score(as_of=DATES[-2]).weights)
    assert "Hardly any name" in result.notes[0]


def test_gc_keeps_what_tomorrow_needs(tmp_path):
    study = ready(tmp_path, until(START + 21), live={"refit_every": 10})
    today = study.score()
    assert CliRunner().invoke(app, ["gc", "--delete", "--workspace", str(study.workspace)]).exit_code == 0
    until(START + 22).write_parquet(tmp_path / "prices.parquet")
    assert (today.fits_run, study.score().fits_run) == (1, 0)
    assert (study.workspace / "artifacts" / "weights" / today.hash).exists()


def test_straddles_are_sold_as_the_holdout_backtest_sells_them(tmp_path):
    prices, chains = quoted_market([0] * 3 + [0.6] * 3, n_dates=180, seed=6)
    chains.write_parquet(tmp_path / "chains.parquet")
    days = prices["timestamp"].unique().sort()
    study = ready(
        tmp_path,
        prices,
        options={"file": "chains.parquet", "days": [7, 14], "liquid": 1, "stochastic_vol": None},
        labels=["ret_to_expiry"],
        features=[],
        folds={"count": 1, "validation": 40},
        holdout={"start": days[160]},
        models=[{"preset": "ols", "features": ["iv", "rv_21d"]}],
        backtest={"top_k": [2]},
    )
    sold = backtest_table(trading(study)[1], "weights")
    day = sold["timestamp"][0]
    result = study.score(as_of=day)
    assert (result.rebalance, result.weights) == (
        True,
        dict(sold.filter(timestamp=day)["symbol", "weight"].rows()),
    )
    assert [contract.split()[0] for contract in result.contracts.values()] == list(result.weights)
    with pytest.raises(InputError, match="held to expiry"):
        study.score(capital=1000)
