"""Failures of storage and compute. Each message gives the cause and the fix."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

# Each library wraps the system's error in a type of its own, but all of them keep its words.
_NO_ROOM = re.compile(
    "no space left on device|disk quota exceeded|file too large|disk is full", re.IGNORECASE
)
_NOT_ALLOWED = re.compile("permission denied|read-only file system", re.IGNORECASE)


class ResourceError(Exception):
    """A failure that the command line shows without a traceback."""

    exit_code = 1


class UnusableError(ResourceError):
    """What was asked for cannot be used: a newer workspace, a missing card, an invalid query."""

    exit_code = 2


class DamagedError(ResourceError):
    """An artifact is absent, or is not what its manifest says."""


class DiskFullError(ResourceError):
    """A write found no room."""


@contextmanager
def writing_to(root: Path) -> Iterator[None]:
    """Turn any library's complaint of a full disk, or of a folder that may not be written, into a plain one."""
    try:
        yield
    except Exception as error:
        is_inside = str(getattr(error, "filename", None) or root).startswith(str(root))
        if not isinstance(error, ResourceError) and is_inside and (found := _NOT_ALLOWED.search(str(error))):
            raise UnusableError(
                f"The workspace {root} cannot be written ({found[0].lower()}). Copy it, or name another with "
                "--workspace. A team shares one through a group that may write to it, with `umask 002`."
            ) from error
        if not (found := _NO_ROOM.search(str(error))):
            raise
        raise DiskFullError(
            f"The disk that holds {root} is full ({found[0].lower()}). What had finished is stored. "
            "Free some space, as `ml4t gc --delete` may, and run again to carry on."
        ) from error
