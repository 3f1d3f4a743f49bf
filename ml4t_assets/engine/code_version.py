"""Code versions, derived from source. Nobody bumps one by hand.

A version covers some modules, every numerical module of this package that they import, however indirectly,
and the releases of the numerical libraries that any of those import. Comments, docstrings and layout do
not count.
"""

import ast
import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from importlib import metadata
from importlib.util import cache_from_source
from pathlib import Path

from ml4t_resources.digests import bytes_digest, digest
from ml4t_resources.files import replacing

PACKAGE = "ml4t_assets"
_ROOT = Path(__file__).parents[2]
# These decide what to compute and where to keep it. What they decide reaches a hash as settings and inputs.
_ORCHESTRATION = (
    "engine",
    "study",
    "stages",
    "run",
    "live",
    "audit",
    "defs",
    "cli",
    "api",
    "errors",
    "progress",
)
_LIBRARIES = {
    "darts": "darts",
    "lightgbm": "lightgbm",
    "numba": "numba",
    "numpy": "numpy",
    "optuna": "optuna",
    "plotly": "plotly",
    "polars": "polars",
    "scipy": "scipy",
    "sklearn": "scikit-learn",
    "torch": "torch",
}


@cache
def code_version(*modules: str) -> str:
    """The version of the code that these modules run."""
    sources: dict[str, str] = {}
    libraries = set()
    pending = list(modules)
    while pending:
        module = pending.pop()
        if module not in sources:
            sources[module], imports = _read(module)
            libraries |= {name.partition(".")[0] for name in imports} & _LIBRARIES.keys()
            pending += [name for name in imports if _is_numerical(name)]
    return digest([sources, {name: release(_LIBRARIES[name]) for name in libraries}])


@cache
def release(distribution: str) -> str:
    """The installed release of a library."""
    return metadata.version(distribution)


def syntax_digest(tree: ast.AST) -> str:
    """A digest of what the code does. It takes the docstrings out of `tree`."""
    for node in _statements(tree):
        if isinstance(getattr(node, "body", None), list):
            node.body = [line for line in node.body if not _is_text(line)]  # type: ignore[attr-defined]
    return digest(ast.dump(tree))


def imported_names(tree: ast.AST) -> set[str]:
    """What the code imports when it runs, in functions too. `from a import b` gives `a` and `a.b`."""
    names = set()
    for node in _statements(tree):
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom) and node.module:
            names |= {node.module, *(f"{node.module}.{alias.name}" for alias in node.names)}
    return names


@cache
def _read(module: str) -> tuple[str, set[str]]:
    path = _source_path(module)
    assert path, module
    source = path.read_bytes()
    # Parsing every module would be half of an unchanged run, so the answer is kept beside the compiled file.
    kept = Path(cache_from_source(str(path))).with_suffix(".version")
    key = digest([bytes_digest(source), _own_digest()])
    with suppress(OSError, ValueError):
        kept_key, version, imports = json.loads(kept.read_bytes())
        if kept_key == key:
            return version, set(imports)
    tree = ast.parse(source)
    # What a declaration decides reaches the hash as settings and inputs, and its descriptions never do.
    tree.body = [line for line in tree.body if getattr(line, "name", None) != "declare"]
    version, imports = syntax_digest(tree), imported_names(tree)
    with suppress(OSError), replacing(kept) as partial:
        partial.write_text(json.dumps([key, version, sorted(imports)]))
    return version, imports


@cache
def _own_digest() -> str:
    return bytes_digest(Path(__file__).read_bytes())


@cache
def _source_path(module: str) -> Path | None:
    stem = _ROOT.joinpath(*module.split("."))
    # Compare names, since a case-blind file system would find `gbm.py` for the class `Gbm`.
    siblings = {path.name for path in stem.parent.glob("*")}
    if f"{stem.name}.py" in siblings:
        return stem.with_suffix(".py")
    return stem / "__init__.py" if stem.name in siblings else None


def _is_numerical(module: str) -> bool:
    package, _, rest = module.partition(".")
    inside = package == PACKAGE and rest.partition(".")[0] not in ("", *_ORCHESTRATION)
    return inside and _source_path(module) is not None


def _statements(node: ast.AST) -> Iterator[ast.AST]:
    yield node
    if isinstance(node, ast.If) and isinstance(node.test, ast.Name) and node.test.id == "TYPE_CHECKING":
        return
    for block in ("body", "orelse", "finalbody", "handlers", "cases"):
        children: Iterable[ast.AST] = getattr(node, block, ())
        for child in children:
            yield from _statements(child)


def _is_text(node: ast.AST) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
