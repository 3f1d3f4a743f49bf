"""How a study and its results display in a notebook."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, fields, is_dataclass
from typing import Any, ClassVar

from markupsafe import Markup, escape

_ROWS_SHOWN = 12


class Displayed:
    """Shows a dataclass's fields as a table. Those in `_shown_first` lead it."""

    _shown_first: ClassVar[tuple[str, ...]] = ()

    def _repr_html_(self) -> str:
        assert is_dataclass(self)
        names = dict.fromkeys([*self._shown_first, *(each.name for each in fields(self))])
        return html_table(type(self).__name__, {name: getattr(self, name) for name in names})


def html_table(title: str, values: Mapping[str, Any]) -> str:
    """A row for each value that is not empty. All text is escaped."""
    kept = {name.replace("_", " "): value for name, value in values.items() if _has_content(value)}
    return str(Markup("<strong>{}</strong>{}").format(title, _table((), list(kept.items()), len(kept))))


def _has_content(value: Any) -> bool:
    return value is not None and not (isinstance(value, Mapping | Sequence) and not len(value))


def _cell(value: Any) -> Markup:
    if is_dataclass(value) and not isinstance(value, type):
        value = asdict(value)
    if hasattr(value, "to_dicts"):  # A frame by date, of which the latest rows matter most.
        value = value.reverse().to_dicts()
    if isinstance(value, float):
        return escape(f"{value:,.0f}" if abs(value) >= 1e4 else f"{value:.4g}")
    if isinstance(value, Mapping):
        return _table((), list(value.items()))
    if isinstance(value, list | tuple):
        rows = [asdict(each) if is_dataclass(each) and not isinstance(each, type) else each for each in value]
        if rows and all(isinstance(row, Mapping) for row in rows):
            return _table(list(rows[0]), [list(row.values()) for row in rows])
        return _table((), [[row] for row in rows])
    return escape("" if value is None else value)


def _table(header: Sequence[str], rows: Sequence[Sequence[Any]], most: int = _ROWS_SHOWN) -> Markup:
    cell = Markup('<td style="text-align:left;vertical-align:top">{}</td>')
    lines = [Markup("").join(Markup("<th>{}</th>").format(name) for name in header)] if header else []
    lines += [Markup("").join(cell.format(_cell(value)) for value in row) for row in rows[:most]]
    lines += [cell.format(f"and {len(rows) - most:,} more")] if len(rows) > most else []
    return Markup("<table>{}</table>").format(
        Markup("").join(Markup("<tr>{}</tr>").format(each) for each in lines)
    )
