import json
import tracemalloc
import weakref

import dagster as dg
import numpy as np
import pytest
from typer.testing import CliRunner

from ml4t_assets.cli import app
from ml4t_assets.defs.assets import asset_definitions
from ml4t_assets.defs.resources import default_resources
from ml4t_assets.market.bars import Market
from ml4t_assets.models.preprocessing import standardiser, streaming
from ml4t_assets.run.assets import assets_of
from ml4t_assets.run.memory import TooLargeError, fit_bytes, peak
from ml4t_assets.stages.forecast.worker import fit_and_forecast
from ml4t_assets.stages.results.report import Report
from ml4t_resources import memory
from tests.markets import random_prices
from tests.robustness.trouble import load
from tests.studies import small_study

STREAMED = ["ols", "train_mean", {"preset": "leaves_7_mse", "trees": 5}, "logistic", "tuned"]


def test_streamed_features_give_the_same_bits_in_less_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(streaming, "LARGEST_LOADED_BYTES", 0)
    monkeypatch.setattr(streaming, "WINDOW_ROWS", 1500)
    monkeypatch.setattr(standardiser, "BLOCK_ROWS", 128)
    folds = {"count": 1, "train": 280, "validation": 20}
    prices = random_prices(60, ragged=True)
    results = small_study(tmp_path, prices, models=STREAMED, folds=folds, features=None).fitted()
    fits = [training.forecasts[0] for training in results.trainings()]
    loaded = fits[0].data()
    tracemalloc.start()
    streamed = fits[0].data(streamed=True)
    fit_and_forecast(fits[0].model(), streamed, fits[0].runtime(1))
    held = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert held < loaded.train.features.nbytes
    for fit in fits:
        assert fit.can_stream
        one, other = (fit_and_forecast(fit.model(), data, fit.runtime(1)) for data in (loaded, streamed))
        np.testing.assert_array_equal(one.forecasts, other.forecasts)
        assert all(np.array_equal(one.state[name], other.state[name]) for name in one.state)


def test_a_run_holds_no_market_twice_and_none_of_a_past_refit(tmp_path, monkeypatch):
    monkeypatch.setattr(memory, "LARGE_BYTES", 0)
    built, held, beside, build = [], [], [], Market.from_prices

    def watched(*arguments, **options):
        beside.append(sum(each() is not None for each in built))
        built.append(weakref.ref(market := build(*arguments, **options)))
        return market

    def report(self, folder, build=Report.build):
        contents = build(self, folder)
        held.extend(market.dates[-1] for each in built if (market := each()))
        return contents

    monkeypatch.setattr(Market, "from_prices", watched)
    monkeypatch.setattr(Report, "build", report)
    assert small_study(tmp_path, models=["ols"], live={"refit_every": 25}).run().fits_run == 2 + 3
    # Those of validation and of the holdout.
    assert len(held) == len(set(held)) == 2
    assert max(beside[-3:]) == 1


def test_a_run_that_cannot_fit_is_refused_before_it_writes(fresh, monkeypatch):
    monkeypatch.setenv("ML4T_MEMORY_GB", "0.1")
    study = load(fresh)
    with pytest.raises(TooLargeError, match=r"needs about \d+ MB of memory for .*, and 100 MB is available"):
        study.run()
    monkeypatch.setenv("ML4T_WORKSPACE", str(study.workspace))
    assets = asset_definitions(study.definition, assets_of(study.definition))
    with pytest.raises(dg.Failure, match="100 MB is available"):
        dg.materialize(assets, selection="small/features", resources=default_resources())
    assert not study.workspace.exists()


def test_stored_work_needs_no_room(finished, monkeypatch):
    monkeypatch.setenv("ML4T_MEMORY_GB", "0.1")
    assert load(finished).run().fits_run == 0


def test_the_plan_gives_the_peak(fresh):
    arguments = ["plan", str(fresh / "study.yaml"), "--workspace", str(fresh / "storage")]
    plan = json.loads(CliRunner().invoke(app, [*arguments, "--json"]).stdout)
    assert plan["peak_memory_bytes"] == peak(load(fresh).fitted()).bytes
    assert max(row["memory_bytes"] for row in plan["plan"]) <= plan["peak_memory_bytes"]
    assert "Peak memory: about" in CliRunner().invoke(app, arguments).stdout


def test_a_network_is_not_charged_for_its_windows(tmp_path):
    models = [{"name": f"window_{steps}", "preset": "lstm_h64", "lookback": steps} for steps in (2, 60)]
    results = small_study(tmp_path, models=models, device="cpu").fitted()
    short, long = (fit_bytes(results, config) for config in results.study.configs)
    assert long == short
