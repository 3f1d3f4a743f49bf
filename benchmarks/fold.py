"""One seeded fold and the shipped presets, for the model benchmarks."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from ml4t_assets.arrays import Floats
from ml4t_assets.blas import one_blas_thread
from ml4t_assets.models.catalog import KINDS
from ml4t_assets.models.contract import Labels, Rows, Runtime
from ml4t_assets.parallel import cores

Presets = dict[str, dict[str, Any]]


def presets(family: str) -> Presets:
    file = yaml.safe_load((Path(__file__).parents[1] / "configs" / "presets" / f"{family}.yaml").read_text())
    return {name: file["defaults"] | own for name, own in file["presets"].items()}


@dataclass(frozen=True)
class Fold:
    """Training and validation features (dates × names, features) in Fortran order, and training labels."""

    train: Floats
    label: Floats
    validation: Floats
    names: int

    @classmethod
    def make(cls, dates: int, names: int, features: int, missing: float = 0.0) -> "Fold":
        """Correlated features, and labels from five priced factors whose exposures are linear in them."""
        random = np.random.default_rng(0)
        values = random.standard_normal((features, (dates + dates // 10) * names), np.float32)
        for column in range(1, features):
            values[column] = 0.8 * values[column - 1] + 0.6 * values[column]
        count = dates * names
        factors = random.normal(0.0005, np.linspace(0.006, 0.002, 5)[:, None], (5, dates)).repeat(
            names, axis=1
        )
        exposures = values[np.linspace(0, features - 1, 5).astype(int), :count]
        label = (exposures * factors).sum(axis=0) + random.normal(0, 0.02, count)
        values[random.random(values.shape, np.float32) < missing] = np.nan
        return cls(values[:, :count].copy().T, label, values[:, count:].copy().T, names)

    def shape(self) -> str:
        (rows, features), missing = self.train.shape, np.isnan(self.train).mean()
        return f"{rows:,} rows of {self.names:,} names × {features} features, {missing:.0%} missing"

    def rows(self, features: Floats) -> Rows:
        at = np.arange(len(features))
        feature_names = tuple(f"x{column}" for column in range(features.shape[1]))
        symbols = tuple(f"S{name}" for name in range(self.names))
        return Rows(features, feature_names, at // self.names, at % self.names, symbols, at)

    @one_blas_thread()
    def forecasts(self, menu: Presets) -> Floats:
        """Every checkpoint of every preset, stacked. New rows each time, so nothing is prepared already."""
        train, validation = self.rows(self.train), self.rows(self.validation)
        labels = Labels(self.label, train.step + 1)
        results = []
        for preset in menu.values():
            settings = {key: value for key, value in preset.items() if key != "model"}
            runtime = Runtime(
                checkpoints=KINDS[preset["model"]].settings(**settings).checkpoints(), threads=cores()
            )
            model = KINDS[preset["model"]].build(settings).fit(train, labels, runtime)
            results.append(model.predict(validation, runtime))
        return np.concatenate(results)


def forecasts_agree(ours: Floats, theirs: Floats, tolerance: float) -> str:
    """Compare (sets, rows) forecasts, each set against its own largest value."""
    gap = float((np.abs(ours - theirs).max(axis=1) / np.abs(theirs).max(axis=1)).max())
    assert gap <= tolerance, f"forecasts differ by {gap:.1e} of the largest"
    return f"forecasts within {gap:.1e} of the largest"
