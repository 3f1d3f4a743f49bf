import re
import shutil
from dataclasses import replace
from html import unescape

import numpy as np
import polars as pl
import pytest

from benchmarks.verdicts import materialize
from ml4t_assets import evaluate
from ml4t_assets.engine import code_version
from ml4t_assets.errors import InputError
from ml4t_assets.report.alt_text import alt_text
from ml4t_assets.report.charts import BLUE, axis, line, time_chart
from ml4t_assets.report.page import render
from ml4t_assets.report.sections import costs, strategy, verdict
from ml4t_assets.report.study import study_page
from ml4t_assets.report.wording import number, probability
from ml4t_assets.run.run import Run
from ml4t_assets.stages.results import report
from tests.markets import random_prices
from tests.studies import small_study


def words(html):
    return unescape(re.sub(r"<[^>]+>", " ", re.sub(r"<(script|style).*?</\1>", "", html, flags=re.S)))


def test_undefined_is_a_word_and_never_a_number(report_data):
    html = render(study_page(report_data))
    assert re.search(r"zero\s+undefined\s+undefined", words(html))
    assert not re.search(
        r"\b(nan|None(?! of)|inf|null)\b", words(html) + " ".join(re.findall('aria-label="(.*?)"', html))
    )
    assert (number(-0.001), probability(0.99999), probability(np.nan)) == ("0.00", ">99.9%", "undefined")


def test_alt_text_gives_the_charts_own_figures():
    days = np.datetime64("2024-01-01") + np.arange(10)
    nav = line("A & B", days, [1, 2, 5, 3, 0.5, 1, 1, 1, 1.5, np.nan], {"color": BLUE})
    assert alt_text(time_chart("NAV", [nav], axis(hoverformat=".1f"))) == (
        "NAV. A & B: from 1.0 (2024-01-01) to 1.5 (2024-01-09); lowest 0.5 (2024-01-05), highest 5.0 (2024-01-03)."
    )


@pytest.mark.parametrize("sharpe", [1.0, 9.0])
def test_an_implausible_sharpe_ratio_is_flagged(report_data, sharpe):
    selected = report_data.selected
    figures = selected.validation.figures
    record = replace(
        selected.validation, figures=replace(figures, sharpe=replace(figures.sharpe, estimate=sharpe))
    )
    *_, notes = verdict.blocks(replace(report_data, selected=replace(selected, validation=record)))
    assert any("more often a leak" in note for note in notes.items) == (sharpe == 9)


@pytest.mark.parametrize(
    ("leads", "answer"), [([-0.04, -0.05], "Nothing"), ([0.04, 0.01, -0.01], "1M"), ([0.04, 0.03], "10M+")]
)
def test_capacity_is_the_size_that_keeps_half_of_the_lead_over_the_benchmark(report_data, leads, answer):
    swept = report_data.selected.costs
    points = [
        replace(swept.capacity.points[0], words=size, active_return=lead, sharpe=1.0)
        for size, lead in zip(("1M", "10M", "100M"), leads, strict=False)
    ]
    swept = replace(swept, capacity=replace(swept.capacity, points=points))
    assert list(costs.answers(replace(report_data.selected, costs=swept)))[-1].short == answer


def test_features_and_importance_are_those_of_the_selected_label_and_model(tmp_path):
    prices = random_prices()
    known = pl.col("close").shift(-2).over("symbol") / pl.col("close").shift(-1).over("symbol")
    noise = np.random.default_rng(0).normal(0, 0.05, len(prices))
    prices.select("timestamp", "symbol", hint=known + noise).write_parquet(tmp_path / "hint.parquet")
    changes = {"labels": ["fwd_ret_21d", "fwd_ret_1d"], "features": ["reversal", {"file": "hint.parquet"}]}
    study = small_study(tmp_path, prices, models=["ols"], trusted=["hint"], **changes)
    result = study.run(until="backtests")
    text = words(result.report.read_text(encoding="utf-8"))
    assert "forecasting fwd_ret_1d" in text
    assert "Every feature against fwd_ret_1d" in text
    assert "What ols (selected) leans on" in text


