"""The page of a study."""

from collections.abc import Callable, Iterable

from ml4t_assets.report.blocks import Block, Data, Page, Section
from ml4t_assets.report.sections import (
    causal,
    costs,
    data,
    features,
    hashes,
    holdout,
    models,
    strategy,
    verdict,
)
from ml4t_assets.report.wording import counted, span

_SECTIONS: dict[str, Callable[[Data], Iterable[Block]]] = {
    "Verdict": verdict.blocks,
    "Data": data.blocks,
    "Features": features.blocks,
    "Models": models.blocks,
    "Strategy": strategy.blocks,
    "Costs": costs.blocks,
    "Holdout": holdout.blocks,
    "Causal": causal.blocks,
    "Hashes": hashes.blocks,
}


def study_page(study: Data) -> Page:
    """`study` is what `ml4t_assets.stages.results.report_data` gathers. A section with nothing to say is left out."""
    market = study["data"]
    end = market["holdout"][1] if market["holdout"] and not study["preview"] else market["end"]
    sizes = [
        counted(market["symbols"], "name"),
        span(market["start"], end),
        counted(len(study["features"]), "feature"),
        counted(sum(len(analysis["sets"]) for analysis in study["models"].values()), "prediction set"),
        counted(len(study["trials"]), "backtest"),
    ]
    sections = [Section(title, made) for title, blocks in _SECTIONS.items() if (made := list(blocks(study)))]
    return Page(study["name"], " · ".join(sizes), sections, "CONSTRUCTED" * study["constructed"])
