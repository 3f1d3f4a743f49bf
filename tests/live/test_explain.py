"""Contributions against the score that is traded, and against a model fitted by hand."""

import json

import numpy as np
import polars as pl
import pytest

from ml4t_assets.engine.context import RunContext
from ml4t_assets.errors import InputError
from ml4t_assets.live.day import TradingDay
from ml4t_assets.live.explanation import REST, explain
from ml4t_assets.live.scorer import Scorer
from ml4t_assets.live.traded import candidate
from ml4t_assets.progress import Progress
from tests.live.days import DATES, START, command, ready, until

MODELS = [
    "ols",
    {"name": "trees", "preset": "leaves_7_mse", "trees": 10, "checkpoint_every": 5, "min_leaf": 20},
    {"name": "blend", "ensemble": ["ols", "trees"]},
    {"name": "sign", "preset": "default_binary", "trees": 5, "checkpoint_every": 5, "min_leaf": 20},
]


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    prices = until(START + 5).filter((pl.col("symbol") != "S011") | (pl.col("timestamp") < DATES[START + 3]))
    return ready(tmp_path_factory.mktemp("explain"), prices, models=MODELS)


def explanations(study, model):
    scorer = Scorer(study.definition, RunContext.open(study.workspace, Progress()))
    run = candidate(scorer.resolved, "fwd_ret_5d", model, scorer.traded.strategy, "baseline")
    day = TradingDay(scorer.scores, run, START + 5)
    return [explain(day, f"S{number:03}") for number in range(11)], day.decision.score


@pytest.mark.parametrize("model", ["ols", "trees_005", "blend"])
def test_contributions_add_up_to_the_score_with_one_baseline_for_all_names(study, model):
    found, scores = explanations(study, model)
    assert [each.score for each in found] == scores.tolist() and np.ptp(scores) > 0
    features = np.array([sum(each.contributions.values()) - each.contributions[REST] for each in found])
    baseline = 0 if model == "blend" else found[0].contributions[REST]
    np.testing.assert_allclose(features + baseline, scores, atol=1e-5 * np.abs(scores).max())


def test_a_linear_models_contribution_is_a_line_in_the_features_value(study):
    found, _ = explanations(study, "ols")
    name = next(iter(found[0].contributions))
    pairs = np.array([(each.values[name], each.contributions[name]) for each in found])
    assert abs(np.corrcoef(pairs.T)[0, 1]) == pytest.approx(1)


def test_another_model_says_how_its_contributions_were_found(study):
    found, _ = explanations(study, "sign_005")
    assert "set to its median" in found[0].method
    assert sum(found[0].contributions.values()) == pytest.approx(found[0].score)


def test_it_gives_the_weight_that_score_gives_and_the_reason(study):
    weights = study.score().weights
    held = json.loads(command("explain", study, next(iter(weights)), "--json").stdout)
    assert (
        held["weight"] == weights[held["symbol"]] and held["rank"] <= 3 and "among the best" in held["reason"]
    )
    assert "rank" in command("explain", study, "S000", "--as-of", DATES[START]).stdout
    halted = study.explain("S011")
    assert (halted.score, halted.weight, halted.contributions) == (
        None,
        0,
        {},
    ) and "no price" in halted.reason
    with pytest.raises(InputError, match="no symbol 'S0O1'"):
        study.explain("S0O1")
