import re
import shutil
from dataclasses import replace
from html import unescape

import numpy as np
import polars as pl
import pytest
from playwright.sync_api import sync_playwright

from ml4t_assets import evaluate
from ml4t_assets.errors import InputError
from ml4t_assets.report.page import render
from ml4t_assets.report.study import study_page
from ml4t_assets.report.wording import number, probability
from ml4t_assets.run.run import Run
from ml4t_assets.stages.results import report
from ml4t_assets.stages.results.report_data import ReportSources
from tests.markets import random_prices
from tests.studies import small_study

# Shows every tab's panel and draws every chart, as printing does.
DRAW_ALL = """() => {
  document.querySelectorAll("[role=tabpanel]").forEach((panel) => { panel.hidden = false; });
  dispatchEvent(new Event("beforeprint"));
}"""


def words(html):
    return unescape(re.sub(r"<[^>]+>", " ", re.sub(r"<(script|style).*?</\1>", "", html, flags=re.S)))


@pytest.fixture
def data(finished):
    return ReportSources(finished[0].fitted()).data()


@pytest.fixture
def browser():
    """Closed after each test, since its event loop would get in the way of Dagster's."""
    if not (program := shutil.which("chromium")):
        pytest.skip("needs chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def opened(browser):
    """Opens a file with the network cut off, and fails the test on any request, error or warning."""
    page, faults = browser.new_context(offline=True).new_page(), []
    page.on(
        "request", lambda request: request.url.startswith(("file:", "data:")) or faults.append(request.url)
    )
    page.on("console", lambda message: message.type in ("error", "warning") and faults.append(message.text))
    page.on("pageerror", lambda error: faults.append(str(error)))

    def open_file(path):
        page.goto(path.as_uri())
        return page

    yield open_file
    page.context.close()
    assert faults == []


def test_every_chart_draws_offline_and_markup_stays_text(finished, opened, hostile):
    page = opened(finished[1].report)
    assert page.inner_text(".headline") in finished[1].verdict
    sections = ["Verdict", "Data", "Features", "Models", "Strategy", "Costs", "Holdout", "Causal", "Hashes"]
    assert page.locator("h2").all_text_contents() == sections
    page.evaluate(DRAW_ALL)
    assert page.locator(".chart:has(.main-svg)").count() == page.locator(".chart").count() > 20
    assert hostile in page.locator("#verdict li").all_text_contents()
    assert hostile in page.locator("#features .ytick text").all_text_contents()
    assert page.locator("img").count() == 0
    assert page.title().startswith("small")


def test_a_thousand_candidates_are_folded_and_charts_wait_their_turn(data, opened, tmp_path):
    sharpes = np.random.default_rng(0).normal(-9, 1, 1000).tolist()
    data["trials"] += [data["trials"][1] | {"shared_sharpe": each, "backtest_hash": "0"} for each in sharpes]
    (tmp_path / "long.html").write_text(render(study_page(data)), encoding="utf-8")
    page = opened(tmp_path / "long.html")
    page.wait_for_selector(".chart .main-svg")
    assert page.locator("#strategy .main-svg").count() == 0
    table = page.locator("figure", has_text="Every backtest")
    assert table.locator("tbody tr:visible").count() == 10
    table.get_by_text("Sharpe").click(click_count=2)
    assert table.locator("td.figure").first.inner_text() == f"{min(sharpes):.2f}"
    table.locator("button").click()
    assert table.locator("tbody tr").last.is_visible()
    page.get_by_role("tab", selected=False, name="fwd_ret").click()
    assert page.locator("#models > .tabs > [role=tabpanel]").last.is_visible()


def test_undefined_is_a_word_and_never_a_number(data):
    text = words(render(study_page(data)))
    assert re.search(r"zero\s+undefined\s+undefined", text)
    assert not re.search(r"\b(nan|None(?! of)|inf|null)\b", text)
    assert (number(-0.001), probability(0.99999), probability(None)) == ("0.00", ">0.999", "undefined")


@pytest.mark.parametrize("sharpe", [1.0, 9.0])
def test_an_implausible_sharpe_ratio_is_flagged(data, sharpe):
    data["assessment"]["validation"]["sharpe"]["estimate"] = sharpe
    assert ("more often a leak" in render(study_page(data))) == (sharpe == 9)


def test_a_cost_curve_of_any_name_is_shown(data):
    points = data["costs"]["curves"]["cost_bps"]
    data["costs"] |= {
        "curves": {"stamp_duty": points},
        "break_even": {"stamp_duty": {"level": 7.5, "beyond": False}},
    }
    text = words(render(study_page(data)))
    assert "Sharpe ratio by stamp duty" in text
    assert re.search(r"Break-even cost\s+7.5\s+stamp duty", text)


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


def test_a_preview_has_a_report_that_claims_nothing_and_flags_lag_0(tmp_path):
    result = small_study(tmp_path, models=["ols"], execution={"lag": 0}).run(preview=True)
    verdict = words(result.report.read_text(encoding="utf-8").partition('id="data"')[0])
    assert "This is a preview." in verdict
    assert "which no one can do" in verdict
    assert "Sharpe" not in verdict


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


def test_evaluate_never_writes_its_report_over_data(tmp_path):
    with pytest.raises(InputError, match=r"ends in \.html"):
        evaluate(tmp_path / "scores.csv", tmp_path / "prices.csv", report=tmp_path / "prices.csv")