def test_the_report_describes_the_strategy_as_the_ledger_traded_it(tmp_path):
    backtest = {"rebalance": 7, "portfolios": [{"rule": "optimiser"}], "cost_sweep_bps": [0], "capacity": []}
    labels = ["fwd_ret_5d", "fwd_ret_1d"]
    study = small_study(tmp_path, labels=labels, sample="friday", models=["ols"], backtest=backtest)
    materialize(study, "report")
    text = words((study.workspace / "reports" / "small.html").read_text(encoding="utf-8"))
    assert re.search(r"forecasting fwd_ret_5d and fwd_ret_1d: .*, rebalanced every 10 bars\.", text)
    assert "the benchmark, which pays each level of cost too." in text


def test_backtests_that_were_too_short_are_not_said_to_have_competed(report_data):
    selected = report_data.selected
    fewer = replace(report_data, selected=replace(selected, candidates=selected.candidates - 2))
    assert "too few" not in next(strategy.blocks(report_data)).text
    assert "and 2 had too few dates to compete. The rest competed" in next(strategy.blocks(fewer)).text


@pytest.mark.parametrize(("long_short", "measure"), [(False, "information ratio"), (True, "Sharpe ratio")])
def test_the_measure_is_the_one_that_all_the_candidates_competed_on(tmp_path, long_short, measure):
    prices = random_prices()
    known = pl.col("open").shift(-6).over("symbol") / pl.col("open").shift(-1).over("symbol")
    prices.select("timestamp", "symbol", hint=known).write_parquet(tmp_path / "hint.parquet")
    changes = {"features": [{"file": "hint.parquet"}], "trusted": ["hint"]}
    backtest = {
        "top_k": [1],
        "demeaned": True,
        "long_short": long_short,
        "cost_sweep_bps": [],
        "capacity": [],
    }
    study = small_study(
        tmp_path, prices, models=[{"name": "as_is", "signal": "hint"}], backtest=backtest, **changes
    )
    materialize(study, "report")
    text = words((study.workspace / "reports" / "small.html").read_text(encoding="utf-8"))
    assert "fwd_ret_5d: long and short in proportion" in text
    assert f"competed on their net {measure}" in text
    assert "as_is was traded by the same rules" in text


def test_a_run_until_the_backtests_has_a_report_that_no_holdout_price_can_change(tmp_path):
    prices, pages = random_prices(), []
    later = pl.col("timestamp") >= pl.date(2016, 4, 22)
    drift = pl.when(later).then(1 + 0.002 * later.cum_sum().over("symbol")).otherwise(1)
    for name, given in (
        ("as_is", prices),
        ("moved", prices.with_columns(pl.col("open", "high", "low", "close") * drift)),
    ):
        study = small_study(tmp_path / name, given, models=["ols"])
        result = study.run(until="backtests")
        pages.append(words(result.report.read_text(encoding="utf-8")))
    assert pages[0] == pages[1]
    assert "Validation only." in pages[0]
    assert list(result.record) == ["Validation"]
    assert study.sql("SELECT count(*) FROM prediction_sets WHERE split = 'holdout'").item() == 0
    assert not study.fitted().data.trial_record.holdout_attempts()


def test_a_jump_that_was_held_and_a_benchmark_that_ends_early_are_beside_the_verdict(tmp_path):
    prices = random_prices()
    index = prices.filter(symbol="S000").head(370).select("timestamp", "symbol", "close")
    index.write_csv(tmp_path / "index.csv")
    jump = (
        pl.when(pl.col("symbol") == "S001", pl.col("timestamp") > pl.date(2016, 3, 1)).then(7.3).otherwise(1)
    )
    prices = prices.with_columns(pl.col("open", "high", "low", "close") * jump)
    study = small_study(tmp_path, prices, models=["ols"], benchmark="index.csv", backtest={"top_k": [12]})
    materialize(study, "report")
    page = (study.workspace / "reports" / "small.html").read_text(encoding="utf-8")
    opening = words(page.partition('id="returns"')[0])
    assert re.search(
        r"Validation: The strategy held through jumps .* S001 on 2016-03-02 .* of its profit", opening
    )
    query = "SELECT net_return FROM nav JOIN backtests USING (backtest_hash) WHERE split = 'holdout'"
    returns = study.sql(f"{query} ORDER BY timestamp").drop_nulls()
    total = (1 + returns["net_return"][:28]).product() - 1
    assert f"returned {total:+.1%} on the 28 bars that the benchmark has" in opening


