"""The field that the strategy was picked from, and what luck would have given it."""

import math
from collections.abc import Iterator, Sequence
from statistics import median

from ml4t_assets.evaluation.judged import Judged
from ml4t_assets.evaluation.luck import Deflated
from ml4t_assets.evaluation.verdict import Evidence
from ml4t_assets.market.wording import counted
from ml4t_assets.report.blocks import Block, Chart, Columns, Table, Text
from ml4t_assets.report.charts import AMBER, BLUE, GREEN, INK, PALE_BLUE, PALE_GREY, axis, points, upright
from ml4t_assets.report.data import ReportData, Selected, Trial
from ml4t_assets.report.wording import Code, Figure, count, listed, number, percent, probability, span

_STAGES = {"baseline": PALE_GREY, "allocation": PALE_BLUE, "overlay": BLUE, "optimised": GREEN}


def blocks(study: ReportData) -> Iterator[Block]:
    trials, selected = study.trials, study.selected
    measure = selected.measure if selected else "Sharpe ratio"
    counts = {
        "went insolvent": sum(not trial.solvent for trial in trials),
        "held nothing": sum(
            trial.solvent and (math.isnan(trial.sharpe) or not trial.turnover) for trial in trials
        ),
    }
    if selected:
        counts["had too few dates to compete"] = len(trials) - sum(counts.values()) - selected.candidates
    dropped = [f"{total:,} {what}" for what, total in counts.items() if total]
    text = f"This run has {counted(len(trials), 'backtest')}" + (
        f", of which {listed(dropped)}." if dropped else "."
    )
    if selected and selected.candidates > 1:
        figures = selected.validation.figures
        text += (
            f" {'The rest' if dropped else 'They'} competed on their net {measure} "
            f"from {span(figures.start, figures.end)}."
        )
    yield Text(text)
    if selected:
        yield Columns([_distribution(study, selected, measure), _luck(selected.judged, study.evidence)])
        yield _by_fold(selected.judged, [fold.fold for fold in study.market.folds])
    ranked = sorted(
        trials, key=lambda trial: (math.isnan(_score(trial)), math.isnan(trial.score), -_score(trial))
    )
    yield _stages(ranked, measure)
    yield _every_trial(ranked, selected)


def _by_fold(judged: Judged, folds: Sequence[int]) -> Chart:
    traces = [
        {"type": "bar", "name": name, "x": folds, "y": points(values), "marker": {"color": color}}
        for name, values, color in (
            ("Strategy", judged.fold_sharpes, BLUE),
            ("Benchmark", judged.benchmark_fold_sharpes, PALE_GREY),
        )
    ]
    layout = {"xaxis": axis("Fold, oldest first", type="category"), "yaxis": axis(hoverformat=".2f")}
    return Chart("Sharpe ratio by fold", traces, layout, height=240)


def _distribution(study: ReportData, selected: Selected, measure: str) -> Chart:
    luck, best = selected.judged.luck, selected.trial.score
    competed = [trial for trial in study.trials if math.isfinite(trial.score)]
    hurdle = (luck.active if study.evidence.by_information_ratio else luck.sharpe).hurdle
    ends = [0, best, hurdle, min(trial.score for trial in competed)]
    width = (max(ends) - min(ends)) / 30 or 0.1
    bins = {"start": best - 40.5 * width, "end": best + width, "size": width}
    traces = [
        {
            "type": "histogram",
            "name": stage.title(),
            "x": points(values),
            "xbins": bins,
            "marker": {"color": color},
        }
        for stage, color in _STAGES.items()
        if (values := [trial.score for trial in competed if trial.stage == stage])
    ]
    limits = [min(ends) - 2 * width, max(ends) + 5 * width]
    layout = {
        "barmode": "stack",
        "bargap": 0.08,
        "xaxis": axis(f"Net {measure}", range=limits, hoverformat=".2f"),
        "yaxis": axis("Candidates", tickformat=",d", **({"dtick": 1} if len(competed) < 25 else {})),
        "shapes": [
            upright(best, f"Selected {best:.2f}", INK),
            upright(hurdle, f"Luck {hurdle:.2f}", AMBER, 1),
        ],
        "margin": {"t": 50},
    }
    note = (
        "The amber line is where the best of this many trials would land if all their differences were luck."
    )
    return Chart("The candidates against luck", traces, layout, note, 320)


