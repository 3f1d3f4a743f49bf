"""The factor risk model of a study's market, and how well it forecast."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from safetensors.numpy import load_file, save_file

from ml4t_assets.engine.artifact import Artifact
from ml4t_assets.engine.asset import Asset
from ml4t_assets.engine.context import RunContext, once_per_run
from ml4t_assets.panel.dataset import Dataset
from ml4t_assets.risk.calibration import BiasStatistic, bias_statistics
from ml4t_assets.risk.estimation import fit_risk_model
from ml4t_assets.risk.model import RiskFit, RiskModel
from ml4t_assets.stages.data.prices import Prices
from ml4t_assets.stages.data.snapshot import Snapshot
from ml4t_assets.study.definition import Definition
from ml4t_resources.store import Contents

ARRAYS = "risk_model.safetensors"
_BY_BAR = ("bars", "factor_returns", "regime", "untracked")


def declare(study: Definition) -> Iterator[Asset]:
    spec = study.spec
    if not study.instrument.is_sold:
        yield Asset(
            "risk_model",
            "strategy",
            "Factor and specific risk as forecast at each close, and how the forecasts compare with what followed.",
            FittedRisk,
            _validation_risk,
            inputs={"prices": "prices"},
            also=[
                spec.universe.rules(),
                spec.folds,
                None if spec.folds.count and spec.folds.validation else spec.labels,
            ],
            phase="backtests",
        )


@dataclass(eq=False)
class FittedRisk(Artifact):
    """A snapshot's risk model, from bar `start` on. That of a later snapshot makes the same earlier forecasts."""

    kind: ClassVar[str] = "risk_model"
    is_data: ClassVar[bool] = True

    snapshot: Snapshot
    start: int

    def identity(self) -> Any:
        tables = ("prices", "corrections", "members", "groups", "benchmark")
        universe = self.snapshot.study.spec.universe.rules()
        return [[self.snapshot.hashes.get(role) for role in tables], universe, self.start]

    @property
    def dataset(self) -> Dataset:
        return self.snapshot.dataset

    @cached_property
    def model(self) -> RiskModel:
        """Read if it is stored, and otherwise fitted. Each new day's is not worth the room to keep it."""
        if (stored := self.find()) is None:
            data = self.dataset
            return fit_risk_model(data.market, data.groups, data.eligible, data.benchmark, start=self.start)
        arrays = load_file(stored.folder / ARRAYS)
        fits = [RiskFit(*(arrays[f"{bar}/{name}"] for name in RiskFit._fields)) for bar in arrays["bars"]]
        factors, kinds = (tuple(stored.facts[name]) for name in ("factors", "kinds"))
        return RiskModel(factors, kinds, fits=tuple(fits), **{name: arrays[name] for name in _BY_BAR})

    @property
    def bias(self) -> list[BiasStatistic]:
        """Its forecasts against the risk that followed."""
        return [BiasStatistic(**each) for each in self.make().facts["summary"]["bias_statistics"]]

    def build(self, folder: Path) -> Contents:
        model = self.model
        arrays = {name: getattr(model, name) for name in _BY_BAR}
        for bar, fit in zip(model.bars, model.fits, strict=True):
            arrays |= {f"{bar}/{name}": values for name, values in fit._asdict().items()}
        save_file({name: np.ascontiguousarray(values) for name, values in arrays.items()}, folder / ARRAYS)
        bias = bias_statistics(model, self.dataset.market, self.dataset.eligible)
        summary = {
            "estimates": len(model.fits),
            "factors": len(model.fits[-1].factors) if model.fits else 0,
            "bias_statistics": [asdict(each) for each in bias],
        }
        return Contents({"factors": model.factors, "kinds": model.kinds, "summary": summary})


@once_per_run
def risk_of(context: RunContext, snapshot: Snapshot, start: int) -> FittedRisk:
    """The risk model of a snapshot, shared by all that use it in this run."""
    return FittedRisk(context, snapshot, start)


def _validation_risk(context: RunContext, prices: Prices) -> FittedRisk:
    return risk_of(context, prices.snapshot, prices.plan.folds[0].first)
