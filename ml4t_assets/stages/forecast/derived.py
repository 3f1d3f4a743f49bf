"""Forecasts that take no training: outside scores, features as they are, and ensembles of other forecasts."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ml4t_assets.models.preprocessing.targets import order_keeping_float32, within_date
from ml4t_assets.panel.rows import scores_on
from ml4t_assets.stages.forecast.forecasts import Forecasts
from ml4t_resources.store import Contents


@dataclass(eq=False)
class Lookup(Forecasts):
    """Outside scores or a feature's values, on the eligible rows that have one."""

    def identity(self) -> Any:
        return [
            self.panel,
            self.panel.coverage_identity(self.config.coverage),
            self.fold.first,
            self.fold.last,
        ]

    def build(self, folder: Path) -> Contents:
        panel, rows = self.panel, self.rows
        if signals := self.config.coverage.signals:
            scores = panel.features.values(signals)[rows, 0]
        else:
            scores = scores_on(panel.grid, panel.snapshot.table(f"scores:{self.config.name}"))[rows]
        return self.store(folder, order_keeping_float32(scores, panel.grid.step[rows])[None], {})


@dataclass(eq=False)
class Blend(Forecasts):
    """The mean of the members' z-scores within each date. A member is the mean of its checkpoints."""

    members: Sequence[Forecasts]

    def identity(self) -> Any:
        return sorted(member.hash for member in self.members)

    @property
    def inputs(self) -> Sequence[Forecasts]:
        return sorted(self.members, key=lambda member: member.hash)

    def build(self, folder: Path) -> Contents:
        step = self.panel.grid.step[self.rows]
        total = np.zeros(len(step))
        for member in self.inputs:
            mean = member.values().mean(axis=0, dtype=np.float64)
            total += within_date(mean[np.searchsorted(member.rows, self.rows)], step, "zscore")
        return self.store(folder, total[None] / len(self.members), {})
