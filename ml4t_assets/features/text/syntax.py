"""Reads a formula's text into a tree. The text is never run as code."""

import math
import re
from dataclasses import dataclass
from typing import Literal, NoReturn

from ml4t_assets.errors import InputError

MAX_CHARACTERS = 4_000
MAX_OPERATORS = 300
MAX_NESTING = 40
# Of operators that each take the one before, as in a long sum.
MAX_DEPTH = 100

_TOKEN = re.compile(
    r"""\s*(?:
        (?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?)
      | (?P<column>\$\{[^{}]+\}|\${1,2}\w+)
      | (?P<word>[^\W\d]\w*)
      | (?P<text>"[^"]*"|'[^']*')
      | (?P<sign>\*\*|[<>=!]=|\S)
      | (?P<end>$)
    )""",
    re.VERBOSE,
)
# Each sign's operator, and how tightly it binds.
_COMPARING = 3
_INFIX = {
    "|": ("Or", 1),
    "&": ("And", 2),
    "<": ("Lt", _COMPARING),
    "<=": ("Le", _COMPARING),
    ">": ("Gt", _COMPARING),
    ">=": ("Ge", _COMPARING),
    "==": ("Eq", _COMPARING),
    "!=": ("Ne", _COMPARING),
    "+": ("Add", 4),
    "-": ("Sub", 4),
    "*": ("Mul", 5),
    "/": ("Div", 5),
    "**": ("Power", 7),
}
_PREFIX = {"-": "Neg", "+": None, "~": "Not"}
_PREFIX_BINDING = 6
_HINTS = {
    "^": " Write a power as x ** 2.",
    "=": " Write a comparison as x == y, and give arguments without their names.",
    "?": " Write a choice as If(condition, x, y).",
    "$": " Write a column as $close, or as ${book value} if its name has spaces.",
    "[": " Write an earlier value as Ref(x, bars).",
}
_SHOWN = 32


class FormulaError(InputError):
    """A mistake in a formula, with a mark under its place."""

    def __init__(self, problem: str, text: str, at: int) -> None:
        start, stop = max(at - _SHOWN, 0), at + _SHOWN
        before = "..." * (start > 0) + text[start:at]
        line = before + text[at:stop] + "..." * (stop < len(text))
        line = "".join(each if each.isprintable() else " " for each in line)
        super().__init__(f"at character {at + 1}, {problem}\n  {line}\n  {' ' * len(before)}^")


@dataclass(frozen=True)
class Node:
    """A number, a name, a quoted text, or an operator's name with its arguments. `at` is its offset."""

    kind: Literal["number", "name", "text", "call"]
    value: str
    at: int
    arguments: tuple["Node", ...] = ()
    depth: int = 0

    def names(self) -> list["Node"]:
        """The names in this part of the formula."""
        return [self] if self.kind == "name" else [name for part in self.arguments for name in part.names()]


def parse(text: str) -> Node:
    """The tree of a formula.

    >>> tree = parse("-$close / 2")
    >>> tree.value, [argument.value for argument in tree.arguments]
    ('Div', ['Neg', '2'])
    """
    if len(text) > MAX_CHARACTERS:
        problem = (
            f"the formula is too long: it has {len(text):,} characters, and may have {MAX_CHARACTERS:,}."
        )
        raise FormulaError(problem, text, MAX_CHARACTERS)
    parser = _Parser(text)
    tree = parser.expression(0, 0)
    if parser.kind != "end":
        parser.refuse("an operator such as + or the formula's end")
    return tree


class _Parser:
    """Precedence climbing, with one token in view."""

    def __init__(self, text: str) -> None:
        self.text, self.tokens, self.operators = text, _TOKEN.finditer(text), 0
        self.advance()

    def advance(self) -> None:
        match = next(self.tokens)
        self.kind = match.lastgroup or "end"
        self.token, self.at = match[self.kind], match.start(self.kind)

    def expression(self, binding: int, nesting: int) -> Node:
        """Everything up to the next sign that binds no more tightly than `binding`."""
        if nesting > MAX_NESTING:
            self.fail(f"the formula is nested too deeply: more than {MAX_NESTING} levels.")
        left, compared = self.operand(nesting), False
        while self.token in _INFIX and _INFIX[self.token][1] > binding:
            (name, own), at = _INFIX[self.token], self.at
            if compared and own == _COMPARING:
                self.fail("comparisons cannot be chained. Write (a < b) & (b < c).")
            compared = own == _COMPARING
            self.advance()
            # A power groups from the right.
            left = self.call(name, at, left, self.expression(own - (name == "Power"), nesting + 1))
        return left

    def operand(self, nesting: int) -> Node:
        kind, token, at = self.kind, self.token, self.at
        if kind == "end" or (kind == "sign" and token not in ("(", *_PREFIX)):
            self.refuse("a number, a column such as $close, or an operator")
        if kind == "number" and not math.isfinite(float(token)):
            self.fail("the number is too large.")
        self.advance()
        if kind == "number":
            return Node("number", token, at)
        if kind == "text":
            return Node("text", token[1:-1], at)
        if kind == "column":
            return Node("name", token[2:-1] if token.endswith("}") else token.lstrip("$"), at)
        if kind == "word":
            return (
                self.call(token, at, *self.arguments(nesting))
                if self.token == "("
                else Node("name", token, at)
            )
        if token == "(":
            inner = self.expression(0, nesting + 1)
            self.close(at, "')'")
            return inner
        inner, name = self.expression(_PREFIX_BINDING, nesting + 1), _PREFIX[token]
        return self.call(name, at, inner) if name else inner

    def arguments(self, nesting: int) -> list[Node]:
        opened, found = self.at, list[Node]()
        while not found or self.token == ",":
            self.advance()
            found.append(self.expression(0, nesting + 1))
        self.close(opened, "',' or ')'")
        return found

    def close(self, opened: int, wanted: str) -> None:
        if self.kind == "end":
            raise FormulaError("this bracket is never closed. Add ')'.", self.text, opened)
        if self.token != ")":
            self.refuse(wanted)
        self.advance()

    def call(self, name: str, at: int, *arguments: Node) -> Node:
        self.operators += 1
        if self.operators > MAX_OPERATORS:
            self.fail(f"the formula is too large: it has more than {MAX_OPERATORS} operators.")
        if (depth := 1 + max(argument.depth for argument in arguments)) > MAX_DEPTH:
            self.fail(f"the formula is too deep: more than {MAX_DEPTH} operators wait on one another.")
        return Node("call", name, at, arguments, depth)

    def refuse(self, wanted: str) -> NoReturn:
        found = "the formula ends" if self.kind == "end" else f"there is {self.token[:_SHOWN]!r}"
        self.fail(f"{found} where {wanted} should be.{_HINTS.get(self.token, '')}")

    def fail(self, problem: str) -> NoReturn:
        raise FormulaError(problem, self.text, self.at)
