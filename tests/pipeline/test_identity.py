"""What moves a hash, and what does not. A plan names every fit, so few of these need a run."""

import os
import shutil
from datetime import date
from pathlib import Path

import polars as pl
import pytest

import ml4t_assets
from tests.markets import random_prices
from tests.studies import SMALL, ml4t_json, small_study, write_study

HOLDOUT = date.fromisoformat(SMALL["holdout"]["start"])
CHECKOUT = Path(ml4t_assets.__file__).parents[1]
PRICES = random_prices()


def hashes(study):
    return dict(study.plan().select("config", "training_hash").iter_rows())


def from_file(folder, prices, **changes):
    path = write_study(folder, **changes)
    return ml4t_assets.Study.load(path, workspace=folder / "storage", overrides={"prices": prices})


def with_close(prices, where, factor):
    return prices.with_columns(close=pl.when(where).then(pl.col("close") * factor).otherwise("close"))


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished")
    return folder, small_study(folder).run()


@pytest.fixture
def ran(finished, tmp_path):
    """A folder of its own in which the small study has run, and that run's result."""
    return Path(shutil.copytree(finished[0], tmp_path / "copy")), finished[1]


def test_an_unchanged_rerun_fits_nothing(ran):
    folder, first = ran
    again = small_study(folder).run()
    assert (first.fits_run, first.fits_reused, again.fits_run, again.fits_reused) == (5, 0, 0, 5)
    assert again.selected == first.selected is not None


def test_row_order_file_format_and_names_change_nothing(ran):
    folder, first = ran
    PRICES.sample(fraction=1, shuffle=True, seed=1).write_csv(folder / "other.csv")
    models = ["ols", SMALL["models"][1] | {"name": "forest"}]
    result = from_file(folder, "other.csv", name="renamed", models=models).run()
    assert (result.fits_run, result.selected) == (0, first.selected)


@pytest.mark.parametrize("change", ["scrambled", "new name", "delisted", "appended"])
def test_nothing_in_the_holdout_moves_a_validation_hash_or_the_selection(ran, change):
    folder, first = ran
    later, noise = pl.col("timestamp") >= HOLDOUT, 1 + (pl.int_range(pl.len()) % 7) / 20
    prices = {
        "scrambled": with_close(PRICES, later, noise),
        "new name": pl.concat(
            [PRICES, PRICES.filter(later, symbol="S001").with_columns(symbol=pl.lit("AAA"))]
        ),
        "delisted": PRICES.filter(~later | (pl.col("symbol") != "S000")),
        "appended": pl.concat(
            [
                PRICES,
                PRICES.group_by("symbol")
                .last()
                .select(PRICES.columns)
                .with_columns(pl.col("timestamp").dt.add_business_days(1)),
            ]
        ),
    }[change]
    before = hashes(small_study(folder))
    study = small_study(folder, prices)
    assert hashes(study) == before
    result = study.run()
    assert (result.fits_run, result.selected) == (
        int(change == "appended"),
        first.selected,
    )  # Its 61st bar is a refit's.
    holdouts = study.sql("SELECT current FROM backtests WHERE split = 'holdout' ORDER BY current")
    assert holdouts["current"].to_list() == [False, True]


