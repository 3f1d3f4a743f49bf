"""Turns a formula's text into steps of the engine, or says what is wrong with it and where."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ml4t_assets.errors import InputError, suggest
from ml4t_assets.features.formula import Formula, given
from ml4t_assets.features.inputs import CLOSE, HIGH, LOW, OPEN, RAW_CLOSE, RAW_VOLUME, group_codes
from ml4t_assets.features.returns import DOLLAR_VOLUME, MARKET_RETURN, RETURN, VOLUME
from ml4t_assets.features.rolling import AGE
from ml4t_assets.features.text.operators import OPERATORS, SPELLINGS, Kind, Operator
from ml4t_assets.features.text.syntax import FormulaError, Node, parse
from ml4t_assets.features.within_groups import Grouping

MAX_WINDOW = 10_000
# Of the engine's steps, which it computes by recursion.
MAX_STEPS_DEEP = 150
MAX_CHAIN = 50
MAX_EXPOSURES = 20

PRICES: Mapping[str, Formula] = {
    "open": OPEN,
    "high": HIGH,
    "low": LOW,
    "close": CLOSE,
    "volume": VOLUME,
    "raw_close": RAW_CLOSE,
}
# A study's own column of one of these names comes first.
DERIVED: Mapping[str, Formula] = {
    "raw_volume": RAW_VOLUME,
    "vwap": (HIGH + LOW + CLOSE) / 3,
    "amount": DOLLAR_VOLUME,
    "change": RETURN,
    "factor": CLOSE / RAW_CLOSE,
    "market_return": MARKET_RETURN,
}


@dataclass(frozen=True)
class Namespace:
    """What a formula may read, beyond the prices.

    Attributes:
        features: the study's features that are not written as text.
        written: the text of those that are, by name.
        built_in: gives every built-in feature, listed by the study or not. It is called only if need be.
        groups: the columns of the groups file.
        present: the needs that the data meets, or None to refuse none.
    """

    features: Mapping[str, Formula] = field(default_factory=dict)
    written: Mapping[str, str] = field(default_factory=dict)
    built_in: Callable[[], Mapping[str, Formula]] = dict
    groups: Collection[str] = ()
    present: frozenset[str] | None = None
    _compiled: dict[str, Formula] = field(default_factory=dict, init=False)
    # One object for equal steps, so that comparing two formulas never walks the same steps twice.
    _steps: dict[Formula, Formula] = field(default_factory=dict, init=False)

    def compile(self, text: str, within: Sequence[str] = ()) -> Formula:
        """The steps of a formula. `within` names the formulas that are waiting for it, the nearest last.

        >>> Namespace().compile("$high - $low") == HIGH - LOW
        True
        """
        try:
            tree, compiler = parse(text), _Compiler(self, text, within)
            # Other formulas first, so that their depths do not add up on Python's stack.
            for node in tree.names():
                if node.value in self.written:
                    compiler.column(node)
            formula = compiler.value(tree)
            if not isinstance(formula, Formula):
                raise FormulaError("the formula is a constant. Use a column, such as $close.", text, tree.at)
        except FormulaError as error:
            which = f"the formula '{within[-1]}'" if within else "the formula"
            raise InputError(f"In {which}, {error}") from None
        return formula

    def compiled(self, name: str, within: Sequence[str] = ()) -> Formula:
        """The written formula of this name."""
        if name not in self._compiled:
            self._compiled[name] = self.compile(self.written[name], (*within, name))
        return self._compiled[name]

    def find(self, name: str, within: Sequence[str] = ()) -> Formula | None:
        """The price or feature of this name, if there is one."""
        if name in self.written:
            return self.compiled(name, within)
        for known in (PRICES, self.features, DERIVED):
            if name in known:
                return known[name]
        return self.built_in().get(name)

    def names(self) -> list[str]:
        return [*PRICES, *self.written, *self.features, *DERIVED, *self.built_in()]

    def shared(self, formula: Formula) -> Formula:
        return self._steps.setdefault(formula, formula)


@dataclass(frozen=True)
class _Compiler:
    namespace: Namespace
    text: str
    within: Sequence[str]

    def value(self, node: Node) -> Formula | float:
        if node.kind == "number":
            return float(node.value)
        if node.kind == "text":
            raise self.error(node, "only a symbol is quoted. Write a column as $close.")
        found = self.column(node) if node.kind == "name" else self.call(node)
        if isinstance(found, float):
            return found
        if found.depth > MAX_STEPS_DEEP:
            raise self.error(
                node, f"the formula is too deep: more than {MAX_STEPS_DEEP} steps wait on one another."
            )
        if self.namespace.present is not None and (missing := found.needs - self.namespace.present):
            raise self.error(node, f"this needs {' and '.join(sorted(missing))}, which the data lacks.")
        return self.namespace.shared(found)

    def column(self, node: Node) -> Formula:
        name, namespace = node.value, self.namespace
        if name in self.within:
            circle = " reads ".join([*self.within[self.within.index(name) :], name])
            raise self.error(node, f"a formula cannot read itself: {circle}.")
        if name in namespace.written and len(self.within) >= MAX_CHAIN:
            raise self.error(node, f"more than {MAX_CHAIN} formulas wait on one another.")
        if (found := namespace.find(name, self.within)) is not None:
            return found
        if name in namespace.groups:
            raise self.error(
                node, f"'{name}' is a group, not a number. Use it as in Neutralise($change, {name})."
            )
        if name in OPERATORS:
            raise self.error(node, f"{name} is an operator. Write it as in {OPERATORS[name].example}.")
        raise self.error(node, f"there is no column or feature '{name}'. {_nearest(name, namespace.names())}")

    def call(self, node: Node) -> Formula | float:
        name = SPELLINGS.get(node.value, node.value)
        if name not in OPERATORS:
            raise self.error(node, f"there is no operator '{name}'. {_nearest(name, OPERATORS)}")
        operator = OPERATORS[name]
        arguments = [
            self.argument(part, kind, operator)
            for part, kind in zip(node.arguments, self.kinds(node, operator), strict=True)
        ]
        formula = operator.build(*arguments)
        if formula.operands:
            return formula
        with np.errstate(all="ignore"):
            constant = float(formula.function(*(_as_array(each) for each in formula.arguments)).flat[0])
        if not np.isfinite(constant):
            raise self.error(node, "this part has no finite value.")
        return constant

    def kinds(self, node: Node, operator: Operator) -> tuple[Kind, ...]:
        """What each of the call's arguments must be."""
        kinds, count = operator.kinds, len(node.arguments)
        if kinds[-1] == "exposures":
            if count > MAX_EXPOSURES + 1:
                raise self.error(node, f"{node.value} takes at most {MAX_EXPOSURES} exposures.")
            return (kinds[0], *kinds[-1:] * (count - 1))
        if count == len(kinds) or (kinds[-1] == "group" and count == 1):
            return kinds[:count]
        across = f" Across the names of a date, use CS{node.value}." * (f"CS{node.value}" in OPERATORS)
        wanted = (
            "1 or 2 arguments" if kinds[-1] == "group" else f"{len(kinds)} argument{'s' * (len(kinds) > 1)}"
        )
        raise self.error(node, f"{node.value} takes {wanted}, not {count}, as in {operator.example}.{across}")

    def argument(self, node: Node, kind: Kind, operator: Operator) -> Any:
        if kind == "symbol":
            if node.kind != "text":
                raise self.error(node, f"a symbol in quotes should be here, as in {operator.example}.")
            return node.value
        if kind == "group" or (kind == "exposures" and self.is_group(node)):
            return self.group(node)
        value = self.value(node)
        if kind == "value":
            return value
        if kind in ("series", "exposures"):
            return value if isinstance(value, Formula) else given(value, AGE)
        if isinstance(value, Formula):
            raise self.error(node, f"a number should be here, as in {operator.example}.")
        if kind == "share":
            if not 0 <= value <= 1:
                raise self.error(node, f"the share must be from 0 to 1, as in {operator.example}.")
            return value
        return value if kind == "span" and 0 < value < 1 else self.window(node, value, operator)

    def window(self, node: Node, bars: float, operator: Operator) -> int:
        if bars < 0:
            raise self.error(
                node, "a negative number of bars would look ahead, into the future. Use a positive one."
            )
        if bars > MAX_WINDOW:
            raise self.error(node, f"the window is too long: it may have {MAX_WINDOW:,} bars.")
        if not bars.is_integer() or 0 < bars < operator.shortest or (bars == 0 and not operator.expands):
            raise self.error(node, f"the window must be a whole number of bars, {operator.shortest} or more.")
        return int(bars)

    def is_group(self, node: Node) -> bool:
        """A bare word that is no column is taken for a group too, so that its error speaks of groups."""
        if node.kind not in ("name", "text"):
            return False
        bare = self.text[node.at] != "$" and node.value not in self.namespace.written
        return node.value in self.namespace.groups or (bare and self.namespace.find(node.value) is None)

    def group(self, node: Node) -> Grouping:
        groups = self.namespace.groups
        if node.kind not in ("name", "text"):
            raise self.error(node, "the name of a group should be here, such as sector.")
        if node.value not in groups:
            hint = (
                _nearest(node.value, groups)
                if groups
                else "Name a file of groups under `groups` in the study."
            )
            raise self.error(node, f"there is no group '{node.value}'. {hint}")
        return Grouping(group_codes(node.value))

    def error(self, node: Node, problem: str) -> FormulaError:
        return FormulaError(problem, self.text, node.at)


def _as_array(argument: Any) -> Any:
    return np.array([argument]) if isinstance(argument, float) else argument


def _nearest(name: str, known: Collection[str]) -> str:
    """`suggest`, for which upper and lower case are the same."""
    return suggest({each.lower(): each for each in known}.get(name.lower(), name), known)
