"""A study resolved on its data: the artifact of each of its assets, named before it is made."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, TypeVar, cast

from ml4t_assets.audit.guard import refuse_look_ahead
from ml4t_assets.engine.artifact import Artifact
from ml4t_assets.engine.asset import Asset
from ml4t_assets.engine.context import RunContext, resolve_device
from ml4t_assets.run.assets import assets_of
from ml4t_assets.stages.data.study_data import StudyData
from ml4t_assets.stages.forecast.populations import Population, population_key
from ml4t_assets.stages.forecast.prediction_sets import PredictionSet, TrainingRun, set_keys
from ml4t_assets.stages.strategy.backtests import BacktestRun
from ml4t_assets.stages.strategy.selection import Selection
from ml4t_assets.stages.strategy.sweep import Sweep
from ml4t_assets.stages.strategy.sweeps import sweep_keys
from ml4t_assets.study.configs import Config
from ml4t_assets.study.definition import Definition

Kind = TypeVar("Kind", bound=Artifact)


class ResolvedStudy:
    """Constructing it reads and checks the data, and stores nothing.

    An artifact that follows from the selection can be named only once that is stored. Until then, asking
    for it raises `NotMadeError`.
    """

    def __init__(self, study: Definition, context: RunContext) -> None:
        self.study, self.context, self.spec = study, context, study.spec
        needs_device = study.has_networks or self.spec.device == "cuda"
        self.device = resolve_device(context, self.spec.device) if needs_device else "cpu"
        self.data = StudyData(study, context)
        self.plan = self.data.plan
        self._artifacts: dict[str, Artifact] = {}
        self._is_checked = False

    @cached_property
    def assets(self) -> dict[str, Asset]:
        """By key, each after its inputs."""
        return {asset.key: asset for asset in assets_of(self.study)}

    def artifact(self, key: str, label: str = "") -> Artifact:
        """An asset's artifact, from its declaration. Asking twice gives the same object."""
        asset = self.assets[key]
        if (slot := asset.slot(label)) not in self._artifacts:
            inputs = {name: self.input_of(asset, keys, label) for name, keys in asset.inputs.items()}
            given = (inputs or {"data": self.data}) | ({"label": label} if asset.by_label else {})
            self._artifacts[slot] = (asset.make or asset.artifact)(self.context, **given, **asset.settings)
        return self._artifacts[slot]

    def get(self, kind: type[Kind], key: str, label: str = "") -> Kind:
        """The same, for an asset that is known to hold this kind of artifact."""
        artifact = self.artifact(key, label)
        assert isinstance(artifact, kind)
        return artifact

    def optional(self, kind: type[Kind], key: str) -> Kind | None:
        """An asset's artifact, or None if the study lacks the asset or it had nothing to do."""
        artifact = self.artifact(key) if key in self.assets else None
        return artifact if isinstance(artifact, kind) else None

    def training(self, label: str, config: Config) -> TrainingRun:
        return self.get(PredictionSet, set_keys(config)[0], label).training

    def trainings(self) -> Iterator[TrainingRun]:
        """Every configuration on every label."""
        return (self.training(label, config) for label in self.spec.labels for config in self.study.configs)

    def populations(self) -> list[Population]:
        keys = [population_key(self.study, *group) for group in self.study.groups()]
        return [self.get(Population, key, label) for label in self.spec.labels for key in keys]

    def sweeps(self) -> list[Sweep]:
        keys = sweep_keys(self.study)
        found = (cast(Sweep, self.artifact(key, label)) for label in self.spec.labels for key in keys)
        return list(dict.fromkeys(found))

    @property
    def selection(self) -> Selection:
        return self.get(Selection, "selection")

    @property
    def chosen(self) -> BacktestRun | None:
        """The selected strategy's validation backtest. A preview selects nothing."""
        return None if self.study.preview else self.selection.chosen

    def check_plugins(self) -> None:
        """Refuse a plugin that looks ahead. A stored plan shows that this code passed on this data."""
        if not self._is_checked and not self.data.planner.find():
            refuse_look_ahead(self.data.validation)
        self._is_checked = True

    def store_data(self) -> None:
        """Store the tables and the plan, if they pass the checks."""
        self.check_plugins()
        self.data.store()

    def input_of(self, asset: Asset, keys: str | list[str], label: str) -> Any:
        """The artifacts that an asset is given for one of its `inputs`."""
        if isinstance(keys, list):
            return [self.input_of(asset, key, label) for key in keys]
        if self.assets[keys].by_label and not asset.by_label:
            return {each: self.artifact(keys, each) for each in self.spec.labels}
        return self.artifact(keys, label)
