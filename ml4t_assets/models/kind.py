"""An entry in the table of models: what a plan must know of one without importing it."""

from collections.abc import Mapping
from dataclasses import dataclass
from importlib import import_module
from typing import Any, Self

from pydantic import Field, model_validator

from ml4t_assets.models.contract import Model
from ml4t_assets.models.learning import Space
from ml4t_assets.settings import Settings

MAX_CHECKPOINTS = 200


class ModelSettings(Settings):
    """A model's settings. Each field is passed to its constructor by name."""

    def checkpoints(self) -> tuple[int, ...]:
        """The tree or epoch counts that are published; empty for a model without any."""
        return ()

    def window(self) -> int:
        """How many consecutive steps, ending with its own, a row needs in order to be scored."""
        return 1

    def in_label_units(self) -> bool:
        """Whether its forecasts are returns, and not merely scores."""
        return not getattr(self, "classes", None)

    def search_space(self) -> Space:
        """What a search tries unless the study says."""
        return {}


class CheckpointedSettings(ModelSettings):
    """Settings of a model that publishes every `checkpoint_every` trees or epochs, and at the end."""

    checkpoint_every: int = Field(ge=1)

    def length(self) -> int:
        """The number of trees or epochs."""
        raise NotImplementedError

    def checkpoints(self) -> tuple[int, ...]:
        return (*range(self.checkpoint_every, self.length(), self.checkpoint_every), self.length())

    @model_validator(mode="after")
    def _limit_checkpoints(self) -> Self:
        if self.length() > MAX_CHECKPOINTS * self.checkpoint_every:
            raise ValueError(f"a model may publish {MAX_CHECKPOINTS} checkpoints. Raise checkpoint_every.")
        return self


@dataclass(frozen=True)
class ModelKind:
    """One model class.

    Attributes:
        module, class_name: where the class is. Its code version is that module's source and imports.
        seeded: the seed can change its result.
        neural: it runs on the study's device, one fit at a time. Other models fit side by side in threads.
        reads_past_labels: it needs `Rows.past_labels`.
        weighs_rows: it follows `Labels.weight`.
    """

    module: str
    class_name: str
    settings: type[ModelSettings]
    seeded: bool = False
    neural: bool = False
    reads_past_labels: bool = False
    weighs_rows: bool = True

    def build(self, settings: ModelSettings | Mapping[str, Any], **own: Any) -> Model:
        """An unfitted model, with its settings validated and their defaults filled in."""
        model_class: type[Model] = getattr(import_module(self.module), self.class_name)
        return model_class(**dict(self.settings.model_validate(settings)), **own)
