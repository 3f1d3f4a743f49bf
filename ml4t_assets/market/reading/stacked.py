"""Kenneth French's files: a preamble, then one or more titled tables whose column of dates has no header."""

import re

from ml4t_assets.errors import InputError, suggest
from ml4t_assets.findings import Finding
from ml4t_assets.market.reading.schema import TIMESTAMP, plain
from ml4t_assets.market.reading.settings import how_to_set

MISSING_CODES = (-99.99, -999.0)

_TABLE = re.compile(r"^ *(,[^\n]*)\n((?: *\d{4,8} *,[^\n]*(?:\n|$))+)", re.MULTILINE)
_MONTH_OR_DAY = re.compile(r" *(?:19|20)\d\d(?:0[1-9]|1[0-2])(?:[0-3]\d)? *,")
_MISSING = re.compile(r"(?<=,) *-(?:99\.99|999(?:\.0*)?) *(?=,|$)", re.MULTILINE)
_PREAMBLE = 20_000  # characters


def one_table(text: str, name: str, title: str | None) -> tuple[str, list[Finding]]:
    """The text with only its first table, or the one whose title has `title` in it. Lines keep their numbers.

    Text in any other layout is returned as it is.
    """
    first = _TABLE.search(text[:_PREAMBLE])
    if (
        not first
        or not _MONTH_OR_DAY.match(first[2])
        or set(map(plain, first[1].split(","))) & set(TIMESTAMP.headers)
    ):
        return text, []
    tables = list(_TABLE.finditer(text))
    starts = [0, *(table.end() for table in tables)]
    above = [text[start : table.start()].strip() for start, table in zip(starts, tables, strict=False)]
    titles = [lines.rpartition("\n")[2].strip(", ") for lines in above]
    # One table that blank lines, a repeated header or a damaged row cut into pieces is left whole.
    if not all(titles[1:]) or re.search(r"(?m)^ *\d{4}.*,", "\n".join([*above[1:], text[starts[-1] :]])):
        return text, []
    fitting = [at for at, words in enumerate(titles) if plain(title or "") in plain(words)]
    if not fitting:
        raise InputError(
            f"{name} has no table whose title has '{title}' in it. {suggest(title or '', titles)}"
        )
    chosen, findings = tables[fitting[0]], []
    if len(tables) > 1 and title is None:
        message = (
            f"{name} stacks {len(tables)} tables, and the first is read. "
            f"Choose another by its title, as in {how_to_set('sheet', titles[1])}."
        )
        findings.append(Finding("stacked_tables", len(tables), message))
    padding = "\n" * text.count("\n", 0, chosen.start(1))
    return f"{padding}date{chosen[1]}\n{_MISSING.sub('', chosen[2])}", findings
