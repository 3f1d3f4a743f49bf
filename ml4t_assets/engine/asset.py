"""How an asset is declared.

A module under `stages/` defines an artifact and a function `declare(study)` that yields its `Asset`. Nothing
else lists it: the Dagster asset, the order of a run and the arguments of the artifact all follow from that.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from ml4t_assets.engine.artifact import Artifact, plain
from ml4t_resources.digests import digest

Phase = Literal["predictions", "backtests", "report"]
PHASES: tuple[Phase, ...] = ("predictions", "backtests", "report")


@dataclass(frozen=True)
class Check:
    """A rule that an asset must meet. `offenders` takes its artifact, and lists what breaks the rule."""

    name: str
    description: str
    offenders: Callable[[Any], Sequence[str]]


@dataclass(frozen=True, eq=False)
class Asset:
    """One asset of a study.

    Its artifact is `make(context, **inputs, **settings)`, with `label` too if it is partitioned by label. An
    asset without inputs is given the study's `data` instead: data enters nowhere else.

    Attributes:
        key: its path below the study's name.
        group: its group in the UI.
        artifact: the class of what it holds, whose code is in its version.
        make: by default that class itself, whose fields are then the inputs and the settings.
        inputs: for each argument, the key of an upstream asset, or a list of keys. An upstream asset with labels
            arrives for the same label or, if this one has no labels, as a dict by label.
        settings: the other arguments, from the study file.
        also: what else can change it: further code, and settings that reach it through the study's data.
        phase: the first `--until` that includes it.
        step: assets of one step are materialized together, so that they can share their preparation.
        neural: it may train a network, and so needs the GPU resource.
        version: set by `in_order`. It covers the code and settings of this asset and of all upstream of it.
    """

    key: str
    group: str
    description: str
    artifact: type[Artifact]
    make: Callable[..., Artifact] | None = None
    inputs: Mapping[str, str | list[str]] = field(default_factory=dict)
    settings: Mapping[str, Any] = field(default_factory=dict)
    also: Any = None
    by_label: bool = False
    phase: Phase = "report"
    step: str = ""
    neural: bool = False
    checks: Sequence[Check] = ()
    version: str = ""

    @property
    def deps(self) -> list[str]:
        """The keys of its inputs."""
        listed = ([keys] if isinstance(keys, str) else keys for keys in self.inputs.values())
        return list(dict.fromkeys(key for keys in listed for key in keys))

    def slot(self, label: str) -> str:
        """Its name in the journal."""
        return f"{self.key}:{label}" if self.by_label else self.key


def in_order(assets: Iterable[Asset], labels: Sequence[str]) -> list[Asset]:
    """The assets with their versions, each after its inputs."""
    declared = {asset.key: asset for asset in assets}
    placed: dict[str, Asset] = {}

    def place(key: str) -> Asset:
        if key not in placed:
            asset, upstream = declared[key], [place(each) for each in declared[key].deps]
            gathers_labels = not asset.by_label and any(each.by_label for each in upstream)
            own = [asset.artifact.code(), asset.settings, asset.also, labels if gathers_labels else None]
            inputs = {each.key: each.version for each in upstream}
            placed[key] = replace(asset, version=digest([plain(own), inputs]))
        return placed[key]

    for key in declared:
        place(key)
    return list(placed.values())
