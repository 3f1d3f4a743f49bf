"""Paired comparisons of prediction sets."""

from collections.abc import Iterator

from ml4t_assets.evaluation.analysis import LabelAnalysis
from ml4t_assets.evaluation.bootstrap import Interval
from ml4t_assets.evaluation.paired import Comparison
from ml4t_assets.report.blocks import Block, Table
from ml4t_assets.report.charts import forest
from ml4t_assets.report.wording import bounds, count, ic, side

_COLUMNS = ["Difference", "95% interval", "Dates"]


def against_the_leader(analysis: LabelAnalysis) -> Iterator[Block]:
    leader = analysis.leaders[0]
    if rivals := {pair.b: pair.comparison for pair in analysis.pairs if pair.a == leader}:
        rows = {name: Interval(each.difference, each.low, each.high) for name, each in rivals.items()}
        note = "On shared rows, with 95% intervals. Grey cannot be told from zero."
        yield forest(f"The lead of {leader} over each rival", rows, "Difference in IC", note, "+.4f")


def tables(analysis: LabelAnalysis) -> Iterator[Block]:
    rows = [
        [
            pair.a,
            pair.b,
            *_figures(pair.comparison),
            "the same" if pair.same_rows else "those shared",
            {1: "A", 0: "unproven", -1: "B"}[side(pair.comparison)],
        ]
        for pair in analysis.pairs
    ]
    note = (
        "Each model at its maximum IC, on the rows and dates that both have. "
        "ml4t compare does the same for any two hashes."
    )
    yield Table(
        "Paired comparisons", ["A", "B", "IC of A", "IC of B", *_COLUMNS, "Rows", "Better"], rows, note
    )
    rows = [[pair.a, pair.restriction, pair.b, *_figures(pair.comparison)] for pair in analysis.ablations]
    note = "A model on fewer features, against the same model on all. Below zero, the features left out were of use."
    yield Table(
        "Feature ablation", ["Model", "Features", "Against", "IC", "IC with all", *_COLUMNS], rows, note
    )


def _figures(found: Comparison) -> list[str]:
    return [
        ic(found.mean_a),
        ic(found.mean_b),
        ic(found.difference),
        bounds(found, "+.4f"),
        count(found.n_days),
    ]
