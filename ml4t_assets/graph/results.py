"""The assets that judge a study and report it."""

from collections.abc import Iterator, Sequence

from ml4t_assets.engine.asset import Asset
from ml4t_assets.graph.data import panel_key
from ml4t_assets.graph.models import population_key
from ml4t_assets.stages.results.analysis import Analysis
from ml4t_assets.stages.results.assessment import Assessment
from ml4t_assets.stages.results.causal import Causal
from ml4t_assets.stages.results.report import Report
from ml4t_assets.stages.results.screen import Screen
from ml4t_assets.study.definition import Definition


def result_nodes(study: Definition, earlier: Sequence[Asset]) -> Iterator[Asset]:
    nodes = list(_judging_nodes(study))
    yield from nodes
    needed = {key for node in (*earlier, *nodes) for key in node.deps}
    yield Asset(
        "report",
        stage="results",
        description="One HTML file that opens with the verdict, and works offline.",
        code=Report.code(),
        artifact=lambda results, _: Report(results.context, results),
        deps=[node.key for node in (*earlier, *nodes) if node.key not in needed],
    )


def _judging_nodes(study: Definition) -> Iterator[Asset]:
    yield Asset(
        "feature_screen",
        stage="results",
        description="Each feature's own IC on the validation rows, and how fast it decays.",
        code=Screen.code(),
        artifact=lambda results, _: Screen.of(results),
        deps=[panel_key(study.spec.sample), "folds"],
    )
    yield Asset(
        "model_analysis",
        stage="results",
        description="The populations, audited by eligibility group and compared in pairs.",
        code=Analysis.code(),
        artifact=lambda results, label: Analysis(results.context, results, label),
        deps=[population_key(study, *group) for group in study.groups()],
        by_label=True,
    )
    if study.spec.causal:
        yield Asset(
            "causal",
            stage="results",
            description=f"The causal effect of `{study.spec.causal.treatment}` on the primary label.",
            code=Causal.code(),
            artifact=lambda results, _: results.causal,
            deps=[panel_key(study.spec.sample)],
        )
    if not study.preview:
        yield Asset(
            "assessment",
            stage="results",
            description="Whether the selected strategy can be told from luck, given every trial on record.",
            code=Assessment.code(),
            artifact=lambda results, _: Assessment(results.context, results),
            deps=["selection", "benchmark", *(["holdout_backtest"] if study.spec.holdout else [])],
        )
