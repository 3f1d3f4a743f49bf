"""Walk-forward folds and the holdout cut. Every length counts bars of the market calendar."""

from dataclasses import dataclass, replace
from datetime import date
from typing import Literal, Self

import numpy as np
from pydantic import Field, PositiveInt, model_validator

from ml4t_assets.arrays import Dates
from ml4t_assets.errors import InputError
from ml4t_assets.market.calendar import bars_per_year
from ml4t_assets.settings import Settings

MAX_FOLDS = 500
USUAL_FOLDS = 8
# A refit forecasts its last few training-side bars, so that the stored model can be checked against them.
PROBE_BARS = 10


class FoldSettings(Settings):
    """What is left out is fitted to the data."""

    count: int | None = Field(None, ge=1, le=MAX_FOLDS, description="How many folds.")
    train: PositiveInt | Literal["expanding"] | None = Field(None, description="Bars of training, at most.")
    validation: PositiveInt | None = Field(None, description="Bars in each validation block.")
    embargo: int = Field(1, ge=0, description="Bars from a training label's end to the start of validation.")
    take: PositiveInt | None = Field(None, description="Keep this many evenly spaced folds.")


class HoldoutSettings(Settings):
    """With neither `start` nor `last`, the holdout is fitted to the data."""

    start: date | None = None
    end: date | None = None
    last: PositiveInt | None = Field(None, description="Hold out this many bars at the end of the data.")

    @model_validator(mode="after")
    def _check_bounds(self) -> Self:
        if self.start and self.last:
            raise ValueError("give `start` or `last`, not both, as in holdout={last: 504}.")
        if self.start and self.end and self.end < self.start:
            raise ValueError(f"`end` ({self.end}) is before `start` ({self.start}).")
        return self


@dataclass(frozen=True)
class Fold:
    """Train on the decisions from `train_from` to `train_to` whose labels end by `settled_by`, and forecast
    those from `first` to `last`. All are bars, and all are included."""

    number: int
    train_from: int
    train_to: int
    settled_by: int
    first: int
    last: int


def holdout_bars(dates: Dates, settings: HoldoutSettings | None) -> range:
    """The holdout's bars. Without a holdout, the empty range after the last bar."""
    if settings is None:
        return range(len(dates), len(dates))
    stop = int(np.searchsorted(dates, np.datetime64(settings.end), "right")) if settings.end else len(dates)
    if settings.start:
        start = int(np.searchsorted(dates, np.datetime64(settings.start)))
    else:
        start = stop - settings.last if settings.last else _usual_holdout_start(dates[: max(stop, 1)])
    if start <= 0 or start >= stop:
        side = "before it" if start <= 0 else "in it"
        raise InputError(
            f"The holdout leaves no prices {side}: they run from {dates[0]} to {dates[-1]} ({len(dates)} bars). "
            "Move `holdout` inside that span, give a longer history, or set `holdout: none`."
        )
    return range(start, stop)


def _usual_holdout_start(dates: Dates) -> int:
    """A sixth of the data, at most two years, moved back to a round date so that a new day seldom moves it."""
    year = bars_per_year(dates)
    length = max(1, min(2 * year, len(dates) // 6))
    months = 12 if length >= 2 * year else 3 if length >= year // 2 else 1
    month = dates[-length].astype("datetime64[M]").astype(np.int64) // months * months
    return int(np.searchsorted(dates, np.datetime64(int(month), "M")))


def fitted(settings: FoldSettings, usable: int, year: int, buffer: int) -> FoldSettings:
    """Fill in what the user left out, for `usable` bars of history and labels that span `buffer` bars."""
    first_train = max(min(usable * 2 // 5, 5 * year), 3 * buffer, 36)
    room = usable - first_train
    validation = settings.validation or max(
        min(year, room // (settings.count or 4)), 2 * buffer if settings.count is None else 1
    )
    count = settings.count or min(USUAL_FOLDS, room // validation)
    needed = (
        count * validation + buffer + settings.embargo + 1 if settings.count else first_train + validation
    )
    if usable < needed:
        raise InputError(
            f"Too little history: {max(count, 1)} validation block(s) of {validation} bars and their training "
            f"need {needed} bars before the holdout, and there are {usable} with an eligible name. "
            "Give a longer history, or lower folds.count, folds.validation or the labels' horizons."
        )
    return settings.model_copy(
        update={"count": count, "validation": validation, "train": settings.train or 10 * year}
    )


def walk_forward(settings: FoldSettings, first_bar: int, stop: int) -> list[Fold]:
    """Validation blocks that tile backwards from bar `stop`, each with the training window before it."""
    assert settings.count and settings.validation and settings.train
    folds = []
    for number in range(settings.count):
        first = stop - (settings.count - number) * settings.validation
        train_from = first_bar if settings.train == "expanding" else max(first_bar, first - settings.train)
        last = first + settings.validation - 1
        folds.append(Fold(number, train_from, first - 1, first - settings.embargo, first, last))
    taken = np.linspace(settings.count - 1, 0, min(settings.take or settings.count, settings.count))
    return [folds[number] for number in sorted(np.round(taken).astype(int))]


def refit_fold(stop: int, buffer: int, embargo: int) -> Fold:
    """All history before bar `stop`, less the study's widest `buffer` (lag plus horizon)."""
    settled_by = stop - max(embargo, 1)
    return Fold(0, 0, settled_by - buffer, settled_by, max(stop - PROBE_BARS, 0), stop - 1)


@dataclass(frozen=True)
class RefitPolicy:
    """When a selected model is fitted again from bar `start` on, and on which bars.

    Attributes:
        every: bars between refits. None is a single one, on all history less the study's widest `buffer`.
        train: the bars of each training window, as in validation. None is all history.
    """

    start: int
    every: int | None
    train: int | None
    embargo: int
    buffer: int

    @classmethod
    def of(cls, every: int | str, folds: FoldSettings, start: int, buffer: int) -> "RefitPolicy":
        """`every` is a study's `live.refit_every`, and `folds` are its fitted settings."""
        spacing = every if isinstance(every, int) else None if every == "never" else folds.validation
        return cls(
            start, spacing, folds.train if isinstance(folds.train, int) else None, folds.embargo, buffer
        )

    def in_force(self, bar: int) -> int:
        """The first bar of the model that scores this bar."""
        return bar - (bar - self.start) % self.every if self.every and bar > self.start else self.start

    def training(self, first: int) -> Fold:
        """The fold that fits the model which is in force from bar `first`."""
        if self.every is None:
            return refit_fold(first, self.buffer, self.embargo)
        train_from = max(first - self.train, 0) if self.train else 0
        return replace(refit_fold(first, 0, self.embargo), train_from=train_from)

    def folds(self, first: int, last: int) -> list[Fold]:
        """The bars from `first` to `last`, split by the model that scores them."""
        every = self.every or last + 1
        return [
            replace(
                self.training(refit),
                number=(refit - self.start) // every,
                first=max(refit, first) if refit > self.start else first,
                last=min(refit + every - 1, last),
            )
            for refit in range(self.in_force(first), self.in_force(last) + 1, every)
        ]
