"""The page of a study."""

from collections.abc import Iterable, Iterator

from ml4t_assets.market.wording import counted
from ml4t_assets.report.blocks import Block, Page, Section
from ml4t_assets.report.data import ReportData
from ml4t_assets.report.sections import (
    causal,
    costs,
    data,
    features,
    hashes,
    holdings,
    holdout,
    models,
    returns,
    risk,
    strategy,
    verdict,
)


def study_page(study: ReportData) -> Page:
    """What decides about the money comes first. A section with nothing to say is left out."""
    sizes = [
        counted(study.market.symbols, "name"),
        counted(len(study.screen.features), "feature"),
        counted(sum(len(analysis.sets) for analysis in study.models.values()), "prediction set"),
        counted(len(study.trials), "backtest"),
    ]
    sections = [Section(title, made) for title, blocks in _sections(study) if (made := list(blocks))]
    return Page(study.name, " · ".join(sizes), sections, "CONSTRUCTED" * study.constructed)


def _sections(study: ReportData) -> Iterator[tuple[str, Iterable[Block]]]:
    yield "Verdict", verdict.blocks(study)
    if selected := study.selected:
        yield "Returns", returns.blocks(selected.records)
        yield "Holdings", holdings.blocks(selected.records)
        yield "Risk", risk.blocks(selected)
        yield "Costs", costs.blocks(selected)
        if study.scope == "whole" and study.market.holdout:
            yield "Holdout", holdout.blocks(selected, study.evidence.attempts)
    yield "Strategy", strategy.blocks(study)
    yield "Models", models.blocks(study)
    yield "Features", features.blocks(study.screen)
    yield "Data", data.blocks(study)
    if study.causal:
        yield "Causal", causal.blocks(study.causal)
    yield "Hashes", hashes.blocks(study)
