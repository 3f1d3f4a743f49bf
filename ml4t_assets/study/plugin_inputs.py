"""What a plugin takes from outside its source: values, environment variables and the files that it names."""

import ast
import hashlib
import os
import re
import types
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import date
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

_ENVIRONMENT = {"environ", "environb", "getenv", "expandvars"}
_READS = re.compile(r"open|fromfile|genfromtxt|connect|Booster|(read|load|scan)\w*|\w+_load")
_WRITES = re.compile(r"to_(csv|json|parquet|pickle)|(write|save|sink)\w*")
_DEEPEST = 8


def variables_named(trees: Iterable[ast.AST], values: Iterable[Any]) -> dict[str, str]:
    """The environment variables that code which reads the environment, or these values, could name."""
    nodes = [node for tree in trees for node in ast.walk(tree)]
    if not any(_name_of(node) in _ENVIRONMENT for node in nodes):
        return {}
    texts = [*filter(None, map(_pattern_of, nodes)), *(value for value in values if isinstance(value, str))]
    patterns = {
        word for text in texts for word in re.findall(r"^[\w*]+$|(?<=[${])\w+", text) if word.strip("*")
    }
    return {
        name: value for name, value in os.environ.items() if any(fnmatchcase(name, each) for each in patterns)
    }


def files_named(
    trees: Iterable[ast.AST], namespace: Mapping[str, Any], values: Iterable[Any], folders: Collection[Path]
) -> set[Path]:
    """The files that functions which read files could mean, by their texts, constants and these values.

    This finds what a model reads only as it is fitted, and what libraries open without Python's knowledge.
    """
    nodes = [node for tree in trees for function in _functions(tree) for node in ast.walk(function)]
    writing = {part for node in nodes if _writes(node) for part in ast.walk(node)}
    reading = [node for node in nodes if node not in writing]
    if not any(isinstance(node, ast.Call) and _READS.fullmatch(_name_of(node.func)) for node in reading):
        return set()

    def texts_in(nodes: Collection[ast.AST], others: Iterable[Any] = ()) -> set[str]:
        constants = [namespace.get(node.id) for node in nodes if isinstance(node, ast.Name)]
        given = {str(value) for value in (*constants, *others) if isinstance(value, str | Path)}
        return given | {*filter(None, map(_pattern_of, nodes))}

    texts = texts_in(reading, values)
    bases = {*folders, *(base / text for base in folders for text in texts if os.path.isdir(base / text))}  # noqa: PTH112
    named, written = (
        {path.resolve() for base in bases for text in each for path in _matches(base, text)}
        for each in (texts, texts_in(writing))
    )
    return named - written  # A plugin's own log must not make it stale.


def fingerprint(value: Any, folder: Path, depth: int = 0) -> Any:
    """The data in a value, as JSON. Code is left out, and so is where the plugin's `folder` lies."""

    def inner(item: Any) -> Any:
        return fingerprint(item, folder, depth + 1)

    if value is None or isinstance(value, str | bytes | int | float | complex | date | Path | np.generic):
        return repr(value).replace(str(folder), "")
    if depth > _DEEPEST or isinstance(value, types.ModuleType | types.FunctionType | types.MethodType):
        return None
    if isinstance(value, Mapping):
        return None if value is os.environ else [[inner(key), inner(item)] for key, item in value.items()]
    if isinstance(value, list | tuple):
        return list(map(inner, value))
    if isinstance(value, set | frozenset):
        return sorted(map(repr, map(inner, value)))
    if isinstance(value, pl.Expr):
        # A Python function in it would be pickled with its path and line numbers.
        return None if "python_udf" in str(value) else hashlib.sha256(value.meta.serialize()).hexdigest()
    if isinstance(value, type):
        is_own = value.__module__.startswith("ml4t_plugin_")
        return (
            inner({name: item for name, item in vars(value).items() if name[:2] != "__"}) if is_own else None
        )
    if hasattr(value, "__array__") and hasattr(value, "shape"):
        with suppress(Exception):  # Such as a tensor that is being trained.
            array = np.asarray(value)
            data = repr(array.tolist()).encode() if array.dtype == object else array.tobytes()
            return [hashlib.sha256(data).hexdigest(), list(map(str, getattr(value, "columns", ())))]
    return inner({name: item for name, item in getattr(value, "__dict__", {}).items() if name[:1] != "_"})


def _name_of(node: ast.AST) -> str:
    return node.id if isinstance(node, ast.Name) else node.attr if isinstance(node, ast.Attribute) else ""


def _pattern_of(node: ast.AST) -> str | None:
    """A text, with a wildcard for each part of it that is worked out."""
    match node:
        case ast.Constant(str(text)):
            return text
        case ast.JoinedStr(parts):
            return "".join(_pattern_of(part) or "*" for part in parts)
    return None


def _functions(tree: ast.AST) -> Iterator[ast.AST]:
    return (node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef | ast.Lambda))


def _writes(node: ast.AST) -> bool:
    if not isinstance(node, ast.Call):
        return False
    name, words = _name_of(node.func), [*node.args, *(each.value for each in node.keywords)]
    if name == "open":
        return any(re.fullmatch(r"[wax][bt+]*", _pattern_of(word) or "") for word in words)
    return bool(_WRITES.fullmatch(name) and words)


def _matches(base: Path, text: str) -> list[Path]:
    with suppress(OSError, ValueError, NotImplementedError, RuntimeError):  # Most texts are not paths.
        path = base / Path(text).expanduser()
        is_pattern = "*" in path.name and re.search(r"\w{3}", path.name)  # A bare "*" would mean every file.
        return [each for each in (path.parent.glob(path.name) if is_pattern else [path]) if each.is_file()]
    return []
