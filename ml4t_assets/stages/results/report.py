"""A study's report, as an artifact."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from importlib import resources
from pathlib import Path
from typing import Any, ClassVar

from ml4t_assets.engine.artifact import Artifact
from ml4t_assets.engine.code_version import code_version
from ml4t_assets.run.resolved import ResolvedStudy
from ml4t_assets.stages.results.report_data import ReportSources
from ml4t_resources.digests import bytes_digest, digest
from ml4t_resources.store import Contents

PAGE = "report.html"


@dataclass(eq=False)
class Report(Artifact):
    """It holds no time and no path, so the same results give the same file."""

    kind: ClassVar[str] = "report"

    results: ResolvedStudy

    @classmethod
    def code(cls) -> str:
        return digest([code_version(cls.__module__, ReportSources.__module__), _assets_version()])

    def identity(self) -> Any:
        return ReportSources(self.results).identity()

    def exports(self) -> Mapping[str, str]:
        return {f"reports/{self.results.study.name}.html": PAGE}

    def build(self, folder: Path) -> Contents:
        from ml4t_assets.report.page import render
        from ml4t_assets.report.study import study_page

        (folder / PAGE).write_text(render(study_page(ReportSources(self.results).data())), encoding="utf-8")
        return Contents({})


@cache
def _assets_version() -> str:
    """The version of the page's template, style and script."""
    files = (resources.files("ml4t_assets.report") / "assets").iterdir()
    return digest(
        {file.name: bytes_digest(file.read_bytes()) for file in files if file.name.startswith("page.")}
    )
