"""Settings that libraries read from the environment as they load. A user's own value always stands."""

import os
import stat
import tempfile
from pathlib import Path


def prepare() -> None:
    """Call it before numpy, numba, LightGBM or torch is imported."""
    # By default a waiting thread spins, which starves the working ones when other programs want the cores too.
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ["OMP_WAIT_POLICY"] = "PASSIVE"
        # With no spin at all, an LSTM's many small steps take longer on two threads than on one.
        os.environ.setdefault("GOMP_SPINCOUNT", "3000")
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "16")
    # numba keeps compiled code beside the source or else in the home folder, and fails if it can write to neither.
    places = (Path(__file__).parent, os.path.expanduser("~"))  # noqa: PTH111  Path.home() raises without one.
    if "NUMBA_CACHE_DIR" not in os.environ and not any(os.access(place, os.W_OK) for place in places):
        os.environ["NUMBA_CACHE_DIR"] = _private_folder()


def _private_folder() -> str:
    """The cache holds code, so nobody else may be able to write to it."""
    if hasattr(os, "getuid"):
        folder = Path(tempfile.gettempdir(), f"ml4t-numba-{os.getuid()}")
        folder.mkdir(mode=0o700, exist_ok=True)
        found = folder.lstat()
        if found.st_uid == os.getuid() and found.st_mode == stat.S_IFDIR | 0o700:
            return str(folder)
    return tempfile.mkdtemp(prefix="ml4t-numba-")
