"""What a page is built from. Every string in a block is plain text, and is escaped when the page is rendered."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import polars as pl

# A trace or a layout, as plotly takes it.
Plotly = Mapping[str, Any]
Tone = Literal["good", "unclear", "bad", "plain"]


@dataclass(frozen=True)
class Banner:
    """The conclusion, in large type."""

    headline: str
    paragraphs: Sequence[str]
    tone: Tone


@dataclass(frozen=True)
class Text:
    text: str


@dataclass(frozen=True)
class Notes:
    title: str
    items: Sequence[str]
    tone: Tone = "plain"


@dataclass(frozen=True)
class Facts:
    """Short statements, each under its name."""

    facts: Mapping[str, str]


@dataclass(frozen=True)
class Tile:
    label: str
    value: str
    note: str = ""


@dataclass(frozen=True)
class Tiles:
    tiles: Sequence[Tile]


@dataclass(frozen=True)
class Answer:
    question: str
    short: str
    tone: Tone
    detail: str


@dataclass(frozen=True)
class Answers:
    answers: Sequence[Answer]


@dataclass(frozen=True)
class Table:
    """A long table shows its first rows until it is unfolded. The row at `marked` stands out.

    In a `signed` table, figures below zero are in red.
    """

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    note: str = ""
    marked: int | None = None
    signed: bool = False


@dataclass(frozen=True)
class Column:
    """A column of numbers in a `DatedTable`, shown with so many decimals."""

    heading: str
    decimals: int
    percent: bool = False


@dataclass(frozen=True)
class DatedTable:
    """Rows of `timestamp`, `symbol` and each of `columns`. The first of those ranks a date's rows by size.

    Attributes:
        most_rows: what the page may hold. Beyond it, each date but the last keeps only its largest.
        latest: whether a date without rows shows the last one that has some.
    """

    title: str
    rows: pl.DataFrame
    columns: Mapping[str, Column]
    most_rows: int
    latest: bool = False


@dataclass(frozen=True)
class ByDate:
    """Tables for whichever of the ISO `days` the reader picks, at first the last."""

    days: Sequence[str]
    tables: Sequence[DatedTable]


@dataclass(frozen=True)
class Chart:
    """A plotly figure. Plotly reads tags in its labels, so user text in `traces` and `layout` must be `inert`.

    Traces that have a name and one colour make the legend. Without `alt`, the text for those who cannot see
    the chart is worked out from the traces.
    """

    title: str
    traces: Sequence[Plotly]
    layout: Plotly
    note: str = ""
    height: int = 300
    alt: str = ""


@dataclass(frozen=True)
class Columns:
    """Blocks side by side, two to a row, where the window is wide enough."""

    blocks: Sequence["Block"]


@dataclass(frozen=True)
class Tabs:
    """One of several panels at a time, by name. A single panel has no tab, and print shows them all."""

    panels: Mapping[str, Sequence["Block"]]


Block = Banner | Text | Notes | Facts | Tiles | Answers | Table | ByDate | Chart | Columns | Tabs


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]


@dataclass(frozen=True)
class Page:
    """`stamp`, if there is one, is put on the page and on every table and chart."""

    title: str
    subtitle: str
    sections: Sequence[Section]
    stamp: str = ""
