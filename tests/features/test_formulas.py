"""Formulas as text: their syntax, what they may read, their mistakes and limits, and that none looks ahead."""

import hashlib
import re
import time
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from benchmarks.random_formulas import COLUMNS, random_formula
from ml4t_assets.errors import InputError
from ml4t_assets.features import definition
from ml4t_assets.features.catalog import FAMILIES
from ml4t_assets.features.expressions import Expression
from ml4t_assets.features.files import FeatureTable
from ml4t_assets.market.benchmark import Benchmark
from ml4t_assets.market.groups import Groups
from tests.features.computing import changed, computed, dataset_of, earnings_table, group_table
from tests.markets import random_market, random_prices

MARKET = random_market(n_symbols=14, n_dates=130, ragged=True)
GROUPS, EARNINGS = group_table(MARKET), earnings_table(MARKET)


def study(formulas=None, market=MARKET, groups=GROUPS, earnings=EARNINGS, **others):
    files = [FeatureTable(earnings)]
    return dataset_of(market, formulas, files=files, groups=Groups.on(groups, market), **others)


def compiled(text):
    return study().feature_set.namespace.compile(text)


@pytest.mark.parametrize(
    ("text", "meaning"),
    [
        ("$high - $low - $open", "Sub(Sub($high, $low), $open)"),
        ("$high + $low * 2 / $open", "Add($high, Div(Mul($low, 2), $open))"),
        ("-$close ** 2", "Neg(Power($close, 2))"),
        ("$close ** -2 ** 2", "Power($close, -4)"),
        ("$high > 1 & $low <= 2 | ~$open", "Or(And(Gt($high, 1), Le($low, 2)), Not($open))"),
        ("Mean(\n  close, 4 * 5\n) + .5e1", "Mean($close, 20) + 5"),
        ("${earnings} + $$earnings", "$earnings + earnings"),
        ("Neutralize(+$close, $sector)", "Neutralise($close, sector)"),
    ],
)
def test_signs_bind_as_in_arithmetic(text, meaning):
    assert compiled(text) == compiled(meaning)


@pytest.mark.parametrize(
    ("text", "at", "message"),
    [
        ("Mean($clsoe, 5)", "$clsoe", "Did you mean 'close'"),
        ("1 + mean($close, 5)", "mean", "Did you mean 'Mean'"),
        ("$close / Ref($close, -1)", "-1", "look ahead"),
        ("Mean($close, 2 - 7)", "- 7", "look ahead"),
        ("1 - Rank($close)", "Rank", "takes 2 arguments, not 1, as in Rank($close, 20). Across the names"),
        ("Std($close, 1)", "1)", "2 or more"),
        ("Std($close, 2.5)", "2.5", "whole number"),
        ("Mean($close, $open)", "$open", "a number should be here"),
        ("Mean($close, 1e9)", "1e9", "too long"),
        ("Quantile($close, 5, 80)", "80", "from 0 to 1"),
        ("Log(($close + 1)", "((", "never closed"),
        ("$close + 1)", ")", "formula's end"),
        ("$close ^ 2", "^", "x ** 2"),
        ("$low < $open < $high", "< $high", "cannot be chained"),
        ("$close * (1 / 0)", "/", "no finite value"),
        ("Neutralise($close, sectr)", "sectr", "Did you mean 'sector'"),
        ("CSRank($close, 5)", "5", "name of a group"),
        ("$close + sector", "sector", "is a group"),
        ("1 + Mask($close, 'SPY')", "Mask", "needs the symbol SPY"),
        ("2 + 2", "+", "is a constant"),
        ("$close.__class__", ".", "should be"),
        ("__import__('os')", "__", "no operator '__import__'"),
        ("$close +", "", "the formula ends"),
        ("", "", "the formula ends"),
    ],
)
def test_a_mistake_is_pointed_at(text, at, message):
    with pytest.raises(InputError, match=re.escape(message)) as caught:
        compiled(text)
    line, mark = str(caught.value).split("\n")[-2:]
    assert line[mark.index("^") :].startswith(at) and line.strip() == text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("$close + " * 10**6, "too long"),
        ("(" * 1500 + "$close" + ")" * 1500, "nested too deeply"),
        ("-" * 3000 + "$close", "nested too deeply"),
        ("**".join(["$low"] * 500), "nested too deeply"),
        ("+".join(["$low"] * 500), "too deep"),
        ("+".join(["(" + "+".join(["low"] * 20) + ")"] * 20), "too large"),
        ("Kurt(" * 35 + "$low" + ", 5)" * 35, "too deep"),
    ],
    ids=range(7),
)
def test_an_oversized_formula_is_refused_quickly(text, message):
    namespace, started = study().feature_set.namespace, time.process_time()
    with pytest.raises(InputError, match=message) as caught:
        namespace.compile(text)
    assert time.process_time() - started < 0.5 and len(str(caught.value)) < 300


