"""Who is using a workspace. Any number of users share it; whatever deletes from it waits to be alone."""

import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from ml4t_resources.files import locked

_SECONDS_BETWEEN_TRIES = 0.2


class WorkspaceLock:
    """Each user holds a lock on a file of its own, so a killed one is simply no longer there.

    Users enter, leave and are counted behind one gate. Whoever is alone keeps the gate shut.
    """

    def __init__(self, root: Path) -> None:
        self._gate, self._users = root / "locks" / "gate", root / "locks" / "users"
        self._mutex = threading.RLock()
        self._depth = 0
        self._lock: FileLock | None = None

    @contextmanager
    def shared(self, if_first: Callable[[], object] = lambda: None) -> Iterator[None]:
        """Be a user. It may be nested, from any thread. `if_first` runs, alone, if there is no other user."""
        with self._mutex:
            if not self._depth:
                self._enter(if_first)
            self._depth += 1
        try:
            yield
        finally:
            with self._mutex:
                self._depth -= 1
                if not self._depth and self._lock:
                    self._lock.release()
                    Path(self._lock.lock_file).unlink(missing_ok=True)

    @contextmanager
    def alone(self, on_wait: Callable[[], None] = lambda: None) -> Iterator[None]:
        """Wait until nobody uses the workspace, and keep newcomers waiting. Until then they come and go."""
        told = False
        while True:
            with locked(self._gate):
                if self.is_idle():
                    self._depth += 1
                    try:
                        yield
                    finally:
                        self._depth -= 1
                    return
            if not told:
                on_wait()
                told = True
            time.sleep(_SECONDS_BETWEEN_TRIES)

    def is_idle(self) -> bool:
        """Call it behind the gate. It forgets the users that were killed."""
        for path in list(self._users.glob("*.user")):
            try:
                with FileLock(path, blocking=False):
                    pass
            except Timeout:
                return False
            path.unlink(missing_ok=True)
        return True

    def _enter(self, if_first: Callable[[], object]) -> None:
        with locked(self._gate):
            if self.is_idle():
                if_first()
            self._users.mkdir(exist_ok=True)
            self._lock = FileLock(self._users / f"{uuid.uuid4().hex}.user", thread_local=False)
            self._lock.acquire()
