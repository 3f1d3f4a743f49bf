"""An artifact's summary as the UI shows it: rounded figures, tables, and links that open."""

import math
from collections.abc import Mapping
from datetime import date
from pathlib import Path
from typing import Any

import dagster as dg

DIGITS = 4


def metadata_of(summary: Mapping[str, Any]) -> dict[str, Any]:
    """A page becomes a link relative to the UI, so that it opens through a tunnel too. `file` is its path."""
    metadata: dict[str, Any] = {}
    for name, value in summary.items():
        if isinstance(value, Path) and value.suffix == ".html":
            metadata[name] = dg.MetadataValue.url(f"/reports/{value.name}")
            metadata["file"] = dg.MetadataValue.path(value)
        elif isinstance(value, Path):
            metadata[name] = dg.MetadataValue.path(value)
        elif isinstance(value, list | tuple):
            metadata[name] = _list(value)
        else:
            metadata[name] = "undefined" if value is None else _rounded(value)
    return metadata


def _list(items: list[Any] | tuple[Any, ...]) -> Any:
    if not (items and all(isinstance(item, Mapping) for item in items)):
        return ", ".join(str(_rounded(item)) for item in items) or "none"
    names = list(dict.fromkeys(name for row in items for name in row))
    rows = [{name: _cell(row.get(name)) for name in names} for row in items]
    kinds = {name: next((type(row[name]) for row in rows if row[name] is not None), str) for name in names}
    columns = [
        dg.TableColumn(name, "string" if kind is str else kind.__name__) for name, kind in kinds.items()
    ]
    return dg.MetadataValue.table([dg.TableRecord(row) for row in rows], dg.TableSchema(columns))


def _cell(value: Any) -> Any:
    return _rounded(value) if value is None or isinstance(value, int | float) else str(value)


def _rounded(value: Any) -> Any:
    """Whole units are kept, so that a sum of money stays exact."""
    if isinstance(value, float) and value and math.isfinite(value):
        return round(float(value), max(DIGITS - 1 - math.floor(math.log10(abs(value))), 0))
    return value.isoformat() if isinstance(value, date) else value
