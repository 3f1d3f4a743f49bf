"""Forecasts that take no training: outside scores, features as they are, and ensembles of other forecasts."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from ml4t_assets.arrays import Floats, Ints
from ml4t_assets.models.preprocessing.targets import order_keeping_float32, within_date
from ml4t_assets.panel.rows import scores_on
from ml4t_assets.stages.forecast.forecasts import Forecasts
from ml4t_assets.study.configs import Ensemble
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
    """The weighted mean of the members' z-scores within each date. A member is the mean of its checkpoints.

    Attributes:
        validated: for fitted weights, the members' forecasts on each validation fold. It reads only those whose
            labels had settled before its own fold, so it can be moved to any later fold as it is.
    """

    config: Ensemble
    members: Sequence[Forecasts]
    validated: Sequence[Sequence[Forecasts]] = ()

    def identity(self) -> Any:
        if self.config.weights == "equal":
            return sorted(member.hash for member in self.members)
        return [self.members, self.config.weights, self._earlier, self.fold.settled_by]

    @property
    def inputs(self) -> Sequence[Forecasts]:
        return [*self.members, *(each for fold in self._earlier for each in fold)]

    @cached_property
    def weights(self) -> Floats:
        """Each member's weight, in their order. The blend divides by their sum."""
        if not isinstance(self.config.weights, str):
            return np.array(self.config.weights)
        if not self._earlier:
            return np.ones(len(self.members))
        from ml4t_assets.models.blend_weights import fitted_weights

        panel, forecasts, settled = self._earlier[0][0].panel, [], []
        for members in self._earlier:
            [rows] = panel.owed([members[0].fold], self.config.coverage)
            rows = rows[
                (panel.label.end[rows] <= self.fold.settled_by) & np.isfinite(panel.label.value[rows])
            ]
            forecasts.append([_mean_on(member, rows) for member in members])
            settled.append(rows)
        rows = np.concatenate(settled)
        label, step = panel.label.value[rows], panel.grid.step[rows]
        return fitted_weights(np.concatenate(forecasts, axis=1), label, step, panel.horizon_steps)

    def build(self, folder: Path) -> Contents:
        rows, weights = self.rows, self.weights
        step, total = self.panel.grid.step[rows], np.zeros(len(rows))
        # In an order that does not depend on how the study lists them.
        for member, weight in sorted(zip(self.members, weights, strict=True), key=lambda pair: pair[0].hash):
            total += weight * within_date(_mean_on(member, rows), step, "zscore")
        facts = {"weights": weights / weights.sum()} if self.config.weights == "fitted" else {}
        return self.store(folder, total[None] / weights.sum(), facts)

    @property
    def _earlier(self) -> list[Sequence[Forecasts]]:
        return [members for members in self.validated if members[0].fold.last < self.fold.first]


def _mean_on(member: Forecasts, rows: Ints) -> Floats:
    return member.values().mean(axis=0, dtype=np.float64)[np.searchsorted(member.rows, rows)]