def _luck(judged: Judged, evidence: Evidence) -> Table:
    luck = judged.luck
    tests = {
        "Sharpe ratio against zero (PSR)": Deflated(luck.sharpe.ratio, 0.0, judged.validation.psr),
        f"Deflated Sharpe, for {counted(evidence.trials, 'trial')}": luck.sharpe,
        f"The same, for {number(luck.effective_trials, ',.1f')} independent trials": luck.effective,
        f"The edge, for {evidence.tried}": luck.edge,
    }
    if evidence.by_information_ratio:
        tests[f"The information ratio, for {evidence.tried}"] = luck.active
    rows = [
        [name, number(test.ratio), number(test.hurdle), probability(test.probability)]
        for name, test in tests.items()
    ]
    rows.append(["Probability of overfitting (PBO)", Figure(), Figure(), percent(judged.pbo, ".0%")])
    note = (
        "The probability that the true ratio clears each hurdle; the verdict uses the marked row. A trial is any "
        "backtest that ever competed under this study's name or on its prices"
        + ", and an idea is a formula that ml4t signal judged" * bool(evidence.ideas)
        + ". PBO, which needs five folds, is near 50% if picking the best is luck, and near 0 if the pick carries over."
    )
    marked = 3 + (evidence.by_information_ratio and luck.active.probability < luck.edge.probability)
    return Table("Tests for luck", ["Test", "Ratio", "Hurdle", "Probability"], rows, note, marked)


def _score(trial: Trial) -> float:
    """What it competed on. Where it did not, as in a preview, its own Sharpe ratio."""
    return trial.score if math.isfinite(trial.score) else trial.sharpe if trial.solvent else math.nan


def _stages(ranked: Sequence[Trial], measure: str) -> Table:
    stages: dict[tuple[str, str], list[Trial]] = {}
    for trial in ranked:
        stages.setdefault((trial.label, trial.stage), []).append(trial)
    competed, rows = any(math.isfinite(trial.score) for trial in ranked), []
    for (label, stage), members in stages.items():
        scores = list(filter(math.isfinite, (each.score if competed else _score(each) for each in members)))
        figures = [number(pick(scores) if scores else None) for pick in (median, max)]
        winner = f"{members[0].model}: {members[0].strategy}" if scores else "none"
        rows.append([label, stage, count(len(members)), *figures, winner])
    note = "A later stage varies only the winners of the one before, so it starts with an advantage."
    header = ["Label", "Stage", "Backtests", f"Median {measure}", "Maximum", "Reached by"]
    return Table(
        "Stages", header, rows, note * any(stage in ("allocation", "overlay") for _, stage in stages)
    )


def _every_trial(ranked: Sequence[Trial], selected: Selected | None) -> Table:
    # Either column is left out where it would only repeat another.
    active = any(number(trial.information_ratio) != number(trial.sharpe) for trial in ranked)
    shared = bool(selected) and len({trial.n_days for trial in ranked if math.isfinite(trial.score)}) > 1
    rows = [
        [
            f"{trial.model} on {trial.label}",
            trial.strategy,
            number(trial.gross_sharpe),
            number(trial.sharpe) if trial.solvent else Figure("insolvent"),
            *[number(trial.information_ratio)] * active,
            *[number(trial.score)] * shared,
            percent(trial.cagr),
            percent(trial.max_drawdown),
            number(trial.turnover, ",.1f"),
            Code(trial.backtest_hash),
        ]
        for trial in ranked
    ]
    header = [
        *("Model", "Portfolio", "Gross Sharpe", "Net Sharpe"),
        *["Information ratio"] * active,
        *["On shared dates"] * shared,
        *("Return a year", "Drawdown", "Turnover", "Hash"),
    ]
    note = (
        "Gross is before trading costs: near zero there is no signal, and far above net the costs have eaten it. "
        "Turnover is traded value over NAV, a year."
        + " Each competed on the dates that all share, and its other figures are on its own."
        * shared
    )
    return Table("Every backtest", header, rows, note, ranked.index(selected.trial) if selected else None)