def test_one_edited_price_refits_though_the_file_looks_the_same(tmp_path):
    file = tmp_path / "prices.csv"
    PRICES.write_csv(file, float_precision=2)
    study = from_file(tmp_path, file.name)
    study.run(until="predictions")
    stat, lines = file.stat(), file.read_text().splitlines()
    cells = lines[200].split(",")
    cells[5] = cells[5][:-1] + str((int(cells[5][-1]) + 1) % 10)
    file.write_text("\n".join([*lines[:200], ",".join(cells), *lines[201:], ""]))
    os.utime(file, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert file.stat().st_size == stat.st_size
    assert study.plan()["why"].to_list() == ["changed: prices"] * 2
    assert study.run(until="predictions").fits_run == 4


def test_a_feature_value_counts_only_before_the_holdout(tmp_path):
    def hashes_with(day):
        extra = PRICES.select("timestamp", "symbol", extra=pl.col("volume") + (pl.col("timestamp") == day))
        extra.write_parquet(tmp_path / "extra.parquet")
        return hashes(small_study(tmp_path, features=["reversal", {"file": "extra.parquet"}]))

    assert hashes_with(date(1999, 1, 1)) == hashes_with(HOLDOUT)
    assert not set(hashes_with(date(2016, 1, 4)).values()) & set(hashes_with(HOLDOUT).values())


@pytest.mark.parametrize(
    ("changes", "moved"),
    [
        ({"seed": 8}, {"trees"}),
        ({"models": ["ols", SMALL["models"][1] | {"leaves": 5}]}, {"trees"}),
        ({"models": [{"preset": "ols", "target": "rank"}, SMALL["models"][1]]}, {"ols"}),
        ({"execution": {"lag": 2}}, {"ols", "trees"}),
        ({"execution": {"fill": "open"}}, {"ols", "trees"}),
        ({"universe": {"min_price": 40}}, {"ols", "trees"}),
        ({"folds": SMALL["folds"] | {"embargo": 0}}, {"ols", "trees"}),
        ({"features": ["reversal", "oscillators"]}, {"ols", "trees"}),
        ({"labels": ["fwd_ret_3d"]}, {"ols", "trees"}),
        ({"backtest": {"top_k": 2, "cost_bps": 1}, "device": "cpu", "caveats": ["None."]}, set()),
    ],
)
def test_a_setting_moves_the_hashes_that_it_can_change(tmp_path, changes, moved):
    before, after = hashes(small_study(tmp_path)), hashes(small_study(tmp_path, **changes))
    assert {config for config in before if before[config] != after[config]} == moved


def test_edited_code_refits_what_runs_it_and_a_comment_refits_nothing(ran, tmp_path):
    folder, _ = ran
    copy = tmp_path / "checkout"
    for part in ("ml4t_assets", "ml4t_resources", "configs"):
        shutil.copytree(CHECKOUT / part, copy / part)

    def stale_after(edits):
        for file, text in edits.items():
            with (copy / "ml4t_assets" / file).open("a") as source:
                source.write(text)
        arguments = ("plan", folder / "study.yaml", "--workspace", folder / "storage")
        plan = ml4t_json(*arguments, cwd=copy, env=os.environ | {"PYTHONPATH": str(copy)})["plan"]
        return {row["config"]: row["why"] for row in plan if not row["cached"]}

    harmless = {
        "models/trees/gbm.py": '\n# A comment.\n"""A docstring."""\n',
        "models/networks/lstm.py": "X = 1\n",
    }
    assert stale_after(harmless | {"report/__init__.py": "X = 1\n", "backtest/ledger.py": "X = 1\n"}) == {}
    assert stale_after({"models/trees/binning.py": "X = 1\n"}) == {"trees": "changed: model code"}
    assert stale_after({"features/windows.py": "X = 1\n"})["ols"] == "changed: feature code"


def test_a_forced_retrain_fits_again_and_gives_the_same_answer(ran):
    folder, first = ran
    study, query = small_study(folder), "SELECT * FROM predictions ORDER BY ALL"
    before = study.sql(query)
    result = study.run(force_retrain=True)
    assert (result.fits_run, result.fits_reused, result.selected) == (5, 0, first.selected)
    assert study.sql(query).equals(before)


def test_a_rescaled_past_is_kept_through_a_preview_and_dropped_by_a_forced_run(ran):
    folder, _ = ran
    before = hashes(small_study(folder))
    study = small_study(folder, PRICES.with_columns(pl.col("open", "high", "low", "close") * 0.99))
    study.run(preview=True, until="predictions")
    assert hashes(study) == before
    study.run(force_retrain=True, until="predictions")
    fresh = ml4t_assets.Study.load(folder / "study.yaml", workspace=folder / "fresh")
    assert hashes(study) == hashes(fresh) != before
