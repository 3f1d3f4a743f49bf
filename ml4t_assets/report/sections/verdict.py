"""The first screen: what was tested, whether to believe the result, and why."""

from collections.abc import Iterator

from ml4t_assets.evaluation.bootstrap import Interval
from ml4t_assets.evaluation.verdict import DEFLATED_LEVEL, Evidence, Verdict
from ml4t_assets.market.wording import counted
from ml4t_assets.report.blocks import Answer, Answers, Banner, Block, Facts, Notes, Tile, Tiles, Tone
from ml4t_assets.report.caveats import caveats
from ml4t_assets.report.data import ReportData, Selected
from ml4t_assets.report.sections import costs
from ml4t_assets.report.sections.returns import growth_chart
from ml4t_assets.report.wording import (
    bounds,
    earnings,
    ic,
    listed,
    number,
    percent,
    probability,
    side,
    span,
    totals,
)

_TONES: dict[str, Tone] = {"skill": "good", "luck": "unclear", "benchmark": "unclear"}
_ANSWERS: dict[int, tuple[str, Tone]] = {1: ("Yes", "good"), 0: ("Unproven", "unclear"), -1: ("No", "bad")}


def blocks(study: ReportData) -> Iterator[Block]:
    yield _banner(study)
    yield Facts(_facts(study))
    if (selected := study.selected) and study.verdict:
        evidence, verdict = study.evidence, study.verdict
        yield Tiles(list(_tiles(selected, evidence)))
        note = "The strategy was picked for its record on validation, so that stretch flatters it."
        note += " Only the shaded holdout played no part in the choice." * (len(selected.records) > 1)
        yield growth_chart("Growth of 1, after costs", selected.records, note)
        questions = [
            _luck(selected, evidence, verdict),
            _benchmark(selected, verdict),
            _holdout(selected, evidence, verdict),
        ]
        yield Answers([*questions, *costs.answers(selected)])
    yield Notes("Before you rely on this", list(_caveats(study)), "unclear")


def _banner(study: ReportData) -> Banner:
    if not (verdict := study.verdict):
        text = (
            "It ran a few names, folds, trees and epochs to show that the study works from end to end. "
            "It selects nothing and sees no holdout, so draw no conclusion from its numbers."
        )
        return Banner("This is a preview.", [text], "plain")
    paragraphs, tone = [verdict.reason], _TONES.get(verdict.outcome, "bad")
    if selected := study.selected:
        trial = selected.trial
        among = (
            f"The best of {selected.candidates:,} candidates"
            if selected.candidates > 1
            else "The only candidate"
        )
        paragraphs.append(
            f"{among} is {trial.model}, forecasting {listed(selected.labels)}: {trial.strategy}, "
            f"rebalanced {selected.rebalance}."
        )
        if any(record.figures.performance.total_return < 0 for record in selected.records):
            tone = "unclear" if tone == "good" else "bad"
    if study.scope == "validation":
        return Banner(
            f"Validation only. {verdict.headline}", paragraphs, "unclear" if tone == "good" else tone
        )
    return Banner(verdict.headline, paragraphs, tone)


def _facts(study: ReportData) -> dict[str, str]:
    market, selected = study.market, study.selected
    end = market.holdout[1] if market.holdout and study.scope == "whole" else market.end
    facts = {"Data": f"{market.description}, from {span(market.start, end)}"}
    if selected:
        facts["Benchmark"] = selected.benchmark
    tested = [day for fold in market.folds for day in (fold.val_start, fold.val_end) if day]
    if selected:
        tested = [selected.validation.figures.start, selected.validation.figures.end]
    facts["Validation"] = (
        f"{span(min(tested), max(tested))}, in {counted(len(market.folds), 'walk-forward fold')}"
    )
    if selected and not isinstance(selected.holdout, str):
        figures = selected.holdout.record.figures
        facts["Holdout"] = f"{span(figures.start, figures.end)}, which played no part in the choice"
    else:
        facts["Holdout"] = f"{span(*market.holdout)}, not tested" if market.holdout else "None"
    return facts | (
        {"Costs": selected.costs_assumed[0].upper() + selected.costs_assumed[1:]} if selected else {}
    )


def _tiles(selected: Selected, evidence: Evidence) -> Iterator[Tile]:
    for record in selected.records:
        yield Tile(f"{record.name} return", *earnings(record.figures))
    for record in selected.records:
        by_active = evidence.by_information_ratio
        ratio = record.figures.information_ratio if by_active else record.figures.sharpe
        label = f"{record.name} {'information ratio' if by_active else 'Sharpe'}"
        yield Tile(label, number(ratio.estimate), f"95%: {bounds(ratio)}")
    yield Tile(
        "Probability it beats luck",
        probability(evidence.confidence),
        f"on validation, after {evidence.tried}",
    )
    yield from costs.tiles(selected.costs)


