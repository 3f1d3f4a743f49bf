"""A configuration: one named source of forecasts in a study's menu."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any, Literal, NamedTuple

from ml4t_assets.errors import InputError, suggest
from ml4t_assets.market.calendar import Sample
from ml4t_assets.models.kind import ModelKind, ModelSettings
from ml4t_assets.models.learning import Learning
from ml4t_assets.models.preprocessing.targets import Target
from ml4t_assets.study.files import DataFile
from ml4t_assets.study.plugin_files import UserCode


class Coverage(NamedTuple):
    """The rows that a configuration can score: those with a full window, and a value in each of `given`.

    Attributes:
        scores: the configurations that read scores from a file.
        signals: the features that are traded as they are.
    """

    sample: Sample
    window: int = 1
    scores: tuple[str, ...] = ()
    signals: tuple[str, ...] = ()

    @property
    def given(self) -> tuple[str, ...]:
        return (*self.scores, *self.signals)


@dataclass(frozen=True, eq=False)
class Config:
    name: str
    family: str
    sample: Sample

    @property
    def checkpoints(self) -> tuple[int | None, ...]:
        """What it publishes. A model without checkpoints publishes once, as None."""
        return (None,)

    @property
    def coverage(self) -> Coverage:
        return Coverage(self.sample)

    def describe(self) -> dict[str, Any]:
        """Its settings, for the registry."""
        raise NotImplementedError

    def identity(self) -> Any:
        """All that the study file says of it, but its name."""
        return [self.sample, self.describe()]

    def set_name(self, checkpoint: int | None) -> str:
        """The name of one of its prediction sets."""
        return self.name if checkpoint is None else f"{self.name}_{checkpoint:03}"


@dataclass(frozen=True, eq=False)
class Trained(Config):
    """A model that is fitted on each fold.

    Attributes:
        features, exclude: patterns of the feature names to use and to leave out.
        code, arguments: for a user's own model, its function and what the study passes to it.
        neutral: the groups and exposures that are removed from its target.
    """

    model: str
    kind: ModelKind
    settings: ModelSettings
    target: Target
    features: tuple[str, ...]
    exclude: tuple[str, ...]
    code: UserCode | None = None
    arguments: Mapping[str, Any] = field(default_factory=dict)
    learning: Learning = field(default_factory=Learning)
    neutral: tuple[str, ...] = ()

    @property
    def checkpoints(self) -> tuple[int | None, ...]:
        return self.settings.checkpoints() or (None,)

    @property
    def coverage(self) -> Coverage:
        return Coverage(self.sample, self.settings.window())

    def describe(self) -> dict[str, Any]:
        return {
            "model": self.model,
            "target": self.target,
            **self.settings.model_dump(mode="json"),
            **self.arguments,
            **self.learning.describe(),
            **({"neutral": list(self.neutral)} if self.neutral else {}),
        }

    def identity(self) -> Any:
        return [super().identity(), self.features, self.exclude, self.code and self.code.version]

    def columns(self, names: Sequence[str]) -> tuple[str, ...]:
        """Those of the study's features that it reads."""

        def matching(patterns: Sequence[str]) -> set[str]:
            found = set()
            for pattern in patterns:
                matched = {name for name in names if name == pattern or fnmatchcase(name, pattern)}
                if not matched:
                    hint = "Add its family to `features`." if "*" in pattern else suggest(pattern, names)
                    raise InputError(f"models: '{self.name}': no feature matches '{pattern}'. {hint}")
                found |= matched
            return found

        if not self.features and not self.exclude:
            return tuple(names)
        kept = (matching(self.features) or set(names)) - matching(self.exclude)
        if not kept:
            raise InputError(f"models: '{self.name}' excludes every feature. Leave it at least one.")
        return tuple(name for name in names if name in kept)


@dataclass(frozen=True, eq=False)
class Scores(Config):
    """Scores from outside, which compete like any model."""

    file: DataFile

    @property
    def coverage(self) -> Coverage:
        return Coverage(self.sample, scores=(self.name,))

    def describe(self) -> dict[str, Any]:
        return {"model": "scores"}


@dataclass(frozen=True, eq=False)
class Signal(Config):
    """A feature that is traded as it is, highest first."""

    feature: str

    @property
    def coverage(self) -> Coverage:
        return Coverage(self.sample, signals=(self.feature,))

    def describe(self) -> dict[str, Any]:
        return {"model": "signal", "feature": self.feature}


@dataclass(frozen=True, eq=False)
class Ensemble(Config):
    """A weighted mean of its members, each the mean of its own checkpoints.

    Attributes:
        weights: a share for each member, or how the shares are found.
    """

    members: tuple[Config, ...]
    weights: Literal["equal", "fitted"] | tuple[float, ...] = "equal"

    @property
    def coverage(self) -> Coverage:
        each = [member.coverage for member in self.members]
        scores = sorted({name for coverage in each for name in coverage.scores})
        signals = sorted({name for coverage in each for name in coverage.signals})
        return Coverage(self.sample, max(coverage.window for coverage in each), tuple(scores), tuple(signals))

    def describe(self) -> dict[str, Any]:
        weights = {} if self.weights == "equal" else {"weights": self.weights}
        return {"model": "ensemble", "members": [member.describe() for member in self.members], **weights}
