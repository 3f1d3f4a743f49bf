"""The page in Chromium: at a desk, on a phone and on paper, with its figures read against the registry."""

import re
import shutil
from dataclasses import replace

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from ml4t_assets.report.page import render
from ml4t_assets.report.sections import holdings
from ml4t_assets.report.study import study_page
from tests.report.verdict_studies import OUTCOMES, judged_study

PHONE = {"width": 390, "height": 800}
# What sticks out of its figure, or would be hidden without a word.
FAULTS = """() => {
  const faults = [], shown = (element) => element.checkVisibility();
  const say = (element, what) => faults.push(`${element.closest("figure").querySelector("h3").textContent} ${what}`);
  for (const svg of [...document.querySelectorAll(".chart .main-svg")].filter(shown)) {
    const own = svg.getBoundingClientRect(), room = svg.closest(".chart").getBoundingClientRect();
    const inView = matchMedia("print").matches || (room.top < innerHeight && room.bottom > 0);
    if (inView && Math.abs(own.width - room.width) > 2) say(svg, "does not fit");
  }
  for (const box of [...document.querySelectorAll(".scroll")].filter(shown)) {
    const figure = box.parentElement, rows = [...box.querySelectorAll("tbody tr")];
    if (box.scrollWidth > box.clientWidth + 1 && !shown(figure.querySelector(".sideways"))) say(box, "hides columns");
    if (!rows.every(shown) && ![...figure.querySelectorAll(".fold, .unprinted")].some(shown)) say(box, "hides rows");
  }
  if (!matchMedia("print").matches && document.documentElement.scrollWidth > innerWidth) faults.push("too wide");
  return faults;
}"""


