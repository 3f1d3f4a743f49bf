"""Fits and forecasts on a cluster: what is sent, and what a worker must have in common with this process."""

import ast
import platform
import sys
import threading
from collections.abc import Callable, Collection, Generator, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cache, partial
from importlib import metadata
from pathlib import Path
from types import ModuleType
from typing import Any

from ml4t_assets.arrays import Floats
from ml4t_assets.engine.code_version import code_version, imported_names
from ml4t_assets.errors import FitError
from ml4t_assets.models.contract import Rows, Runtime, State
from ml4t_assets.stages.forecast import worker
from ml4t_assets.study.configs import Trained
from ml4t_resources.cluster import Batch, Cluster, Job
from ml4t_resources.gpu import Gpu
from ml4t_resources.worker_side import Failed

_ALWAYS_USED = ("numba", "numpy", "polars", "scipy")
_OURS = ("ml4t_assets", "ml4t_resources")
# What cloudpickle sends by value is set for the whole process.
_SENDING = threading.RLock()


def cause_of(error: Exception) -> str:
    """Why a fit failed, in words."""
    return str(error) if isinstance(error, FitError) else f"{type(error).__name__}: {error}"


def fit_job(config: Trained, runtime: Runtime) -> Job:
    """A job whose data is a `FoldData`, and whose result is `Fitted`."""
    return _job(partial(worker.fit, config), runtime)


def forecast(
    cluster: Cluster, config: Trained, state: State, rows: Rows, actual: Floats, runtime: Runtime
) -> tuple[Floats, dict[str, Any]]:
    """A stored model's forecasts, made on a worker."""
    batch = Batch(lambda: (state, rows, actual), [_job(partial(worker.forecast_stored, config), runtime)])
    [(_, result)] = run(cluster, [config], [batch])
    if isinstance(result, Failed):
        raise FitError(f"The stored model '{config.name}' failed on a worker: {result.cause}")
    return result


def run(
    cluster: Cluster, configs: Collection[Trained], batches: Sequence[Batch]
) -> Generator[tuple[Job, Any], None, None]:
    """Run these configurations' jobs on a cluster."""
    own = {module for config in configs for module in _users_modules(config)}
    modules = sorted({config.kind.module for config in configs})
    libraries = {*_ALWAYS_USED, *(name for module in own for name in _libraries_of(module))}
    libraries |= {"torch" for config in configs if config.kind.neural}
    libraries |= {"lightgbm" for config in configs if config.model.startswith("gbm")}
    libraries |= {"optuna" for config in configs if config.learning.search}
    with sending_plugins(configs):
        yield from cluster.run(batches, partial(versions, modules, sorted(libraries)))


@contextmanager
def sending_plugins(configs: Collection[Trained]) -> Iterator[None]:
    """Have cloudpickle send the user's own files along, since no other process can import them."""
    import cloudpickle

    with _SENDING, ExitStack() as sending:
        for module in {module for config in configs for module in _users_modules(config)}:
            cloudpickle.register_pickle_by_value(module)
            sending.callback(cloudpickle.unregister_pickle_by_value, module)
        yield


def versions(modules: Sequence[str], libraries: Sequence[str]) -> dict[str, str]:
    """What this process would run. The code's version covers its libraries, which are named to explain it."""
    found = {"Python": platform.python_version().rpartition(".")[0]}
    found |= {name: metadata.version(name) for name in libraries}
    return found | {"model code": code_version(__name__, worker.__name__, *modules)}


def _job(work: Callable[[Any, Runtime], Any], runtime: Runtime) -> Job:
    return Job(partial(_on_worker, work, runtime), needs_card=runtime.device != "cpu")


def _on_worker(work: Callable[[Any, Runtime], Any], runtime: Runtime, data: Any, threads: int) -> Any:
    try:
        with Gpu().hold(runtime.device):
            return work(data, replace(runtime, threads=threads))
    except Exception as error:
        return Failed(cause_of(error))


def _users_modules(config: Trained) -> list[ModuleType]:
    """A configuration's plugin file, and the user's other files that it imports."""
    if not config.code:
        return []
    loaded = [
        module for module in list(sys.modules.values()) if getattr(module, "__dict__", {}).get("__file__")
    ]
    helpers = [module for module in loaded if Path(module.__file__ or "").resolve() in config.code.files]
    return [sys.modules[config.code.plugin.function.__module__], *helpers]


def _libraries_of(module: ModuleType) -> set[str]:
    packages = {name.partition(".")[0] for name in _imports(module)}.difference(_OURS)
    return {name for package in packages for name in _distributions().get(package, ())}


def _imports(module: ModuleType) -> set[str]:
    return imported_names(ast.parse(Path(module.__file__ or "").read_bytes()))


_distributions = cache(metadata.packages_distributions)
