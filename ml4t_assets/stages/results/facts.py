"""An artifact's stored facts, read back as the types that they were made from."""

import math
from collections.abc import Mapping
from functools import cache
from typing import Any, TypeVar

from pydantic import TypeAdapter

Kind = TypeVar("Kind")


def typed(kind: type[Kind], facts: Any) -> Kind:
    """A dataclass from JSON data, in which null stands for NaN. Keys that it has no field for are ignored."""
    return _adapter(kind).validate_python(_with_nan(facts))  # type: ignore[arg-type]


@cache
def _adapter(kind: type[Kind]) -> TypeAdapter[Kind]:
    return TypeAdapter(kind)


def _with_nan(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _with_nan(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_nan(item) for item in value]
    return math.nan if value is None else value
