"""What the fork server of `forked` does once for all its runs. It computes nothing, so it starts no thread pool."""

import pkgutil
import sys
from importlib import import_module

from numba.core.registry import cpu_target

import ml4t_assets
from ml4t_assets.engine.code_version import code_version

_UNUSED = ("networks", "__main__", "cli")
for _module in pkgutil.walk_packages(ml4t_assets.__path__, "ml4t_assets."):
    if not any(part in _module.name for part in _UNUSED):
        import_module(_module.name)
code_version(*(name for name in sys.modules if name.startswith("ml4t_assets.")))
cpu_target.target_context.refresh()
