"""A deployed strategy through a year of daily use, and the record that it leaves."""

import json
import os
import shutil

import numpy as np
import polars as pl
import pytest

from ml4t_assets import Study
from ml4t_assets.engine.context import RunContext
from ml4t_assets.errors import InputError
from ml4t_assets.live import record
from ml4t_assets.live.deployment import settings_of
from ml4t_assets.live.scorer import Scorer
from ml4t_assets.progress import Progress
from ml4t_assets.run.maintenance import collect
from ml4t_assets.study.definition import load_study
from ml4t_assets.study.shipped import shipped_studies
from ml4t_assets.study.spec import StudySpec
from ml4t_resources.errors import DamagedError
from tests.live.days import DATES, START, command, ready, until
from tests.markets import random_prices
from tests.studies import write_study

PLUGIN = """
import json, os, sys
from pathlib import Path
import polars as pl
from ml4t_assets import feature

sys.path.insert(0, str(Path(__file__).parent / "lib"))
from live_helper import SIGN

@feature
def move():
    bars = json.loads((Path(__file__).parent / "bars.json").read_text())
    return SIGN * float(os.environ["LIVE_SCALE"]) * (pl.col("close") / pl.col("close").shift(bars) - 1)
"""
# A year of weekly bars, so that every one of them can be scored.
FIRST, YEAR, COST = 200, 52, 0.001
WEEKS = [DATES[0] + (DATES[5] - DATES[0]) * week for week in range(FIRST + YEAR)]
HALTED, DELISTED = range(FIRST + 17, FIRST + 22), FIRST + 30


def events(study, kind):
    lines = (study.workspace / "journal.jsonl").read_text().splitlines()
    return [event for event in map(json.loads, lines) if event["event"] == kind]


def files(study):
    return {file.name: file.read_bytes() for file in (study.workspace / "weights" / "small").iterdir()}