def test_the_deepest_formulas_run_and_repeated_steps_are_done_once():
    doubling = "Delta(" * 35 + "$close" + ", 1)" * 35
    found = dict(study({"a": f"{doubling} - {doubling}", "b": "+".join(["$close"] * 100)}).features())
    assert (found["a"][35:, :3] == 0).all()
    np.testing.assert_allclose(found["b"], 100 * MARKET.close)


def test_formulas_read_files_groups_plugins_built_in_features_and_each_other():
    plugin = Expression("double", lambda: pl.col("close") * 2)
    texts = {"rich": "-$cheap", "cheap": "$earnings / $raw_close", "both": "$double + $ret_21 + rsi_14"}
    found = dict(study(texts, expressions=[plugin]).features())
    built_in = computed(MARKET, "momentum", "oscillators")
    np.testing.assert_array_equal(found["rich"], -found["earnings"] / MARKET.raw_close)
    np.testing.assert_array_equal(found["both"], 2 * MARKET.close + built_in["ret_21"] + built_in["rsi_14"])
    assert set(found) == {"earnings", "double", *texts} and np.isfinite(found["rich"]).any()


def test_plugins_read_files_groups_and_built_in_features():
    cheap = pl.col("earnings") / pl.col("raw_close")
    plugins = [
        Expression("cheap", lambda: cheap - cheap.mean().over("sector"), "timestamp"),
        Expression("mixed", lambda: pl.sum_horizontal(pl.col("^earn.*$")) + pl.col("ret_5")),
        Expression("in_a", lambda: pl.col("sector") == "a"),
    ]
    texts = {"same": "Neutralise($earnings / $raw_close, sector)", "sum": "Fill($earnings, 0) + $ret_5"}
    dataset = study(texts, expressions=plugins)
    dataset.feature_set.check()
    found = dict(dataset.features())
    np.testing.assert_allclose(np.delete(found["cheap"] - found["same"], 2, 1)[10:, :2], 0, atol=1e-12)
    np.testing.assert_array_equal(found["mixed"], found["sum"])
    np.testing.assert_array_equal(found["in_a"][[59, 60], :3], [[1, 0, np.nan], [1, 1, np.nan]])


@pytest.mark.parametrize(
    ("formulas", "message"),
    [
        ({"a": "$b + 1", "b": "Log($a)"}, "a reads b reads a"),
        ({"earnings": "$close"}, "Two features are called 'earnings'"),
        ({"close": "$open"}, "name of a price column"),
        ({"a": "$b", "b": "$vlume"}, "In the formula 'b', at character 1, there is no column"),
        ({f"f{n:03}": f"$f{n + 1:03}" for n in range(400)}, "formulas wait on one another"),
    ],
)
def test_a_study_with_a_faulty_formula_is_refused(formulas, message):
    with pytest.raises(InputError, match=message):
        study(formulas).feature_set.check()


def test_a_formula_whose_prices_are_absent_is_refused():
    with pytest.raises(InputError, match="this needs high and low, which the data lacks"):
        study({"a": "$vwap"}, replace(MARKET, high=None, low=None)).feature_set.check()


def test_the_order_of_the_list_changes_no_column():
    texts, families = {"b": "$high", "a": "$low"}, ["trend", "etfs", "momentum"]
    backwards = study(dict(reversed(texts.items())), families=families[::-1])
    assert study(texts, families=families).feature_names() == backwards.feature_names()


