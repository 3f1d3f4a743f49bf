"""What decides a feature's values, in a form that can be stored and compared without computing any."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, fields, is_dataclass
from typing import Any

from ml4t_assets.features.formula import Formula

_PACKAGE = __name__.partition(".")[0]


@dataclass(frozen=True)
class FeatureDefinition:
    """One feature, whatever data it is computed on.

    Attributes:
        block: the family, file, plugin or formula with whose other features it is stored.
        steps: a digest of its steps. It is the same however the feature is named, and a formula spaced.
        modules: where the code of those steps is.
        reads: what it reads beyond the market: "groups", "benchmark", "features:N" for the study's Nth
            feature file, and "plugin:NAME".
    """

    name: str
    block: str
    steps: str
    modules: tuple[str, ...]
    reads: tuple[str, ...]


def describe_steps(formulas: Iterable[Formula]) -> tuple[str, tuple[str, ...]]:
    """A digest of these formulas' steps, and the modules of this package that hold their functions."""
    numbers: dict[Formula, int] = {}
    lines: list[str] = []
    modules: set[str] = set()

    def text(part: Any) -> str:
        if isinstance(part, Formula):
            if part not in numbers:
                lines.append(text((part.function, *part.arguments)))
                numbers[part] = len(lines)
            return f"#{numbers[part]}"
        if isinstance(part, tuple):
            return f"({', '.join(map(text, part))})"
        if is_dataclass(part) and not isinstance(part, type):
            return text((type(part), *(getattr(part, each.name) for each in fields(part))))
        if hasattr(part, "__qualname__"):
            modules.add(module := getattr(part, "__module__", ""))
            return f"{module}.{part.__qualname__}"
        return repr(part)

    results = text(tuple(formulas))
    digest = hashlib.sha256("\n".join([*lines, results]).encode()).hexdigest()[:32]
    return digest, tuple(sorted(module for module in modules if module.startswith(f"{_PACKAGE}.")))