def vendor_file(bar, halted=None, delisted=None):
    """The file on the day of `bar`. Two names pay 2% a quarter, and in week 10 an old close is corrected."""
    prices = random_prices(n_symbols=8, n_dates=len(WEEKS), seed=3).select("symbol", pl.col("close").round(2))
    prices = prices.with_columns(bar=pl.int_range(pl.len()).over("symbol")).filter(pl.col("bar") <= bar)
    at, name = pl.col("bar"), pl.col("symbol")
    corrected = pl.when((at == 120) & (name == "S002") & (bar >= FIRST + 10)).then(1.005).otherwise(1.0)
    to_come = pl.when(name.is_in(["S000", "S001"])).then(bar // 13 - at // 13).otherwise(0)
    last = name.replace_strict({"S007": 60, str(delisted): DELISTED}, default=len(WEEKS))
    missing = ((name == str(halted)) & at.is_in(HALTED)) | (at > last)
    return prices.filter(~missing).select(
        "symbol",
        timestamp=at.replace_strict(range(len(WEEKS)), WEEKS),
        close=pl.col("close") * corrected,
        adj_close=pl.col("close") * corrected * 0.98**to_come,
        delisting_return=pl.when(at == last).then(-0.3),
    )


@pytest.fixture(scope="module")
def year(tmp_path_factory):
    """The study, its deployment's hash, each day's result, and the last day's file."""
    folder = tmp_path_factory.mktemp("year")
    settings = {
        "labels": ["fwd_ret_2d"],
        "features": [{"name": "move", "formula": "$close / Ref($close, 3) - 1"}],
        "folds": {"count": 2, "train": 100, "validation": 26},
        "holdout": {"start": WEEKS[FIRST - 4]},
        "backtest": {"top_k": [3], "cost_bps": COST * 1e4, "cost_sweep_bps": [0], "capacity": []},
    }
    study = ready(folder, vendor_file(FIRST - 1), last="assessment", **settings)
    deployed, results, faults = study.deploy().deployed, [], {}
    trials = events(study, "trials"), events(study, "holdout")
    for bar in range(FIRST, FIRST + YEAR):
        if bar in (HALTED[0], DELISTED):
            held = [name for name in results[-2].weights if name not in faults.values()]
            faults["halted" if bar == HALTED[0] else "delisted"] = held[0]
        prices = vendor_file(bar, **faults)
        prices.write_parquet(folder / "prices.parquet")
        if bar == FIRST + 24:
            write_study(
                folder, **settings | {"name": "renamed", "models": ["zero"], "backtest": {"top_k": [1]}}
            )
            study = Study.load(folder / "study.yaml", workspace=study.workspace)
            collect(study.workspace, Progress(), delete=True)
        if bar == FIRST + 36:
            kill_while_publishing(study)
        results.append(study.score())
    assert (events(study, "trials"), events(study, "holdout")) == trials
    return study, deployed, results, prices


def kill_while_publishing(study):
    """Leave half a file, as a process would that died without tidying up."""

    class Dying:
        def write_parquet(self, path, **_):
            path.write_bytes(b"PAR1")
            os.link(path, path.with_name(path.name.replace(".partial", "0.partial")))
            raise KeyboardInterrupt

    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(record, "_table", lambda advice: Dying())
        study.score()


def test_a_year_of_use_trades_only_the_deployed_strategy_and_loses_no_day(year):
    study, deployed, results, _ = year
    assert {(each.selected, each.model, len(each.weights), each.revised) for each in results} == {
        (deployed, "ols", 3, False)
    }
    assert {each.verdict for each in results} == {
        study.sql("SELECT verdict FROM selections")["verdict"].item()
    }
    # The correction, and two refits.
    assert [bar for bar, each in enumerate(results) if each.fits_run] == [10, 22, 48]
    assert any("has changed since it was deployed" in note for note in results[-1].notes)
    assert sorted(name for name in files(study) if name[0] != ".") == [
        f"{day}.parquet" for day in WEEKS[FIRST:]
    ]
    for each in results:
        assert dict(pl.read_parquet(each.file)["symbol", "weight"].rows()) == each.weights


def test_track_agrees_with_an_independent_ledger(year):
    study, _, results, prices = year
    closes = {(day, name): close for day, name, close in prices["timestamp", "symbol", "adj_close"].rows()}
    ended, last_day = prices.drop_nulls("delisting_return").sort("timestamp")["symbol", "timestamp"].row(-1)
    cash, units, marks, waiting, navs, stuck = 1.0, {}, {}, {}, [], 0
    first_gaps = {}
    for result in results:
        day = result.as_of
        marks |= {name: close for (on, name), close in closes.items() if on == day}
        if day > last_day:
            cash += units.pop(ended, 0) * marks[ended] * 0.7
            waiting.pop(ended, None)
        nav = cash + sum(count * marks[name] for name, count in units.items())
        gaps = {name: weight * nav - units.get(name, 0) * marks[name] for name, weight in waiting.items()}
        # An order that has had to wait lapses if prices have done its work.
        gaps = {name: gap for name, gap in gaps.items() if gap * first_gaps.setdefault(name, gap) > 0}
        waiting = {name: waiting[name] for name in gaps}
        fills = {name: gap for name, gap in gaps.items() if (day, name) in closes}
        stuck += len(gaps) - len(fills)
        purchases = sum(gap for gap in fills.values() if gap > 0)
        lacking = max(sum(fills.values()) - cash, 0) if len(fills) < len(gaps) else 0
        for name, gap in fills.items():
            value = gap * (1 - lacking / purchases) if gap > 0 else gap
            units[name], cash = units.get(name, 0) + value / marks[name], cash - value - COST * abs(value)
            if value == gap:
                del waiting[name]
        navs.append(cash + sum(count * marks[name] for name, count in units.items()))
        if result.rebalance:
            waiting, first_gaps = dict.fromkeys(units, 0.0) | result.weights, {}
    track = study.track()
    assert stuck and track.days == YEAR and not track.backfilled
    assert track.nav["timestamp"].to_list() == WEEKS[FIRST:]
    # The first fill's cost shows with the next bar's return.
    np.testing.assert_allclose(track.nav["nav"][2:], navs[2:], rtol=1e-9)


@pytest.fixture
def study(tmp_path):
    return ready(tmp_path, until(START + 10), last="assessment", backtest={"top_k": [2, 4]})


def test_another_candidate_can_be_deployed_and_one_can_go_back_with_a_broken_file(study):
    first = study.deploy()
    query = "SELECT backtest_hash FROM backtests WHERE stage = 'baseline' AND split = 'validation'"
    [other] = set(study.sql(query)["backtest_hash"]) - {first.deployed}
    before, second = study.score(), study.deploy(other[:8])
    after = study.score()
    assert (second.deployed, second.previous, after.selected) == (other, first.deployed, other)
    assert {len(before.weights), len(after.weights)} == {2, 4}
    assert before.verdict == first.verdict and "No verdict covers" in after.verdict
    with pytest.raises(InputError, match="none of the study's 2 candidates"):
        study.deploy("0123456789")
    study.definition.file.write_text("name: [")
    assert json.loads(command("deploy", study, first.deployed, "--json").stdout)["deployed"] == first.deployed
    assert json.loads(command("score", study, "--json").stdout)["weights"] == before.weights
    assert first.verdict.split(".")[0] in command("score", study).stdout


def test_a_published_day_is_revised_beside_the_first_and_no_other_file_is_replaced(study):
    folder, day = study.workspace / "weights" / "small", DATES[START + 10]
    first = study.score()
    (folder / f"{day}.rev2.parquet").write_text("the user's own")
    before = files(study)
    experiment = Study.load(
        study.definition.file, workspace=study.workspace, overrides={"live.refit_every": 3}
    )
    assert experiment.score().file.parent != folder
    assert not study.score().revised and files(study) == before
    best = next(iter(first.weights))
    until(START + 10).filter((pl.col("symbol") != best) | (pl.col("timestamp") < day)).write_parquet(
        study.definition.folder / "prices.parquet"
    )
    second = study.score()
    assert (second.revised, second.file.name) == (True, f"{day}.rev3.parquet")
    assert any("are revised: " in note and best in note for note in second.notes)
    assert files(study).items() > before.items()


def test_weights_of_the_first_release_are_read_and_kept(study):
    result = study.score()
    pl.read_parquet(result.file).write_parquet(result.file)  # The same columns, without our metadata.
    before = files(study)
    assert not study.score().revised and files(study) == before
    assert Scorer(study.definition, RunContext.open(study.workspace, Progress())).published_days() == {
        result.as_of
    }
    assert study.track().nav["timestamp"].to_list() == [result.as_of]


def test_a_study_without_a_holdout_stops_selecting_once_it_is_deployed(tmp_path):
    stray = until(START).tail(1)  # One name's row makes no bar.
    study = ready(tmp_path, pl.concat([until(START - 1), stray]), last="assessment", holdout="none")
    deployed = study.deploy().deployed
    assert study.score().selected == deployed
    until(START + 6).write_parquet(tmp_path / "prices.parquet")
    result = study.score()
    assert (result.selected, result.fits_run, result.last_rebalance) == (deployed, 0, DATES[START + 5])


def test_plugins_and_what_they_read_are_pinned(tmp_path, monkeypatch):
    monkeypatch.setenv("LIVE_SCALE", "1")
    monkeypatch.syspath_prepend(tmp_path / "unused")  # So that the path is put back.
    (tmp_path / "lib").mkdir()
    for name, text in {"mine.py": PLUGIN, "lib/live_helper.py": "SIGN = 1", "bars.json": "3"}.items():
        (tmp_path / name).write_text(text)
    settings = {"plugins": ["mine.py"], "features": ["move"], "models": [{"name": "it", "signal": "move"}]}
    study = ready(tmp_path, until(START), last="assessment", **settings)
    study.deploy()
    until(START + 5).write_parquet(tmp_path / "prices.parquet")
    close = until(START + 5).pivot("symbol", index="timestamp", values="close")[:, 1:]
    expected = set(
        np.array(close.columns)[np.argsort(close[-1].to_numpy()[0] / close[-4].to_numpy()[0])[-3:]]
    )
    (tmp_path / "lib" / "live_helper.py").write_text("SIGN = -1")
    (tmp_path / "bars.json").write_text("30")
    result = json.loads(command("score", study, "--json").stdout)
    assert set(result["weights"]) == expected
    assert any("bars.json, lib/live_helper.py" in note for note in result["notes"])
    (tmp_path / "mine.py").write_text("def broken(:")
    assert set(json.loads(command("score", study, "--json").stdout)["weights"]) == expected
    monkeypatch.setenv("LIVE_SCALE", "-1")
    with pytest.raises(InputError, match=r"reads \$LIVE_SCALE"):
        study.score()
    shutil.rmtree(study.workspace / "deployments")
    with pytest.raises(DamagedError, match="deploy again"):
        study.score()


def test_a_deployed_optimiser_survives_gc_and_a_correction_gives_what_a_fresh_workspace_gives(tmp_path):
    settings = {
        "labels": ["fwd_ret_5d", "fwd_ret_2d"],
        "backtest": {"portfolios": ["optimiser"], "cost_bps": 1},
    }
    study = ready(tmp_path / "used", until(START + 24), last="assessment", **settings)
    study.deploy()
    ready(tmp_path / "used", until(START + 25), models=["ridge_1e4"])
    collect(study.workspace, Progress(), delete=True)
    assert study.score().fits_run == 0
    wrong = (pl.col("symbol") == "S003") & (pl.col("timestamp") == DATES[250])
    corrected = until(START + 25).with_columns(
        close=pl.col("close") * pl.when(wrong).then(1.005).otherwise(1.0)
    )
    corrected.write_parquet(tmp_path / "used" / "prices.parquet")
    result = study.score()
    assert (
        result.revised and result.weights == ready(tmp_path / "fresh", corrected, **settings).score().weights
    )
    collect(study.workspace, Progress(), delete=True)
    assert study.score(capital=1000).fits_run == 0


@pytest.mark.parametrize("name", shipped_studies())
def test_every_shipped_studys_settings_survive_being_pinned(name):
    study = load_study(name)
    assert StudySpec.model_validate(json.loads(json.dumps(settings_of(study)))) == study.spec
