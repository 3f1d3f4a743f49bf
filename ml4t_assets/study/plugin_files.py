"""Loading a user's plugin files, and versioning each function in them by all that it can read."""

import ast
import inspect
import sys
import traceback
import types
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import redirect_stdout, suppress
from dataclasses import dataclass, field
from functools import cache, partial
from importlib import invalidate_caches, metadata
from pathlib import Path
from typing import Any

from ml4t_assets.engine.code_version import PACKAGE, release, syntax_digest
from ml4t_assets.errors import InputError, MissingDataError, suggest
from ml4t_assets.plugins import Plugin
from ml4t_assets.study.plugin_inputs import files_named, fingerprint, variables_named
from ml4t_assets.study.plugin_modules import forget, helpers_of, packages_of
from ml4t_assets.study.plugin_opens import allow, loaded_helpers, recording
from ml4t_assets.study.plugin_scope import reached_from
from ml4t_resources.digests import digest, file_digest

# These need no data, so what they read and what they return can be seen before anything is named.
_CALLED_ON_LOAD = ("feature", "date_feature", "estimator")


@dataclass(frozen=True, eq=False, repr=False)
class UserCode:
    """A decorated function, and the version of everything that it can reach.

    Attributes:
        files: the user's other files in that version, helpers and data, each with a digest of its contents.
        environment: the environment variables in it, each with a digest of its value.
        given: the same function, versioned for a call with a study's arguments, which may name files too.
    """

    name: str
    plugin: Plugin
    version: str
    files: Mapping[Path, str]
    environment: Mapping[str, str]
    given: Callable[[Mapping[str, Any]], "UserCode"] = field(repr=False)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"given": None}  # A worker only calls it.

    def __repr__(self) -> str:
        return f"{self.name}@{self.version}"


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
        module, opened = _run(source, path)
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
        tree = reached_from(ast.parse(source), name, set(declared))
        yield _versioned(name, plugin, tree, module, frozenset(opened), {})


def _run(source: bytes, path: Path) -> tuple[types.ModuleType, set[Path]]:
    """The module, and the files that it read as it ran."""
    helpers = helpers_of(ast.parse(source, str(path)), path.parent)
    forget({*helpers, *loaded_helpers()})
    invalidate_caches()
    module = types.ModuleType(f"ml4t_plugin_{digest([str(path), source.hex()])}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    folder = str(path.parent)
    sys.path.insert(0, folder)
    try:
        with recording(path) as opened, redirect_stdout(sys.stderr):
            exec(compile(source, str(path), "exec", dont_inherit=True), module.__dict__)
    finally:
        sys.path.remove(folder)
        if helpers and folder not in sys.path:
            sys.path.append(folder)  # A function may import one only when it is called.
    return module, opened


def _versioned(
    name: str,
    plugin: Plugin,
    tree: ast.Module,
    module: types.ModuleType,
    opened_on_load: frozenset[Path],
    arguments: Mapping[str, Any],
) -> UserCode:
    """`tree` has the statements that the function can reach. No path is in the version, so it can be moved."""
    path, result = Path(module.__file__ or ""), None
    with recording(path) as opened, redirect_stdout(sys.stderr), suppress(Exception):  # Its use will say why.
        result = plugin(**arguments) if plugin.role in _CALLED_ON_LOAD else None
    helpers = helpers_of(tree, path.parent)
    # A helper that was run on loading, and that this function does not import, is another function's.
    others = helpers_of(ast.parse(path.read_bytes()), path.parent).keys() - helpers.keys()
    read = {each for each in opened | opened_on_load if each.is_file()} - others - {path.resolve()}
    helpers |= {each: ast.parse(each.read_bytes()) for each in read if each.suffix == ".py"}
    trees, folders = [tree, *helpers.values()], {Path.cwd(), path.parent, *(each.parent for each in helpers)}
    words = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)} - {"__file__", "__name__"}
    constants = {word: vars(module)[word] for word in sorted(words & vars(module).keys())}
    variables = variables_named(trees, arguments.values())
    read |= files_named(trees, constants, [*arguments.values(), *variables.values()], folders)
    data = read - helpers.keys() - {path.resolve()}
    files = {each: file_digest(each) for each in data} | {
        each: syntax_digest(helpers[each]) for each in helpers
    }
    packages = {package for each in trees for package in packages_of(each)}
    version = [
        name,
        sorted(map(syntax_digest, trees)),
        {found: release(found) for package in packages for found in _distributions().get(package, ())},
        sorted([each.name, files[each]] for each in data),
        fingerprint([constants, sorted(variables.items()), result], path.parent),
    ]
    allow(files)
    environment = {variable: digest(value) for variable, value in variables.items()}
    given = partial(_versioned, name, plugin, tree, module, opened_on_load)
    return UserCode(name, plugin, digest(version), files, environment, given)


@cache
def _distributions() -> dict[str, list[str]]:
    return dict(metadata.packages_distributions())
