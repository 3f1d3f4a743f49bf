"""Which Python files are a user's own, and which of them a plugin imports."""

import ast
import os
import site
import sys
import sysconfig
from functools import cache
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path

from ml4t_assets.engine.code_version import imported_names

_OURS = ("ml4t_assets", "ml4t_resources")


def is_users(path: Path) -> bool:
    """Whether a file belongs to neither Python, an installed library, the system nor this package."""
    return not str(path).startswith(_not_users())


def helpers_of(tree: ast.Module, folder: Path) -> dict[Path, ast.Module]:
    """The user's files that this code imports, however indirectly and from any folder. A package counts whole."""
    found: dict[Path, ast.Module] = {}
    pending = [tree]
    while pending:
        for package in packages_of(pending.pop()):
            for path in _files_of(package, folder):
                if path not in found:
                    found[path] = ast.parse(path.read_bytes(), str(path))
                    pending.append(found[path])
    return found


def packages_of(tree: ast.Module) -> set[str]:
    """The top-level names that the code imports, but ours."""
    return {name.partition(".")[0] for name in imported_names(tree)} - {*_OURS, "__main__"}


def forget(paths: set[Path]) -> None:
    """Make the next import of these files run them again."""
    for name, module in list(sys.modules.items()):
        # Not getattr, which a lazy module answers by loading itself.
        file = getattr(module, "__dict__", {}).get("__file__")
        if file and name != "__main__" and is_users(Path(file)) and Path(file).resolve() in paths:
            del sys.modules[name]


def _files_of(package: str, folder: Path) -> list[Path]:
    spec = PathFinder.find_spec(package, [str(folder), *sys.path])
    if spec is None and package not in sys.stdlib_module_names:
        try:
            spec = find_spec(package)  # An editable install has a finder of its own.
        except ValueError:
            return []
    if spec is None:
        return []
    folders = [Path(each) for each in spec.submodule_search_locations or () if is_users(Path(each))]
    files = [path for each in folders for path in each.rglob("*.py")] or [Path(spec.origin or "")]
    return [path.resolve() for path in files if path.suffix == ".py" and is_users(path)]


@cache
def _not_users() -> tuple[str, ...]:
    libraries = [sysconfig.get_path(name) for name in ("stdlib", "platstdlib", "purelib", "platlib")]
    ours = [str(Path(__file__).parents[2] / name) for name in _OURS]
    system = ["/proc", "/sys", "/dev", "/etc", "/usr/share", os.path.expanduser("~/.cache")]  # noqa: PTH111
    folders = map(Path, [*libraries, *site.getsitepackages(), site.getusersitepackages(), *ours, *system])
    return tuple(str(each / "_")[:-1] for folder in folders for each in {folder, folder.resolve()})
