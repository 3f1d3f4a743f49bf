"""A study's report, as an artifact."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib import resources
from pathlib import Path
from typing import Any, ClassVar

from ml4t_assets.engine.artifact import Artifact
from ml4t_assets.engine.asset import Asset
from ml4t_assets.engine.code_version import code_version
from ml4t_assets.instruments import catalog
from ml4t_assets.stages.data.panels import panel_key
from ml4t_assets.stages.results import cost_data, facts, report_data, strategy_data
from ml4t_assets.stages.results.report_data import About, ReportSources
from ml4t_assets.stages.strategy import risk_model
from ml4t_assets.stages.strategy.sweeps import sweep_keys
from ml4t_assets.study.definition import Definition
from ml4t_assets.study.record import record_name
from ml4t_resources.digests import bytes_digest, digest
from ml4t_resources.store import Contents, Ref

PAGE = "report.html"


def declare(study: Definition) -> Iterator[Asset]:
    inputs: dict[str, str | list[str]] = {
        "prices": "prices",
        "panels": [panel_key(sample) for sample in study.samples],
        "screen": "feature_screen",
        "analyses": "model_analysis",
        "stages": sweep_keys(study),
    }
    inputs |= {"causal": "causal"} if study.spec.causal else {}
    inputs |= {} if study.preview else {"assessment": "assessment", "costs": "cost_backtests"}
    inputs |= {"risk": "risk_model"} if not study.preview and any(risk_model.declare(study)) else {}
    yield Asset(
        "report",
        "results",
        "One HTML file that opens with the verdict, and works offline.",
        Report,
        lambda context, **given: Report(context, ReportSources(**given)),
        inputs=inputs,
        settings={"about": About.of(study)},
    )


@dataclass(eq=False)
class Report(Artifact):
    """It holds no time and no path, so the same results give the same file."""

    kind: ClassVar[str] = "report"

    sources: ReportSources

    @classmethod
    def code(cls) -> str:
        # A version does not follow imports into `stages`, so the modules that gather its data are named.
        # So are the instruments, whose words it reaches only through their protocol.
        gatherers = (each.__name__ for each in (report_data, strategy_data, cost_data, facts, catalog))
        return digest([code_version(cls.__module__, *gatherers), _assets_version()])

    def summary(self) -> Mapping[str, Any]:
        assessment = self.sources.assessment
        return {"verdict": assessment.summary()["verdict"]} if assessment else {}

    def uses(self) -> Sequence[Ref]:
        return [self.sources.shown_screen.ref]

    def exports(self) -> Mapping[str, str]:
        name = record_name(self.sources.prices.data.study, self.context.workspace)
        return {f"reports/{name.partition('.set-')[0]}.html": PAGE}

    def build(self, folder: Path) -> Contents:
        from ml4t_assets.report.page import render
        from ml4t_assets.report.study import study_page

        (folder / PAGE).write_text(render(study_page(self.sources.data())), encoding="utf-8")
        return Contents({})


@cache
def _assets_version() -> str:
    """The version of the page's template, style and script."""
    files = (resources.files("ml4t_assets.report") / "assets").iterdir()
    return digest(
        {file.name: bytes_digest(file.read_bytes()) for file in files if file.name.startswith("page.")}
    )
