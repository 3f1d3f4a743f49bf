"""The two assets through which a study's data enters: before the holdout, and to the holdout's end."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import polars as pl

from ml4t_assets.engine.artifact import Artifact, plain
from ml4t_assets.engine.asset import Asset
from ml4t_assets.market.bars import Market
from ml4t_assets.stages.data.plan import Cut, StudyPlan
from ml4t_assets.stages.data.snapshot import Snapshot
from ml4t_assets.stages.data.study_data import StudyData
from ml4t_assets.study.definition import Definition
from ml4t_resources.store import Contents

SYMBOLS = "symbols.parquet"


def declare(study: Definition) -> Iterator[Asset]:
    spec, holdout = study.spec, study.spec.holdout
    names = [spec.universe.symbols, spec.universe.max_symbols]
    yield Asset(
        "prices",
        "data",
        "The study's tables, cut at the start of the holdout. Validation sees nothing else.",
        Prices,
        also=[names, holdout and (holdout.start or holdout)],
        phase="predictions",
    )
    if holdout and not study.preview:
        refit = [spec.folds.embargo, None if spec.live.refit_every == "never" else [spec.folds.train]]
        yield Asset(
            "holdout_prices",
            "holdout",
            "The study's tables to the end of the holdout. Nothing before selection depends on them.",
            HoldoutPrices,
            also=[names, holdout, spec.universe.rules(), spec.labels, spec.execution, spec.sample, refit],
            phase="predictions",
        )


@dataclass(eq=False)
class Prices(Artifact):
    """The market before the holdout, with the span of each symbol's prices. No later row can change it."""

    kind: ClassVar[str] = "prices"
    is_data: ClassVar[bool] = True

    data: StudyData

    @property
    def plan(self) -> StudyPlan:
        return self.data.plan

    @property
    def snapshot(self) -> Snapshot:
        return self.data.validation

    def identity(self) -> Any:
        return self.plan.validation

    def build(self, folder: Path) -> Contents:
        return Contents({"summary": _write_symbols(self.snapshot.dataset.market, 0, folder)})


@dataclass(eq=False)
class HoldoutPrices(Artifact):
    """The market in the holdout, and the dates of the first refit on each label."""

    kind: ClassVar[str] = "prices"
    is_data: ClassVar[bool] = True

    data: StudyData

    @property
    def plan(self) -> StudyPlan:
        return self.data.plan

    @property
    def cut(self) -> Cut:
        assert self.plan.holdout
        return self.plan.holdout

    def identity(self) -> Any:
        return [self.cut, self._rows()]

    def build(self, folder: Path) -> Contents:
        market = self.data.snapshot(self.cut).dataset.market
        summary = _write_symbols(market, self.plan.choices.frozen_from, folder)
        return Contents({"summary": summary, "rows": {"folds": self._rows()}})

    def _rows(self) -> list[dict[str, Any]]:
        plan, sample = self.plan, self.data.study.spec.sample
        shared = {"split": "holdout", "sample": sample, "val_rows": None, "scored_rows": None}
        dates = {"val_start": plan.holdout_start, "val_end": self.cut.until}
        return [
            plain(spans[sample][-1]) | shared | dates | {"label": label}
            for label, spans in plan.spans.items()
        ]


def _write_symbols(market: Market, first_bar: int, folder: Path) -> dict[str, Any]:
    """Write each symbol's first and last date and its number of prices from a bar on, and summarise them."""
    dates, priced = market.dates[first_bar:], np.isfinite(market.close[first_bar:])
    spans = {"first": dates[priced.argmax(axis=0)], "last": dates[::-1][priced[::-1].argmax(axis=0)]}
    table = pl.DataFrame({"symbol": market.symbols, **spans, "bars": priced.sum(axis=0)})
    table = table.filter(pl.col("bars") > 0)
    table.write_parquet(folder / SYMBOLS)
    return {
        "symbols": len(table),
        "from": dates[0].item(),
        "to": dates[-1].item(),
        "bars": len(dates),
        "symbols_that_end_early": int((table["last"] < dates[-1].item()).sum()),
        "columns": ", ".join(sorted(market.fields)),
    }