def _luck(selected: Selected, evidence: Evidence, verdict: Verdict) -> Answer:
    luck = selected.judged.luck
    above = "that" if luck.edge.hurdle > 0 else "zero"
    hurdle = f"Luck alone would give the best of {evidence.tried} about {number(luck.edge.hurdle)}. "
    detail = (
        f"Its edge, the return with the benchmark hedged out, has a Sharpe ratio of {number(luck.edge.ratio)} on "
        f"validation. {hurdle * (luck.edge.hurdle > 0)}The probability that it is truly above "
        f"{above} (the edge's deflated Sharpe ratio) is {probability(luck.edge.probability)}"
        + f", and for the information ratio {probability(luck.active.probability)}"
        * evidence.by_information_ratio
        + f". Skill needs {DEFLATED_LEVEL:.0%}, or a clear edge on the holdout."
    )
    deflated = evidence.confidence >= DEFLATED_LEVEL
    if deflated and not evidence.edge_low > 0:
        interval = bounds(selected.validation.figures.edge_sharpe)
        detail += f" The edge's 95% interval must also lie above zero, and on validation it is {interval}."
    if verdict.outcome == "skill" and not (deflated and evidence.edge_low > 0):
        detail += " The verdict rests on the holdout."
    if verdict.outcome == "contradicted":
        detail += " The holdout does not confirm it."
    answer = (
        1 if verdict.outcome == "skill" else -1 if verdict.outcome == "loss" or luck.edge.ratio < 0 else 0
    )
    return Answer("Is it more than luck?", *_ANSWERS[answer], detail)


def _benchmark(selected: Selected, verdict: Verdict) -> Answer:
    figures, tested = selected.records[-1].figures, len(selected.records) > 1
    detail = f"On {'the holdout' if tested else 'validation'} it returned {totals(figures)}. "
    gap = figures.information_ratio if figures.long_only else figures.over_benchmark
    detail += "Its information ratio is" if figures.long_only else "Its Sharpe ratio less the benchmark's is"
    detail += f" {number(gap.estimate, '+.2f')} (95%: {bounds(gap, '+.2f')}), and its beta is {number(figures.beta)}."
    trails = figures.shared_return < figures.benchmark_performance.total_return
    answer = -1 if figures.long_only and trails else _sign(gap)
    if answer > 0 and not tested and verdict.outcome != "skill":
        answer, detail = 0, f"{detail} It was picked on those dates."
    return Answer("Does it beat the benchmark?", *_ANSWERS[answer], detail)


def _holdout(selected: Selected, evidence: Evidence, verdict: Verdict) -> Answer:
    question = "Did it hold up on new data?"
    if isinstance(selected.holdout, str):
        return Answer(question, "Untested", "plain", selected.holdout)
    figures = selected.holdout.record.figures
    tried = (
        "No other strategy has"
        if evidence.attempts == 1
        else f"In all, {evidence.attempts:,} strategies have"
    )
    detail = (
        f"From {span(figures.start, figures.end)} it returned {percent(figures.performance.total_return, '+,.1%')}, "
        f"with a deepest drawdown of {percent(figures.performance.max_drawdown)}. {tried} been tried on this holdout."
    )
    if evidence.by_information_ratio:
        answer = _sign(figures.information_ratio)
        detail += " It trailed the benchmark, which it was selected to beat." * (answer < 0)
    else:
        answer = -1 if figures.performance.total_return < 0 else _sign(figures.sharpe)
    if answer > 0 and verdict.outcome != "skill":
        answer, detail = 0, f"{detail} Its edge over the benchmark could be luck."
    return Answer(question, *_ANSWERS[answer], detail)


def _sign(interval: Interval) -> int:
    return -1 if interval.estimate < 0 else side(interval)


def _caveats(study: ReportData) -> Iterator[str]:
    yield from study.caveats
    yield from study.market.warnings
    if selected := study.selected:
        yield from caveats(selected.records, constructed=study.constructed)
        if (forecast_ic := selected.forecasts.ic_daily_mean) <= 0:
            yield (
                f"The selected model ranks names no better than chance on validation (IC {ic(forecast_ic)}). "
                "Any profit may come from how the portfolio is built, and not from its forecasts."
            )
        if selected.trial.n_days > (shared := selected.validation.figures.bars):
            yield (
                f"Validation figures use the {shared:,} bars that all candidates share. "
                f"The selected strategy's own backtest, which the cost figures use, has {selected.trial.n_days:,}."
            )
    if others := len(study.market.findings) - len(study.market.warnings):
        yield f"Data, below, has {counted(others, 'more finding')}."
