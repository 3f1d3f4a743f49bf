"""What a cluster's worker runs for us."""

import pickle
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from ml4t_resources import gpu

# Called on the client and on each worker. It gives the version of everything that must agree, by name.
Versions = Callable[[], Mapping[str, str]]

# Libraries keep their generators and thread counts for a whole process, so jobs take turns, whoever sent them.
_ONE_JOB = threading.Lock()
# The data of the last job, with whatever that job prepared from it for the next.
_held: dict[str, Any] = {}


@dataclass(frozen=True)
class Failed:
    """Why a job gave no result."""

    cause: str


def has_card() -> bool:
    return gpu.has_card()


def describe(versions: Versions, ask_for_card: bool) -> tuple[Mapping[str, str], bool]:
    return versions(), ask_for_card and has_card()


def perform(work: bytes, name: str, payload: bytes, threads: int) -> Any:
    """Dask holds the data only as bytes, which it can still copy to another worker once jobs have used them."""
    with _ONE_JOB:
        try:
            if (data := _held.get(name)) is None:
                _held.clear()
                data = _held[name] = pickle.loads(payload)
            job = pickle.loads(work)
            return job if isinstance(job, Failed) else job(data, threads)
        except Exception as error:
            return Failed(f"{type(error).__name__}: {error}")


def is_working() -> bool:
    """If it is not, it lets go of its data, which may be what Dask has paused it for."""
    if not _ONE_JOB.locked():
        forget()
    return _ONE_JOB.locked()


def forget() -> None:
    _held.clear()
