"""The study file's schema."""

from typing import Any

from ml4t_assets.study.json_schema import study_schema


def schema() -> dict[str, Any]:
    """The study file's JSON Schema, for editors, as `ml4t schema` prints it.

    Example:
        >>> schema()["required"]
        ['name', 'prices']
    """
    return study_schema()