def test_a_report_of_validation_does_not_replace_a_whole_one_that_is_up_to_date(finished, tmp_path):
    study = replace(finished[0], workspace=shutil.copytree(finished[0].workspace, tmp_path / "copy"))
    assert study.run(until="backtests").report.name == "small.validation.html"
    assert (study.workspace / "reports" / "small.html").read_bytes() == finished[1].report.read_bytes()


def test_editing_the_template_or_a_caveat_makes_only_the_report_stale(finished, tmp_path, monkeypatch):
    study = replace(finished[0], workspace=shutil.copytree(finished[0].workspace, tmp_path / "copy"))

    def stale(study):
        return [node.key for node, _ in Run(study.fitted()).stale()]

    assert stale(study) == []
    reworded = replace(
        study.definition, spec=study.definition.spec.model_copy(update={"caveats": ["Another."]})
    )
    assert stale(replace(study, definition=reworded)) == ["report"]
    monkeypatch.setattr(report, "_assets_version", lambda: "edited")
    assert stale(study) == ["report"]


@pytest.mark.parametrize(
    "module",
    [
        "stages.results.strategy_data",
        "stages.results.cost_data",
        "risk.attribution",
        "instruments.straddles.instrument",
    ],
)
def test_editing_the_code_that_gathers_its_figures_changes_the_reports_version(module, monkeypatch):
    before, read = report.Report.code(), code_version._read

    def edited(name):
        return ("edited", read(name)[1]) if name == f"ml4t_assets.{module}" else read(name)

    monkeypatch.setattr(report, "code_version", code_version.code_version.__wrapped__)
    assert report.Report.code() == before
    monkeypatch.setattr(code_version, "_read", edited)
    assert report.Report.code() != before


def test_a_preview_has_a_report_that_claims_nothing_and_flags_lag_0(tmp_path):
    result = small_study(tmp_path, models=["ols"], execution={"lag": 0}).run(preview=True)
    opening = words(result.report.read_text(encoding="utf-8").partition('id="strategy"')[0])
    assert "This is a preview." in opening
    assert "which no one can do" in opening
    assert "Sharpe" not in opening


@pytest.mark.parametrize(
    ("score", "headline"),
    [
        (pl.col("close").shift(-6).over("symbol") / pl.col("close"), "These scores show an edge."),
        (pl.col("close") / pl.col("close").shift(-6).over("symbol"), "These scores lost money."),
        (pl.lit(1.0), "There is nothing to judge."),
    ],
)
def test_evaluate_writes_one_page(tmp_path, score, headline):
    prices = random_prices()
    result = evaluate(
        prices.select("timestamp", "symbol", score=score), prices, report=tmp_path / "new" / "a.html"
    )
    text = words((tmp_path / "new" / "a.html").read_text(encoding="utf-8"))
    assert headline in text
    assert re.search(rf"Sharpe\s+{number(result.sharpe)}", text)
    assert re.search(r"Daily, of 12 names.*every 5 bars; orders fill 1 bar later", text, flags=re.S)
    assert "The sample is short: over 1.6 years" in text
    assert "None of the 12 symbols stops trading" in text


def test_evaluate_never_writes_its_report_over_data(tmp_path):
    with pytest.raises(InputError, match=r"ends in \.html"):
        evaluate(tmp_path / "scores.csv", tmp_path / "prices.csv", report=tmp_path / "prices.csv")
