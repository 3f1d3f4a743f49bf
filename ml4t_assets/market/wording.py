"""Counts and lists of names in messages."""

from collections.abc import Iterable

# How many cases a message names.
CASES = 5


def some(names: Iterable[str]) -> str:
    """The first few, with commas.

    >>> some("ABCDEFG")
    'A, B, C, D, E and others'
    """
    listed = list(names)
    return ", ".join(listed[:CASES]) + " and others" * (len(listed) > CASES)


def counted(total: int, noun: str, plural: str = "") -> str:
    """As in "1 fit" and "2,000 fits"."""
    return f"{total:,} {noun if total == 1 else plural or noun + 's'}"
