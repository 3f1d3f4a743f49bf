"""A panel: the features with one label, and the rows of it that models are given."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import polars as pl
from safetensors.numpy import load_file, save_file

from ml4t_assets.arrays import Floats, Ints
from ml4t_assets.engine.artifact import Artifact
from ml4t_assets.engine.asset import Asset, Check
from ml4t_assets.engine.context import RunContext, once_per_run
from ml4t_assets.folds import Fold
from ml4t_assets.labels.label import Label
from ml4t_assets.market.calendar import Sample
from ml4t_assets.models.contract import Rows
from ml4t_assets.panel.grid import Grid
from ml4t_assets.panel.rows import eligibility_of, owed_rows
from ml4t_assets.stages.data.features import Features
from ml4t_assets.stages.data.prices import Prices
from ml4t_assets.stages.data.snapshot import Snapshot
from ml4t_assets.study.configs import Coverage
from ml4t_assets.study.definition import Definition
from ml4t_resources.store import Contents, Ref


def panel_key(sample: Sample) -> str:
    return "panel" if sample == "daily" else f"{sample}_panel"


def declare(study: Definition) -> Iterator[Asset]:
    for sample in study.samples:
        bars = "every bar" if sample == "daily" else f"the {sample} bars"
        yield Asset(
            panel_key(sample),
            "data",
            f"The features on {bars}, with the label and the dates on which it starts and ends.",
            Panel,
            _validation_panel,
            inputs={"prices": "prices", "features": "features"},
            settings={"sample": sample},
            also=study.spec.execution,
            by_label=True,
            phase="predictions",
            checks=[Check("unique_keys", "No date and symbol appears twice.", Panel.repeated_keys)],
        )


@dataclass(eq=False)
class Panel(Artifact):
    """A label's value, start and end on the rows of some features. `horizon` is in bars.

    Its name does not depend on the features, so whatever reads them must name them too.
    """

    kind: ClassVar[str] = "panel"
    is_data: ClassVar[bool] = True

    features: Features
    label_name: str
    horizon: int

    @property
    def snapshot(self) -> Snapshot:
        return self.features.snapshot

    @property
    def grid(self) -> Grid:
        return self.features.grid

    def identity(self) -> Any:
        return [
            self.features.rows,
            self.label_name,
            self.snapshot.study.spec.execution.lag,
            self.snapshot.choices.fill,
        ]

    def build(self, folder: Path) -> Contents:
        label, rows = self.label, self.features.rows
        save_file(vars(label), folder / "label.safetensors")
        summary = {**rows.make().facts["summary"], "labelled_rows": np.isfinite(label.value).sum()}
        if self.features.sample != "daily":
            summary["overlap_bars"] = self.grid.overlaps(self.horizon)
        return Contents({"summary": summary}, [rows.ref])

    def on(self, snapshot: Snapshot) -> "Panel":
        """The same features and label, on the data of another day."""
        features = self.features.on(snapshot, self.features.sample)
        return _panel(self.context, features, self.label_name, self.horizon)

    def repeated_keys(self) -> list[str]:
        """The first few rows that are out of order or there twice."""
        grid = self.grid
        rows = np.flatnonzero(np.diff(grid.cells()) <= 0)[:10] + 1
        days = grid.dates[grid.bars(rows)]
        return [
            f"{grid.symbols[symbol]} on {day}" for symbol, day in zip(grid.symbol[rows], days, strict=True)
        ]

    def uses(self) -> Sequence[Ref]:
        return self.features.refs

    @cached_property
    def label(self) -> Label:
        """Read if it is stored, and otherwise worked out without being stored."""
        if stored := self.find():
            return Label(**load_file(stored.folder / "label.safetensors"))
        return self.snapshot.dataset.label(self.label_name, self.grid)

    @property
    def horizon_steps(self) -> int:
        return self.grid.steps_in(self.horizon)

    def clear_steps(self, rows: Ints, embargo: int) -> Ints:
        """For each row, the first step whose forecast may learn from its label."""
        return np.searchsorted(self.grid.step_bars, self.label.end[rows] + embargo)

    def rows(self, at: Ints, columns: Sequence[str], window: int, past_labels: bool) -> Rows:
        """What a model needs in order to work on the rows `at`, and nothing dated later than they are."""
        grid = self.grid
        span = grid.span(grid.bars(at[:1])[0], grid.bars(at[-1:])[0], window) if len(at) else slice(0, 0)
        return Rows(
            features=self.features.values(columns, span),
            feature_names=tuple(columns),
            step=grid.step[span],
            symbol=grid.symbol[span],
            symbols=grid.symbols,
            at=at - span.start,
            past_labels=self._past_labels[span] if past_labels else None,
        )

    def owed(self, folds: Sequence[Fold], coverage: Coverage) -> list[Ints]:
        """The rows that a model with this coverage must forecast on each fold."""
        scores = [self.snapshot.table(f"scores:{name}") for name in coverage.scores]
        return owed_rows(self.grid, folds, coverage.window, scores, self.features.values(coverage.signals).T)

    def coverage_identity(self, coverage: Coverage) -> Any:
        scores = [self.snapshot.hashes[f"scores:{name}"] for name in coverage.scores]
        return [coverage.window, sorted([*scores, *self.features.identity_of(coverage.signals)])]

    @cached_property
    def _past_labels(self) -> Floats:
        return self.snapshot.dataset.past_labels(self.label_name, self.grid)


@dataclass(eq=False)
class Keys(Artifact):
    """The keys and labels that prediction sets of one coverage share, stored once for them all."""

    kind: ClassVar[str] = "keys"
    is_data: ClassVar[bool] = True

    panel: Panel
    folds: Sequence[Fold]
    coverage: Coverage

    def identity(self) -> Any:
        return [self.panel, self.folds, self.panel.coverage_identity(self.coverage)]

    @cached_property
    def by_fold(self) -> list[Ints]:
        """The panel's rows on each fold."""
        return self.panel.owed(self.folds, self.coverage)

    @cached_property
    def rows(self) -> Ints:
        return np.concatenate(self.by_fold)

    @cached_property
    def fold(self) -> Ints:
        """Each key's fold number."""
        return np.repeat([fold.number for fold in self.folds], [len(rows) for rows in self.by_fold]).astype(
            np.int32
        )

    @cached_property
    def actual(self) -> Floats:
        return self.panel.label.value[self.rows]

    def build(self, folder: Path) -> Contents:
        grid = self.panel.grid
        columns = {
            "fold": self.fold,
            "timestamp": grid.dates[grid.bars(self.rows)],
            "symbol": pl.Series(grid.symbols).gather(grid.symbol[self.rows]),
            "actual": self.actual,
            "step": grid.step[self.rows],
        }
        pl.DataFrame(columns, nan_to_null=True).write_parquet(folder / "keys.parquet")
        eligibility = eligibility_of(grid, self.folds, self.by_fold)
        return Contents({"eligibility": eligibility, "horizon_steps": self.panel.horizon_steps})


keys_of = once_per_run(Keys)
_panel = once_per_run(Panel)


def _validation_panel(
    context: RunContext, label: str, prices: Prices, features: Features, sample: Sample
) -> Panel:
    return _panel(context, features.on(prices.snapshot, sample), label, prices.plan.horizons[label])
