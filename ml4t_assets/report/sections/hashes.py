"""What reproduces the results."""

from collections.abc import Iterator

from ml4t_assets.report.blocks import Block, Table, Text
from ml4t_assets.report.data import ReportData
from ml4t_assets.report.wording import Code


def blocks(study: ReportData) -> Iterator[Block]:
    yield Text(
        "Each hash covers a result's data, settings and code, so the same hash means the same result. ml4t sql finds "
        f"the rows behind one. {study.environment}"
    )
    yield Table(
        "Artifacts", ["Artifact", "Hash"], [[name, Code(each)] for name, each in study.hashes.items()]
    )
