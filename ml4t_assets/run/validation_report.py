"""The report of a run that stops after its backtests. It reads nothing of the holdout, and publishes nothing."""

import shutil
from pathlib import Path

from ml4t_assets.engine.artifact import Artifact, Skipped
from ml4t_assets.engine.history import published
from ml4t_assets.run.resolved import ResolvedStudy
from ml4t_assets.stages.data.prices import Prices
from ml4t_assets.stages.results.assessment import Assessment
from ml4t_assets.stages.results.report import PAGE, Report
from ml4t_assets.stages.results.report_data import ReportSources
from ml4t_assets.stages.strategy.benchmark import Benchmark
from ml4t_resources.errors import writing_to
from ml4t_resources.files import replacing

# The report's inputs that would look at the holdout, or take long and bear on no choice.
_LEFT_OUT = ("assessment", "causal")


def validation_report(resolved: ResolvedStudy) -> Report:
    """The report on the backtests that are stored. What it makes on the way, a whole run will reuse."""
    asset, assessment = resolved.assets["report"], None
    if not resolved.study.preview:
        for key in ("candidates", "selection", "benchmark"):
            resolved.artifact(key).make()
        benchmark = resolved.optional(Benchmark, "benchmark") or resolved.get(Skipped, "benchmark")
        assessment = Assessment(
            resolved.context, resolved.get(Prices, "prices"), resolved.selection, benchmark
        )
        assessment.make()
    wanted = {name: keys for name, keys in asset.inputs.items() if name not in _LEFT_OUT}
    inputs = {name: resolved.input_of(asset, keys, "") for name, keys in wanted.items()}
    for each in (inputs["screen"], *inputs["analyses"].values(), inputs.get("costs")):
        if isinstance(each, Artifact):
            each.make()
    sources = ReportSources(**asset.settings, **inputs, assessment=assessment, validation_only=True)
    return Report(resolved.context, sources)


def export(resolved: ResolvedStudy, report: Report) -> Path:
    """Write it where the study's report belongs, or beside that if the whole report is up to date."""
    workspace = resolved.context.workspace
    path = workspace.root / next(iter(report.exports()))
    if "report" in published(workspace.journal, resolved.study.name):
        path = path.with_suffix(".validation.html")
    page = report.make().folder / PAGE
    with writing_to(workspace.root), replacing(path) as partial:
        shutil.copyfile(page, partial)
    return path
