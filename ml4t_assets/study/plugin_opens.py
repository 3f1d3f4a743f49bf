"""Watching which files a plugin opens, through Python's audit events.

While a plugin loads, what it reads is recorded for its version. Later, it may read only what a version
covers: anything else could change a result without changing its hash.
"""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from typing import Any

from ml4t_assets.errors import InputError
from ml4t_assets.study.plugin_modules import is_users

_recorded: ContextVar[set[Path] | None] = ContextVar("recorded", default=None)
# An audit hook cannot be removed or given state, so these last as long as the process.
_user_code: set[str] = set()
_allowed: set[Path] = set()


@contextmanager
def recording(plugin: Path) -> Iterator[set[Path]]:
    """The user's files that a plugin, or any code that it calls, opens to read meanwhile."""
    _watch()
    _user_code.add(str(plugin))
    token = _recorded.set(found := set[Path]())
    try:
        yield found
    finally:
        _recorded.reset(token)


def allow(files: Iterable[Path]) -> None:
    """Note that a version covers these files."""
    _allowed.update(files)


def loaded_helpers() -> set[Path]:
    """The Python files that plugins have read so far."""
    return {path for path in _allowed if path.suffix == ".py"}


@cache
def _watch() -> None:
    sys.addaudithook(_on_event)


def _on_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event != "open" or isinstance(arguments[0], int):
        return
    given, flags, recorded = Path(os.fsdecode(arguments[0])), arguments[2], _recorded.get()
    if not is_users(given.absolute()) or (recorded is None and not _is_called_by_user()):
        return
    path = given.resolve()
    if flags & (os.O_WRONLY | os.O_CREAT):
        _allowed.add(path)  # What it writes, it may read back.
    elif path.suffix == ".pyc":
        with suppress(OSError):
            path.unlink()  # Python trusts a compiled file whose source has kept its size and modified time.
    elif recorded is not None:
        recorded.add(path)
    elif path not in _allowed and path.suffix != ".py" and path.is_file():
        raise InputError(
            f"A plugin reads {path} under a name that it works out as it runs, so a change to that file could "
            "not be noticed. Read it at the top of the plugin's file, or spell its name out."
        )


def _is_called_by_user() -> bool:
    frame: Any = sys._getframe(2)
    while frame and frame.f_code.co_filename not in _user_code:
        frame = frame.f_back
    return frame is not None
