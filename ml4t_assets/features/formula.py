"""Features as formulas, which can be compared, checked against the data and share steps before any runs."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

from ml4t_assets.arrays import Floats

Reach = Literal["inputs", "date", "history"]


@dataclass(frozen=True)
class Formula:
    """`function(*arguments)`, where an argument is a plain value or another formula's matrix.

    A matrix has a row per date, and a column per symbol or one column for the whole market.

    Attributes:
        reach: what `function` is given: the `FeatureInputs` ahead of its arguments, any run of rows (it
            treats each date on its own), or whole matrices.
        need: the input that the data must have for this step.
    """

    function: Callable[..., Any]
    arguments: tuple[Any, ...]
    reach: Reach
    need: str | None = None

    @cached_property
    def operands(self) -> tuple["Formula", ...]:
        return tuple(argument for argument in self.arguments if isinstance(argument, Formula))

    @cached_property
    def needs(self) -> frozenset[str]:
        """Every input that this formula reads."""
        return frozenset([self.need] if self.need else []).union(*(part.needs for part in self.operands))

    @cached_property
    def depth(self) -> int:
        """The longest chain of steps that ends with this one."""
        return 1 + max((part.depth for part in self.operands), default=0)

    @cached_property
    def _hash(self) -> int:
        return hash((self.function, self.arguments))

    def __hash__(self) -> int:
        return self._hash

    def __add__(self, other: "Formula | float") -> "Formula":
        return Formula(np.add, (self, other), "date")

    def __sub__(self, other: "Formula | float") -> "Formula":
        return Formula(np.subtract, (self, other), "date")

    def __rsub__(self, other: float) -> "Formula":
        return Formula(np.subtract, (other, self), "date")

    def __mul__(self, other: "Formula | float") -> "Formula":
        return Formula(np.multiply, (self, other), "date")

    __rmul__ = __mul__

    def __truediv__(self, other: "Formula | float") -> "Formula":
        return Formula(_divide, (self, other), "date")

    def __abs__(self) -> "Formula":
        return Formula(np.abs, (self,), "date")


Features = dict[str, Formula]


def by_date(function: Callable[..., Any]) -> Callable[..., Formula]:
    """Make a builder of formulas from an array function that treats each row on its own."""
    return lambda *arguments: Formula(function, arguments, "date")


def over_history(function: Callable[..., Any]) -> Callable[..., Formula]:
    """Make a builder of formulas from an array function whose rows depend on earlier rows."""
    return lambda *arguments: Formula(function, arguments, "history")


def drop_infinities(values: Floats) -> Floats:
    """Make infinities missing, in place."""
    np.copyto(values, np.nan, where=np.isinf(values))
    return values


def kernel_input(values: Floats) -> Floats:
    """A read-only float64 view in C order, so that each kernel is compiled for one array type."""
    view = np.ascontiguousarray(values, dtype=np.float64).view()
    view.flags.writeable = False
    return view


def _divide(top: Floats, bottom: Floats) -> Floats:
    return drop_infinities(top / bottom)


@by_date
def log(values: Floats) -> Floats:
    return drop_infinities(np.log(values))


@by_date
def above(values: Floats, threshold: Floats | float) -> Floats:
    """1 above the threshold, else 0; missing stays missing."""
    return np.heaviside(values - threshold, 0.0)


@by_date
def given(values: Floats, other: Floats) -> Floats:
    """`values` where `other` exists too."""
    return np.where(np.isnan(other), np.nan, values)


@by_date
def output(stack: Floats, number: int) -> Floats:
    """One matrix of a step that gives several, as (dates, outputs, symbols)."""
    return stack[:, number]


def outputs(stack: Formula, *names: str) -> Features:
    return {name: output(stack, number) for number, name in enumerate(names)}


clip = by_date(np.clip)
larger = by_date(np.maximum)
smaller = by_date(np.minimum)
sign = by_date(np.sign)
sqrt = by_date(np.sqrt)
