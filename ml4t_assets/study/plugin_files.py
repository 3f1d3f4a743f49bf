"""Loading a user's plugin files, and versioning each function in them by its source."""

import ast
import inspect
import sys
import traceback
import types
from collections.abc import Iterable, Iterator, Mapping
from contextlib import redirect_stdout, suppress
from dataclasses import dataclass
from functools import cache
from importlib import invalidate_caches, metadata
from importlib.util import cache_from_source
from pathlib import Path

from ml4t_assets.engine.code_version import PACKAGE, imported_names, release, syntax_digest
from ml4t_assets.errors import InputError, MissingDataError, suggest
from ml4t_assets.plugins import Plugin
from ml4t_assets.study.plugin_scope import reached_from
from ml4t_resources.digests import digest


@dataclass(frozen=True)
class UserCode:
    """A decorated function, and the version of everything that it can reach."""

    name: str
    plugin: Plugin
    version: str


def load_all(paths: Iterable[Path]) -> dict[str, UserCode]:
    """The functions of several files, by name. One file may import another's, but not define its own too."""
    found: dict[str, UserCode] = {}
    for path in dict.fromkeys(paths):
        for code in load_plugins(path):
            if _home(found.setdefault(code.name, code)) != _home(code):
                raise InputError(f"{path} and an earlier plugin both define '{code.name}'. Rename one.")
    return found


def portfolio_plugin(name: str, plugins: Mapping[str, UserCode], built_in: Iterable[str]) -> UserCode:
    """The `@portfolio` function that a rule names."""
    offered = {key: code for key, code in plugins.items() if code.plugin.role == "portfolio"}
    if name not in offered:
        raise InputError(
            f"Unknown portfolio rule '{name}'. {suggest(name, [*built_in, *offered])} "
            "A rule of your own is a @portfolio function in a file under `plugins`."
        )
    return offered[name]


def _home(code: UserCode) -> str | None:
    return getattr(inspect.getmodule(code.plugin.function), "__file__", None)


def load_plugins(path: Path) -> Iterator[UserCode]:
    """Run a plugin file. What runs is the very text that is hashed, never a cached compilation of it."""
    if not path.is_file():
        raise MissingDataError(f"The plugin {path} does not exist. Correct `plugins` in the study.")
    source = path.read_bytes()
    try:
        module = _run(source, path)
    except (Exception, SystemExit) as error:
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
        line = f", line {frames[-1].lineno}," if frames else ""
        raise InputError(f"The plugin {path}{line} failed: {type(error).__name__}: {error}") from error
    declared = {name: value for name, value in vars(module).items() if isinstance(value, Plugin)}
    if not declared:
        raise InputError(
            f"The plugin {path} declares nothing. Decorate a function with @feature, @date_feature, @estimator, "
            f"@network, @sequence_network or @portfolio, from {PACKAGE}."
        )
    for name, plugin in declared.items():
        yield UserCode(
            name, plugin, _version(reached_from(ast.parse(source), name, set(declared)), name, path)
        )


def _run(source: bytes, path: Path) -> types.ModuleType:
    neighbours = _neighbours(ast.parse(source, str(path)), path.parent, {})
    _forget(neighbours, path.parent)
    module = types.ModuleType(f"ml4t_plugin_{digest([str(path), source.hex()])}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    folder = str(path.parent)
    sys.path.insert(0, folder)
    try:
        with redirect_stdout(sys.stderr):
            exec(compile(source, str(path), "exec", dont_inherit=True), module.__dict__)
    finally:
        sys.path.remove(folder)
        if neighbours and folder not in sys.path:
            sys.path.append(folder)  # A function may import one only when it is called.
    return module


def _forget(neighbours: dict[Path, ast.Module], folder: Path) -> None:
    """Make the next import read these files again. Python's own cache trusts size and modified time."""
    packages = {path.relative_to(folder).parts[0].removesuffix(".py") for path in neighbours}
    for name in [name for name in sys.modules if name.partition(".")[0] in packages]:
        del sys.modules[name]
    for path in neighbours:
        with suppress(OSError):
            Path(cache_from_source(str(path))).unlink()
    invalidate_caches()


def _version(tree: ast.Module, name: str, path: Path) -> str:
    """The statements that it can reach, the user's other files that those import, and their libraries."""
    trees = [tree, *_neighbours(tree, path.parent, {}).values()]
    packages = {found.partition(".")[0] for tree in trees for found in imported_names(tree)} - {PACKAGE}
    libraries = {found: release(found) for package in packages for found in _distributions().get(package, ())}
    return digest([name, sorted(syntax_digest(tree) for tree in trees), libraries])


def _neighbours(tree: ast.Module, folder: Path, found: dict[Path, ast.Module]) -> dict[Path, ast.Module]:
    """The user's other files that this one imports, however indirectly. A package counts whole."""
    for name in {name.partition(".")[0] for name in imported_names(tree)} - {PACKAGE, "ml4t_resources"}:
        # A plain folder that happens to have a library's name, such as sklearn/, is not what Python imports.
        library = name in sys.stdlib_module_names or name in _distributions()
        hidden = library and not (folder / name / "__init__.py").is_file()
        for path in (folder / f"{name}.py", *(() if hidden else (folder / name).rglob("*.py"))):
            if path.is_file() and path not in found:
                found[path] = ast.parse(path.read_bytes(), str(path))
                _neighbours(found[path], folder, found)
    return found


@cache
def _distributions() -> dict[str, list[str]]:
    return dict(metadata.packages_distributions())