@pytest.fixture(scope="module")
def browser(finished):
    """It starts after `finished` has run, since its event loop would get in the way of Dagster's."""
    if not (program := shutil.which("chromium")):
        pytest.skip("needs chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def opened(browser):
    """Opens a file with the network cut off, and fails the test on any request, error or warning."""
    contexts, faults = [], []

    def open_file(path, **options):
        contexts.append(
            browser.new_context(offline=True, **{"viewport": {"width": 940, "height": 900}} | options)
        )
        page = contexts[-1].new_page()
        page.on("request", lambda sent: sent.url.startswith(("file:", "data:")) or faults.append(sent.url))
        page.on(
            "console", lambda message: message.type in ("error", "warning") and faults.append(message.text)
        )
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.goto(path.as_uri(), timeout=120_000)
        return page

    yield open_file
    for context in contexts:
        context.close()
    assert faults == []


def figure(page, title):
    return page.locator("figure", has=page.locator("h3", has_text=re.compile(f"^{title}"))).first


def rows_of(page, title):
    return figure(page, title).evaluate(
        """(figure) => {
          const texts = (row) => [...row.cells].map((cell) => cell.textContent);
          const [header, ...rows] = [...figure.querySelectorAll("tr")].map(texts);
          return rows.map((row) => Object.fromEntries(row.map((text, at) => [header[at], text])));
        }"""
    )


def value(text):
    """The number that a cell opens with. A percentage is a fraction."""
    digits, sign = re.match(r"[<>]?([-+\d.,]+)(%?)", text).groups()
    return float(digits.replace(",", "")) / (100 if sign else 1)


def assert_nothing_is_cut(page):
    page.wait_for_function(
        f"() => ({FAULTS})().length === 0 || (window.waits = (window.waits ?? 0) + 1) > 20", polling=100
    )
    assert page.evaluate(FAULTS) == []


def assert_reads_everywhere(page):
    assert_nothing_is_cut(page)
    page.set_viewport_size(PHONE)
    assert_nothing_is_cut(page)
    page.emulate_media(media="print")
    expect(page.locator(".chart:not(:has(.main-svg))")).to_have_count(0, timeout=120_000)
    assert_nothing_is_cut(page)
    assert page.locator("[role=tabpanel]:visible").count() == page.locator("[role=tabpanel]").count()


def assert_agrees_with_the_registry(page, study):
    selection = study.sql("SELECT * FROM selections WHERE current").row(0, named=True)
    assert selection["verdict"].startswith(page.inner_text(".headline"))
    backtests = {row["backtest_hash"]: row for row in study.sql("SELECT * FROM backtests").to_dicts()}
    for row in rows_of(page, "Every backtest"):
        for heading, column in (("Gross Sharpe", "gross_sharpe"), ("Net Sharpe", "sharpe")):
            known = backtests[row["Hash"]][column]
            assert row[heading] == ("undefined" if known is None else f"{known:z.2f}")
    if not selection["backtest_hash"]:
        return
    tile = page.locator(".tiles > div", has_text="Probability it beats luck").locator(".value")
    assert value(tile.inner_text()) == pytest.approx(selection["probability"], abs=0.001)
    deflated = next(row for row in rows_of(page, "Tests for luck") if row["Test"].startswith("Deflated"))
    assert value(deflated["Probability"]) == pytest.approx(selection["deflated_sharpe"], abs=0.001)
    for period, key in (("Validation", "backtest_hash"), ("Holdout", "holdout_backtest_hash")):
        record = {row["Measure"]: value(row["Strategy"]) for row in rows_of(page, period)}
        assert record["Sharpe ratio"] == pytest.approx(selection[f"{period.lower()}_sharpe"], abs=0.0051)
        years = [row for row in rows_of(page, "Return by calendar year") if row["Period"] == period]
        total = np.prod([1 + value(row["Strategy"]) for row in years]) - 1
        assert total == pytest.approx(record["Total return"], abs=0.002 * (1 + abs(total)))
        own = backtests[selection[key]]
        if own["n_days"] == sum(value(row["Bars"]) for row in years):
            shown = [record[name] for name in ("Total return", "Return a year", "Deepest drawdown")]
            assert shown == pytest.approx(
                [own["total_return"], own["cagr"], own["max_drawdown"]], abs=0.00051
            )
            if "Information ratio" in record:
                assert record["Information ratio"] == pytest.approx(own["information_ratio"], abs=0.0051)


@pytest.mark.parametrize("outcome", OUTCOMES)
def test_each_verdict(outcome, opened, tmp_path):
    study, report = judged_study(tmp_path, outcome)
    assert study.sql("SELECT outcome FROM selections").item() == outcome
    page = opened(report)
    assert_agrees_with_the_registry(page, study)
    facts = page.locator(".facts")
    assert re.search(r"16 names.*2015.*Validation.*Holdout", facts.text_content())
    assert facts.bounding_box()["y"] < 700
    # These sections are alike under every verdict, and slow to draw.
    page.eval_on_selector_all(
        "#holdings, #risk, #models, #features, #data", "(all) => all.forEach((s) => s.remove())"
    )
    assert_reads_everywhere(page)


def test_a_study_with_every_section(finished, opened, hostile):
    study, result = finished
    page = opened(result.report)
    assert page.locator("h2").all_text_contents() == [
        *("Verdict", "Returns", "Holdings", "Risk", "Costs", "Holdout"),
        *("Strategy", "Models", "Features", "Data", "Causal", "Hashes"),
    ]
    assert_agrees_with_the_registry(page, study)
    sets = {row["prediction_hash"]: row for row in study.sql("SELECT * FROM prediction_sets").to_dicts()}
    for row in rows_of(page, "Every prediction set"):
        if (known := sets[row["Hash"]])["ic_low"] is not None:
            assert row["95% interval"] == f"{known['ic_low']:+z.4f} to {known['ic_high']:+z.4f}"
    effect = study.sql("SELECT effect FROM causal_results").item()
    assert rows_of(page, "The estimate")[0]["Value"] == f"{effect:+.3g}"
    assert len(rows_of(page, "Eligibility audit")) == 2
    assert [row["Factor"] for row in rows_of(page, "Factor attribution")] == ["Alpha a year", "mkt"]
    assert rows_of(page, "At each level of capital")[0]["Capital"] == "1M"
    assert_reads_everywhere(page)
    assert all(
        re.search(r"\. .*\d", alt)
        for alt in page.eval_on_selector_all(".chart", "(all) => all.map((c) => c.ariaLabel)")
    )
    assert hostile in page.locator("#verdict li").all_text_contents()
    assert any(
        text.startswith(hostile[:20]) for text in page.locator("#features .ytick text").all_text_contents()
    )
    assert page.locator("img").count() == 0
    assert page.title().startswith("small")


def test_holdings_and_trades_of_any_date_are_the_registrys(finished, opened):
    study, result = finished
    page = opened(result.report)
    later = study.sql("SELECT holdout_backtest_hash FROM selections WHERE current").item()

    def assert_shows(view, column, title, heading, backtest, day):
        expect(figure(page, title).locator("figcaption p")).to_contain_text(f"on {day}.")
        known = study.sql(
            f"SELECT symbol, {column} FROM {view} WHERE backtest_hash = '{backtest}' AND timestamp = '{day}'"
        )
        shown = {row["Name"]: value(row[heading]) for row in rows_of(page, title)}
        assert shown == pytest.approx(dict(known.rows()), abs=0.5 if column == "value" else 0.000051)
        assert list(shown.values()) == sorted(shown.values(), key=abs, reverse=True)

    last = study.sql(f"SELECT max(timestamp) FROM nav WHERE backtest_hash = '{later}'").item()
    assert_shows("positions", "weight", "Holdings", "Share of NAV", later, last)
    fills = study.sql(
        f"SELECT DISTINCT timestamp FROM trades WHERE backtest_hash = '{result.selected}' ORDER BY 1"
    )
    page.get_by_label("Date", exact=False).first.fill(str(fills.item(5, 0)))
    assert_shows("positions", "weight", "Holdings", "Share of NAV", result.selected, fills.item(5, 0))
    page.get_by_role("button", name="Earlier trades").click()
    assert_shows("trades", "value", "Trades", "Value", result.selected, fills.item(4, 0))


def test_a_long_page_says_what_it_leaves_out_and_sorts_by_keyboard(
    report_data, opened, tmp_path, monkeypatch
):
    monkeypatch.setattr(holdings, "_MOST_POSITIONS", 1)
    monkeypatch.setattr("ml4t_assets.report.by_date._FEWEST_A_DATE", 2)
    sharpes = np.random.default_rng(0).normal(-9, 1, 1000).tolist()
    more = [
        replace(report_data.selected.trial, sharpe=each, score=each, backtest_hash="0") for each in sharpes
    ]
    path = tmp_path / "long.html"
    path.write_text(
        render(study_page(replace(report_data, trials=[*report_data.trials, *more]))), encoding="utf-8"
    )
    page = opened(path, color_scheme="dark")
    page.wait_for_selector(".chart .main-svg")
    assert page.locator("#strategy .main-svg").count() == 0
    paper = "(element) => getComputedStyle(element).backgroundColor"
    assert (
        page.locator(".main-svg").first.evaluate(paper)
        == page.locator("html").evaluate(paper)
        == "rgb(20, 25, 31)"
    )

    table = figure(page, "Every backtest")
    assert table.locator("tbody tr:visible").count() == 10
    for _ in range(2):
        table.get_by_role("button", name="Net Sharpe").press("Enter")
    assert rows_of(page, "Every backtest")[0]["Net Sharpe"] == f"{min(sharpes):.2f}"
    table.get_by_role("button", name="Show all").click()
    assert table.locator("tbody tr").last.is_visible()
    figure(page, "Rows by fold").get_by_role("button", name="From").press("Enter")
    assert [row["Fold"] for row in rows_of(page, "Rows by fold")] == list("43210")
    page.locator("#models [role=tab]").first.press("ArrowRight")
    assert page.locator("#models > .tabs > [role=tabpanel]").last.is_visible()
    page.get_by_role("button", name="Earlier trades").click()
    expect(figure(page, "Holdings").locator("figcaption p")).to_contain_text("Only the 2 largest are shown")
    page.add_style_tag(content=".chart { display: none }")
    page.emulate_media(media="print")
    assert table.locator("tbody tr:visible").count() == 100
    expect(table.locator(".unprinted")).to_be_visible()


def test_a_swipe_on_a_chart_scrolls_the_page(finished, opened):
    page = opened(finished[1].report, viewport=PHONE, is_mobile=True, has_touch=True)
    chart = page.locator(".chart").first
    chart.evaluate("(chart) => chart.scrollIntoView({block: 'center'})")
    page.wait_for_selector(".chart .nsewdrag")
    state = "(chart) => [scrollY, chart.layout.xaxis.range, chart.layout.yaxis.range]"
    top, *ranges = chart.evaluate(state)
    touch = page.context.new_cdp_session(page)
    for kind, y in [("touchStart", 460), *(("touchMove", y) for y in range(440, 300, -20))]:
        touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": [{"x": 200, "y": y}]})
    touch.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    page.wait_for_function(f"scrollY > {top} + 50")
    assert chart.evaluate(state)[1:] == ranges


def test_without_scripts_it_says_so_and_hides_nothing(finished, opened):
    page = opened(finished[1].report, java_script_enabled=False)
    assert page.locator(".unscripted").is_visible()
    assert page.locator("tbody tr:visible").count() == page.locator("tbody tr").count()
