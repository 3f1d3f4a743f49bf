"""The base of every block of settings in a study."""

from typing import Any, Self

from pydantic import BaseModel, ConfigDict, model_validator

from ml4t_assets.errors import suggest


class Settings(BaseModel):
    """Immutable, validated settings. An unknown key is an error that offers the nearest one."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, given: Any) -> Any:
        if isinstance(given, dict):
            for key in given:
                if key not in cls.model_fields:
                    raise ValueError(f"unknown key '{key}'. {suggest(str(key), cls.model_fields)}")
        return given

    def without(self, *keys: str) -> Self:
        """A copy with these keys at their defaults, for a stage that does not read them."""
        fields = type(self).model_fields
        return self.model_copy(
            update={key: fields[key].get_default(call_default_factory=True) for key in keys}
        )
