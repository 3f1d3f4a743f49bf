"""Running a model in a spawned process, where it shares no generator or thread pool with another."""

import pickle
import sys
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Self, TypeVar

from ml4t_assets.errors import FitError
from ml4t_assets.stages.forecast.remote import sending_plugins
from ml4t_assets.study.configs import Trained

if TYPE_CHECKING:
    from concurrent.futures import Executor

Result = TypeVar("Result")

# There, torch and LightGBM each bring a copy of libomp, and a process that runs both can crash.
LIBRARIES_CLASH = sys.platform == "darwin"
# So that the process of a run that was killed does not stay.
_IDLE_SECONDS = 30


def needs_own_process(config: Trained) -> bool:
    """Networks are kept out of this process. So is LightGBM, if a plugin has brought torch into it."""
    return LIBRARIES_CLASH and (config.kind.neural or (_uses_lightgbm(config) and "torch" in sys.modules))


def run_safely(config: Trained, work: Callable[[], Result]) -> Result:
    """Do some work with a configuration's model: here, unless it needs its own process."""
    if not needs_own_process(config):
        return work()
    with ModelProcess() as process:
        return process.run(config, work)


class ModelProcess:
    """One process, started when it is first given work. A script needs no `__main__` guard for it."""

    def __init__(self) -> None:
        self._executor: Executor | None = None
        self._has_lightgbm = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.stop()

    def run(self, config: Trained, work: Callable[[], Result]) -> Result:
        """Raises `pickle.PicklingError` if the work cannot be sent, as when a plugin holds a connection."""
        import cloudpickle
        from joblib.externals import loky

        try:
            with sending_plugins([config]):
                payload = cloudpickle.dumps(work, protocol=5)
        except TypeError as error:
            raise pickle.PicklingError(str(error)) from error
        if LIBRARIES_CLASH and self._has_lightgbm != _uses_lightgbm(config):
            self.stop()
        self._has_lightgbm = _uses_lightgbm(config)
        # loky replaces a process that has idled or grown, between fits. That loses nothing.
        warnings.filterwarnings("ignore", "A worker stopped while some jobs", UserWarning)
        self._executor = self._executor or loky.ProcessPoolExecutor(1, timeout=_IDLE_SECONDS)
        try:
            return self._executor.submit(_perform, payload).result()
        except loky.BrokenProcessPool:
            self.stop()
            raise FitError("its process died, as when memory runs out.") from None

    def stop(self) -> None:
        """End the process at once, whatever it is doing. It may be called from another thread."""
        executor: Any = self._executor
        self._executor = None
        if executor:
            executor.shutdown(wait=False, kill_workers=True)


def _uses_lightgbm(config: Trained) -> bool:
    return ".trees." in config.kind.module


def _perform(payload: bytes) -> Any:
    return pickle.loads(payload)()
