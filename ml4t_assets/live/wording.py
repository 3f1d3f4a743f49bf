"""Lists of names in messages."""

from collections.abc import Iterable

_SHOWN = 5


def some(names: Iterable[str]) -> str:
    """The first few, with commas."""
    listed = list(names)
    return ", ".join(listed[:_SHOWN] + ["..."] * (len(listed) > _SHOWN))
