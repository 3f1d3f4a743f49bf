"""The weights against the holdout backtest, the file as it was, and a model fitted by hand."""

from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest

from ml4t_assets.backtest.settings import Strategy
from ml4t_assets.engine.context import RunContext
from ml4t_assets.errors import InputError, Ml4tError
from ml4t_assets.live.day import TradingDay
from ml4t_assets.live.scorer import Scorer
from ml4t_assets.live.traded import candidate
from ml4t_assets.live.weights import Weights
from ml4t_assets.progress import Progress
from ml4t_assets.run.maintenance import collect
from ml4t_assets.stages.strategy.holdout import HoldoutTest
from tests.live.days import DATES, PRICES, START, export, fits_stored, ready, until
from tests.markets import random_prices
from tests.options.markets import quoted_market
from tests.studies import small_study

RAGGED = random_prices(ragged=True)
VENDOR = {"name": "vendor", "scores": "scores.parquet"}
PLUGIN = """
import polars as pl
from ml4t_assets import estimator, feature, portfolio

@feature
def move():
    return pl.col("close") / pl.col("close").shift(3) - 1

@estimator
def mine():
    from sklearn.linear_model import Ridge
    return Ridge()

@portfolio
def halfway(scores, holdings):
    best = max(scores, key=scores.get)
    return {name: holdings.get(name, 0) / 2 + (name == best) / 2 for name in {best, *holdings}}
"""


def write_scores(folder, prices=PRICES):
    noise = np.random.default_rng(1).normal(size=prices.height)
    prices.select("timestamp", "symbol", score=noise).write_parquet(folder / "scores.parquet")


def trading(study, strategy=None, model=None):
    """Advice by bar, and the holdout's backtest, for a strategy or a model that selection might have chosen."""
    scorer = Scorer(study.definition, RunContext.open(study.workspace, Progress()))
    strategy, model = strategy or scorer.traded.strategy, model or scorer.traded.model
    chosen = candidate(scorer.resolved, scorer.study.spec.labels[0], model, strategy, "baseline")
    chosen.make()
    scorer.resolved.selection.chosen = chosen
    holdout = scorer.resolved.get(HoldoutTest, "holdout_backtest").run
    holdout.make()
    return (lambda bar: Weights(scorer.context, TradingDay(scorer.scores, chosen, bar), True).advice), holdout


def assert_agrees(advice, run, bars):
    table = run.weights()
    decided = set(table["timestamp"])
    assert decided & {DATES[bar] for bar in bars}
    for bar in bars:
        given = advice(bar)
        assert given.rebalance == (DATES[bar] in decided), DATES[bar]
        later = [day for day in decided if day > DATES[bar]]
        assert given.next_rebalance == min(later, default=given.next_rebalance)
        if given.rebalance:
            expected = dict(table.filter(timestamp=DATES[bar]).select("symbol", "weight").rows())
            assert given.weights == pytest.approx(expected, abs=1e-6)


RULES = {
    "top_k": {"rule": "top_k", "k": 3},
    "band": {"rule": "top_k", "k": 3, "hold_until": 7},
    "swap": {"rule": "top_k", "k": 4, "swap": 1},
    "tranches": {"rule": "top_k", "k": 3, "tranches": 2, "rebalance": 10},
    "plugin": {"rule": "halfway"},
    "optimiser": {"rule": "optimiser", "long_short": True},
    "conformal": {"rule": "top_k", "k": 3, "allocator": "conformal_weighted", "long_short": True},
}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """Its holdout of 60 bars is refitted on bars 0, 25 and 50."""
    folder = tmp_path_factory.mktemp("live")
    (folder / "mine.py").write_text(PLUGIN)
    return ready(
        folder,
        RAGGED,
        plugins=["mine.py"],
        labels=["fwd_ret_5d", "fwd_ret_10d"],
        folds={"count": 3, "train": 150, "validation": 25},
        backtest={"portfolios": list(RULES.values()), "rebalance": 5, "cost_bps": 1},
    )


@pytest.mark.parametrize("rule", RULES)
def test_the_weights_are_the_holdouts_on_every_rebalance_date_across_refits(study, rule):
    advice, run = trading(study, study.definition.spec.backtest.baselines()[list(RULES).index(rule)])
    assert [fold.first - START for fold in run.setup.keys.folds] == [0, 25, 50]
    assert run.weights()["timestamp"].n_unique() == 12
    assert run.weights().group_by("timestamp").agg("weight", "symbol").drop("timestamp").n_unique() > 3
    assert_agrees(advice, run, [START + 1, *range(START, START + 60, 5)])


def test_never_is_one_refit_on_all_history_less_the_longest_label(tmp_path):
    folds = {}
    for every in ("validation", "never"):
        changed = ready(tmp_path, labels=["fwd_ret_5d", "fwd_ret_10d"], live={"refit_every": every})
        [replay] = trading(changed)[1].predictions.forecasts
        folds[every] = replay.fit.fold.train_from, replay.fit.fold.train_to
    assert folds == {"validation": (START - 150, START - 1), "never": (0, START - 12)}


