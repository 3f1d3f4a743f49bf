"""Features that users write as polars expressions."""

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stdout, suppress
from dataclasses import dataclass

import numpy as np
import polars as pl

from ml4t_assets.arrays import Bools, Floats, Ints
from ml4t_assets.errors import InputError
from ml4t_assets.market.bars import Market

_KEYS = ("timestamp", "symbol")
PRICE_COLUMNS = ("open", "high", "low", "close", "raw_close", "volume")


@dataclass(frozen=True)
class Expression:
    """A named expression over one symbol's bars in date order, or over one date's symbols.

    It may read the adjusted `open`, `high`, `low` and `close`, `raw_close`, `volume`, `timestamp`, `symbol`,
    and by name the expressions before it, feature files' columns, groups and built-in features. A bar on
    which a listed name has no price has null prices.
    """

    name: str
    build: Callable[[], pl.Expr]
    over: str = "symbol"


def columns_read(expressions: Sequence[Expression], offered: Sequence[str]) -> dict[str, set[str]]:
    """What each expression reads beyond the prices.

    A pattern of names is taken to read all the earlier expressions, and those of `offered` that it matches.
    """
    always, found = [*_KEYS, *PRICE_COLUMNS], dict[str, set[str]]()
    for expression in expressions:
        with _reported(expression, always):
            names, waiting = set[str](), [_built(expression)]
        while waiting:
            part = waiting.pop()
            waiting += (inputs := part.meta.pop())
            names.update(part.meta.root_names())
            if not inputs and part.meta.has_multiple_outputs():
                names.update(found)
                with suppress(pl.exceptions.PolarsError):  # Running it will say what is missing.
                    names.update(pl.DataFrame(schema=[*{*always, *found, *offered}]).select(part).columns)
        found[expression.name] = names.difference(always)
    return found


def expression_features(
    expressions: Sequence[Expression],
    market: Market,
    eligible: Bools | None = None,
    columns: Mapping[str, Floats] | None = None,
    groups: Mapping[str, tuple[Ints, Sequence[str]]] | None = None,
    bars: int | None = None,
) -> Iterator[tuple[str, Floats]]:
    """Each expression's values as a (dates, symbols) matrix.

    Args:
        eligible: the names that a date's expressions see; by default all with a price. A file holds names
            that join its index later, so a rank among all of them would know who will.
        columns: further (dates, symbols) matrices that they may read.
        groups: text columns that they may read, as codes of that shape and the name of each code.
        bars: use only the first so many, to try the expressions out.
    """
    if not expressions:
        return
    listed = np.maximum.accumulate(np.isfinite(market.close), axis=0).T
    if bars is not None:
        listed[:, bars:] = False
    symbol, bar = np.nonzero(listed)
    numbers = {**(columns or {}), **{name: getattr(market, name) for name in PRICE_COLUMNS}}
    frame = pl.DataFrame(
        {
            "timestamp": market.dates[bar],
            "symbol": pl.Series(market.symbols).gather(symbol),
            **{name: matrix.T[listed] for name, matrix in numbers.items() if matrix is not None},
            **{
                name: pl.Series([*labels, None], dtype=pl.String).gather(codes.T[listed])
                for name, (codes, labels) in (groups or {}).items()
            },
        },
        nan_to_null=True,
    )
    ranked = (np.isfinite(market.close) if eligible is None else eligible).T[listed]
    for expression in expressions:
        rows = ranked if expression.over == "timestamp" else slice(None)
        values = np.full(len(frame), np.nan)
        values[rows] = _evaluate(expression, frame.filter(ranked) if rows is ranked else frame)
        values[np.isinf(values)] = np.nan
        frame = frame.with_columns(pl.Series(expression.name, values, nan_to_null=True))
        matrix = np.full(market.close.shape, np.nan)
        matrix[bar, symbol] = values
        yield expression.name, matrix


def _evaluate(expression: Expression, frame: pl.DataFrame) -> Floats:
    if expression.name in (*_KEYS, *PRICE_COLUMNS):
        raise InputError(
            f"The feature '{expression.name}' has the name of a price column. Rename the function."
        )
    with _reported(expression, frame.columns):
        value = _built(expression).over(expression.over).cast(pl.Float64).alias(expression.name)
        return frame.with_columns(value)[expression.name].to_numpy()


def _built(expression: Expression) -> pl.Expr:
    built = expression.build()
    if not isinstance(built, pl.Expr):
        raise TypeError(f"it returned {type(built).__name__}")
    return built


@contextmanager
def _reported(expression: Expression, columns: Sequence[str]) -> Iterator[None]:
    """Keeps what the user's code prints off the standard output, and names the feature that failed."""
    try:
        with redirect_stdout(sys.stderr):
            yield
    except (Exception, pl.exceptions.PanicException) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(
            f"The feature '{expression.name}' failed: {type(error).__name__}: {cause}. It must take no argument "
            f"and return a numeric polars expression over the columns {', '.join(columns)}, feature files' "
            "columns, groups and built-in features."
        ) from error
