"""The published weights: a file for each day, which is never replaced. A revision is another file beside it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from itertools import count
from pathlib import Path

import polars as pl

from ml4t_assets.live.weights import Advice
from ml4t_assets.market.wording import some
from ml4t_resources.files import locked, replacing
from ml4t_resources.workspace import Workspace

SCHEMA = pl.Schema(
    {
        "timestamp": pl.Date,
        "symbol": pl.String,
        "weight": pl.Float64,
        "score": pl.Float32,
        "rebalance": pl.Boolean,
    }
)
# Weights that differ by less than this are the same.
TOLERANCE = 1e-6
_METADATA = "ml4t"
_FILE = re.compile(r"(\d{4}-\d\d-\d\d)(?:\.rev(\d+))?\.parquet")


class PublishedAdvice(Advice):
    """Advice as it was published. A file of an earlier release has only the fields without a default.

    Attributes:
        strategy: the same for all the days of one model, label and portfolio rule.
        backfilled: the prices already had a later bar.
    """

    strategy: str = ""
    backfilled: bool = False


@dataclass(frozen=True)
class Version:
    """One of a day's files."""

    file: Path
    advice: PublishedAdvice


class Record:
    """The folder of one study's weights. A file in it that `score` did not write is left alone."""

    def __init__(self, workspace: Workspace, name: str) -> None:
        self.folder = workspace.root / "weights" / name
        self._lock = workspace.root / "locks" / f"weights-{name}"

    def days(self) -> dict[date, list[Version]]:
        """Every published day in order, with its versions, the first first."""
        days: dict[date, list[Version]] = {}
        for version in self._versions("*"):
            days.setdefault(version.advice.as_of, []).append(version)
        return days

    def as_traded(self) -> list[PublishedAdvice]:
        """For each day, the last version that came before the next bar did, or else the first."""
        return [
            next((each for each in reversed(versions) if not each.advice.backfilled), versions[0]).advice
            for versions in self.days().values()
        ]

    def add(self, advice: PublishedAdvice) -> tuple[Path, str | None]:
        """Publish a day, unless its latest version says the same. Gives its file, and what was revised."""
        with locked(self._lock):
            versions = list(self._versions(f"{advice.as_of}*"))
            changes = _changes(versions[-1].advice, advice) if versions else ""
            if versions and not changes:
                return versions[-1].file, None
            first = _number(versions[-1].file) + 1 if versions else 1
            files = (self.folder / f"{advice.as_of}{f'.rev{n}' * (n > 1)}.parquet" for n in count(first))
            file = next(each for each in files if not (each.exists() or each.is_symlink()))
            with replacing(file) as partial:
                _table(advice).write_parquet(partial, metadata={_METADATA: advice.model_dump_json()})
        if not versions:
            return file, None
        return file, (
            f"The weights of {advice.as_of} are revised: {changes}. They are saved as {file.name}, "
            f"and {versions[-1].file.name} is kept."
        )

    def _versions(self, pattern: str) -> Iterator[Version]:
        files = [file for file in self.folder.glob(pattern) if _FILE.fullmatch(file.name)]
        for file in sorted(files, key=lambda file: (file.name[:10], _number(file))):
            if advice := _read(file):
                yield Version(file, advice)


def _number(file: Path) -> int:
    return int(file.suffixes[0].removeprefix(".rev")) if len(file.suffixes) > 1 else 1


def _table(advice: Advice) -> pl.DataFrame:
    rows = [
        (advice.as_of, symbol, weight, advice.scores.get(symbol), advice.rebalance)
        for symbol, weight in advice.weights.items()
    ]
    return pl.DataFrame(rows, SCHEMA, orient="row")


def _read(file: Path) -> PublishedAdvice | None:
    """None for a file that is not ours."""
    try:
        with file.open("rb") as stream:
            text = pl.read_parquet_metadata(stream).get(_METADATA)
        if text:
            return PublishedAdvice.model_validate_json(text)
        table, day = pl.read_parquet(file, glob=False), date.fromisoformat(file.name[:10])
    except (OSError, ValueError, pl.exceptions.PolarsError):
        return None
    if table.schema != SCHEMA:
        return None
    weights, rebalance = dict(table.select("symbol", "weight").rows()), table["rebalance"].any()
    return PublishedAdvice(as_of=day, scored_on=day, weights=weights, rebalance=rebalance)


def _changes(old: PublishedAdvice, new: PublishedAdvice) -> str:
    """How new advice differs from the old, in words, or nothing."""
    gaps = {
        name: new.weights.get(name, 0) - old.weights.get(name, 0) for name in {*old.weights, *new.weights}
    }
    moved = sorted(
        (name for name in gaps if abs(gaps[name]) > TOLERANCE), key=lambda name: (-abs(gaps[name]), name)
    )
    cases = (
        f"{name} from {old.weights.get(name, 0):.2%} to {new.weights.get(name, 0):.2%}" for name in moved
    )
    changes = {
        some(cases): bool(moved),
        f"it is {'now' if new.rebalance else 'no longer'} a rebalance date": old.rebalance != new.rebalance,
        "the overlay's exits differ": bool(old.strategy)
        and (old.exits, old.closed) != (new.exits, new.closed),
    }
    return "; ".join(words for words, applies in changes.items() if applies)