def test_the_overlay_closes_what_the_holdout_backtest_closes(study):
    advice, run = trading(study, Strategy(top_k=3, long_short=True, overlay={"trailing_stop": 0.02}))
    trades, closed, seen = run.trades(), set(), 0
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
    first = START + 40 - 150  # the window that validation trained on
    x, y = move[first : last + 1].ravel(), (close[6 : last + 7] / close[1 : last + 2] - 1)[first:].ravel()
    line = np.polyfit(x, y, 1)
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
    assert len(list(study.workspace.glob("weights/small/*"))) == 6
    assert not list(study.workspace.glob("artifacts/holdout/*"))


def test_a_holiday_that_ends_the_month_early_is_made_up_on_the_next_bar(tmp_path):
    prices = PRICES.filter(pl.col("timestamp") != date(2016, 4, 29))
    study = ready(tmp_path, prices, backtest={"top_k": [3], "rebalance": "month_end"})
    thursday, monday, tuesday = (study.score(as_of=day) for day in ("2016-04-28", "2016-05-02", "2016-05-03"))
    assert [each.rebalance for each in (thursday, monday, tuesday)] == [False, True, False]
    assert (monday.last_rebalance, monday.weights) == (date(2016, 4, 28), thursday.weights)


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
    study = ready(tmp_path, holdout={})
    assert "its start can move" in study.score(as_of=study.fitted().plan.holdout_start).notes[-1]


def test_nothing_selected_is_said_so(tmp_path):
    with pytest.raises(Ml4tError, match="selected no strategy"):
        ready(tmp_path, models=["zero"]).score()


def test_stale_prices_and_scores_are_flagged(tmp_path):
    write_scores(tmp_path, until(-2))
    late = pl.col("timestamp") >= DATES[-6]
    last = PRICES.filter(symbol="S002", timestamp=DATES[-6])["close"].item()
    frozen = pl.when(late & (pl.col("symbol") == "S002")).then(last).otherwise("close")
    prices = PRICES.with_columns(close=frozen).filter(~(late & (pl.col("symbol") == "S001")))
    result = ready(tmp_path, prices, models=[VENDOR]).score()
    assert result.stale == {"S001": DATES[-7], "S002": DATES[-6]}
    assert (result.scored_on, result.rebalance, result.trained_until) == (DATES[-2], False, None)
    assert [
        any(words in note for note in result.notes) for words in ("Update the", "S001 (since", "No name has")
    ] == [True] * 3


def test_a_monthly_file_says_to_trade_when_its_backtest_does(tmp_path):
    months = pl.date_range(date(1990, 1, 1), date(2023, 4, 1), "1mo", eager=True).dt.month_end()
    prices = PRICES.with_columns(pl.col("timestamp").replace_strict(DATES, months))
    study = ready(
        tmp_path, prices, labels=["fwd_ret_3d"], execution={"lag": 0}, holdout={"start": months[START]}
    )
    advice, run = trading(study)
    given = [advice(bar) for bar in range(START, START + 4)]
    assert [each.rebalance for each in given] == [True, False, False, True]
    assert given[0].next_rebalance == given[3].as_of == months[START + 3]
    assert given[3].weights == dict(
        run.weights().filter(timestamp=months[START + 3])["symbol", "weight"].rows()
    )


def test_a_last_bar_with_few_names_cuts_k_as_a_backtest_would(tmp_path):
    prices = PRICES.filter((pl.col("timestamp") < DATES[-1]) | (pl.col("symbol") < "S008"))
    result = ready(tmp_path, prices, backtest={"top_k": [5], "long_short": True}).score()
    assert (sorted(result.weights.values()), len(result.stale)) == ([-0.25] * 4 + [0.25] * 4, 4)


def test_a_nearly_empty_last_bar_is_passed_over(tmp_path):
    study = ready(tmp_path, PRICES.filter((pl.col("timestamp") < DATES[-1]) | (pl.col("symbol") == "S000")))
    result = study.score()
    assert (result.as_of, result.weights) == (DATES[-2], study.score(as_of=DATES[-2]).weights)
    assert f"Too few names have a price on {DATES[-1]}" in result.notes[0]


def test_gc_keeps_what_tomorrow_needs(tmp_path):
    study = ready(tmp_path, until(START + 21), live={"refit_every": 10})
    today = study.score()
    collect(study.workspace, Progress(), delete=True)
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
    sold = trading(study)[1].weights()
    day = sold["timestamp"][0]
    result = study.score(as_of=day)
    assert (result.rebalance, result.weights) == (
        True,
        dict(sold.filter(timestamp=day)["symbol", "weight"].rows()),
    )
    assert [contract.split()[0] for contract in result.contracts.values()] == list(result.weights)
    with pytest.raises(InputError, match="held to expiry"):
        study.score(capital=1000)
