"""The GPU: which device a request means, and one fit on a card at a time."""

import gc
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import metadata
from pathlib import Path

from ml4t_resources.digests import digest
from ml4t_resources.errors import UnusableError
from ml4t_resources.files import locked


def has_card() -> bool:
    """Whether torch can compute on a CUDA card in this process."""
    if sys.platform == "darwin" or metadata.version("torch").endswith("+cpu"):
        return False  # Importing torch would take seconds to say the same.
    import torch

    if not torch.cuda.is_available():
        return False
    try:  # That is also true of a card for which this build of torch has no code.
        return bool(torch.ones(1, device="cuda").add(1).item())
    except torch.OutOfMemoryError:
        return True  # It works, and another run has it for now.
    except RuntimeError:
        return False
    finally:
        _free_card()


def _free_card() -> None:
    """Give back the memory that torch keeps for reuse, which no other process could have."""
    if torch := sys.modules.get("torch"):
        gc.collect()
        torch.cuda.empty_cache()


class Gpu:
    """Resolves a device and guards it. A requested card is never replaced by the CPU."""

    def __init__(self, lock_folder: Path | None = None) -> None:
        # A card belongs to the machine, so runs of any user and workspace must meet at the same lock.
        self._lock_folder = lock_folder or Path(tempfile.gettempdir())

    def resolve(self, request: str, available: Callable[[], bool] = has_card) -> str:
        """Turn "auto", "cpu" or "cuda" into "cpu" or "cuda"."""
        if request != "cpu" and available():
            return "cuda"
        if request == "cuda":
            raise UnusableError(
                "The study asks for `device: cuda`, but torch finds no CUDA card that it can use. "
                "Use a machine with one and a CUDA build of torch, or set `device: cpu`."
            )
        return "cpu"

    @contextmanager
    def hold(self, device: str, on_wait: Callable[[], None] = lambda: None) -> Iterator[None]:
        """Keep the card to this process. A file lock does it, since a Dagster pool's slot leaks on a kill."""
        if device == "cpu":
            yield
            return
        card = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]
        with locked(self._lock_folder / f"ml4t-gpu-{digest(card)}.lock", on_wait, everyones=True):
            try:
                yield
            finally:
                _free_card()
