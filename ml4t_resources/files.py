"""Writing a file so that a reader sees all of it or none, and locks that die with their process."""

import re
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from ml4t_resources.errors import ResourceError

# DuckDB keeps a log beside a file that it is writing.
PARTIAL = re.compile(r"\..+\.[0-9a-f]{32}\.partial(\.wal)?")
# The journal and the registry are held for moments. A wait this long means that the holder is stuck.
BUSY_SECONDS = 600


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Give a path to write to, and rename it to `path` if the block ends well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex}.partial")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def locked(
    path: Path, on_wait: Callable[[], None] = lambda: None, *, brief: bool = False, everyones: bool = False
) -> Iterator[None]:
    """Hold an operating-system lock, which no crash can leave behind. `on_wait` is told if it is taken.

    The wait for a `brief` one runs out. Any user can take `everyones`, whatever the umask.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(path, mode=0o666) if everyones else FileLock(path)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        on_wait()
        try:
            lock.acquire(timeout=BUSY_SECONDS if brief else -1)
        except Timeout:
            raise ResourceError(
                f"The {path.name} is busy: another process has held {path} for {BUSY_SECONDS} s. "
                "Resume or end that process, and run again."
            ) from None
    try:
        yield
    finally:
        lock.release()
