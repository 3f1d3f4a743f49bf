"""What reading gives: a table, and what its user should know about it."""

from dataclasses import dataclass

import polars as pl

from ml4t_assets.findings import Finding
from ml4t_assets.market.wording import CASES, some


@dataclass
class Reading:
    table: pl.DataFrame
    findings: list[Finding]


def first_cases(rows: pl.DataFrame) -> str:
    """The first few rows by symbol and date, for a message: 'A on 2024-03-04, B on 2024-03-05 and others'."""
    names = [name for name in ("symbol", "timestamp", "start") if name in rows.columns]
    cases = [" on ".join(map(str, row)) for row in rows.head(CASES + 1).select(names).rows()]
    return some(cases)


def found(kind: str, rows: pl.DataFrame, what: str) -> list[Finding]:
    """A finding that counts the rows and lists the first of them; none if there are no rows."""
    return (
        [Finding(kind, rows.height, f"{what} ({rows.height:,}): {first_cases(rows)}.")] if rows.height else []
    )