def test_the_benchmark_is_the_market_of_beta():
    index = random_prices(n_symbols=14, n_dates=130, ragged=True).filter(symbol="S001")
    texts = {"beta": "Beta($change, $market_return, 63)"}
    found = dict(
        study(texts, families=["reversal"], benchmark=Benchmark.from_prices(index, MARKET)).features()
    )
    returns = MARKET.close[-63:, :2] / MARKET.close[-64:-1, :2] - 1
    expected = [np.polyfit(returns[:, 1], returns[:, 0], 1)[0], 1]
    np.testing.assert_allclose([found["beta_63"][-1, :2], found["beta"][-1, :2]], [expected] * 2)


@pytest.mark.parametrize("seed", range(3))
def test_no_random_formula_looks_ahead(seed):
    rng = np.random.default_rng(seed)
    columns = (*COLUMNS, "$earnings", "$ret_5_rank", "$market_return", "$raw_close")
    texts = {f"f{n}": random_formula(rng, 1 + n % 4, columns, ("sector", "region")) for n in range(100)}
    # The first cut comes before three of the names have listed.
    stop = (25, 55, 101)[seed]
    listed, last_day = np.isfinite(MARKET.close[:stop]).any(axis=0), MARKET.dates[stop - 1].item()
    whole = {name: values[:stop, listed] for name, values in study(texts).features()}
    assert np.mean([np.isfinite(values).any() for values in whole.values()]) > 0.8

    cut = changed(MARKET, lambda values: values[:stop, listed])
    cut = replace(cut, dates=MARKET.dates[:stop], symbols=tuple(np.array(MARKET.symbols)[listed]))
    tables = [table.filter(pl.col("timestamp") <= last_day) for table in (GROUPS, EARNINGS)]
    factors = np.where(np.arange(130)[:, None] < stop, 1, rng.lognormal(size=(130, 14)))
    rewritten = dict(study(texts, changed(MARKET, lambda values: values * factors)).features())
    for name, values in study(texts, cut, *tables).features():
        np.testing.assert_array_equal(values, whole[name], err_msg=texts.get(name, name))
        np.testing.assert_array_equal(
            rewritten[name][:stop, listed], whole[name], err_msg=texts.get(name, name)
        )


def test_a_definition_holds_all_that_decides_a_feature_and_nothing_else():
    plugins = [
        Expression("first", lambda: pl.col("earnings").rank().over("sector"), "timestamp"),
        Expression("apart", lambda: pl.col("close")),
        Expression("second", lambda: pl.col("first") + pl.col("beta_63")),
    ]
    texts = {
        "a": "Mean($close, 5)",
        "b": "Mean( close,5.0 )",
        "c": "Mean($close, 6)",
        "d": "Sum($close, 5)",
        "e": "-$second",
    }
    definitions = study(texts, expressions=plugins, families=["garch"]).feature_set.definitions()
    found = {each.name: each for each in definitions}
    assert (
        found["a"].steps == found["b"].steps and len({each.steps for each in definitions}) == len(found) - 1
    )
    assert found["a"].reads == () and found["apart"].reads == ("plugin:apart",)
    assert found["e"].reads == ("benchmark", "features:0", "groups", "plugin:first", "plugin:second")
    assert "ml4t_assets.features.families.garch" in set(found["garch_vol"].modules) - set(found["a"].modules)


def test_built_in_features_differ_in_their_definitions_and_no_definition_holds_an_address(monkeypatch):
    texts = []
    monkeypatch.setattr(definition.hashlib, "sha256", lambda text: texts.append(text) or hashlib.md5(text))
    for family in FAMILIES:
        found = dataset_of(MARKET, families=[family]).feature_set.definitions()
        assert len({each.steps for each in found}) == len(found), family
    every = {f"f{n}": random_formula(np.random.default_rng(n), 3, groups=["sector"]) for n in range(100)}
    study(every).feature_set.definitions()
    assert len(texts) > 500 and not [text for text in texts if b"0x" in text or b"<lambda>" in text]
