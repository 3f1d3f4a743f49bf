"""The days that a study can be scored on, and their weights."""

from datetime import date
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from ml4t_assets import live
from ml4t_assets.engine.history import published
from ml4t_assets.errors import Ml4tError
from ml4t_assets.study.definition import Definition


def is_deployed(workspace: Path, study: Definition) -> bool:
    return False


class Given(NamedTuple):
    hash: str
    summary: dict[str, Any]


class Scorer(live.Scorer):
    @cached_property
    def days(self) -> list[date]:
        bars = range(self.first_bar, len(self.dates))
        return [self.dates[bar].item() for bar in bars if not self.is_nearly_empty(bar)]

    def published_days(self) -> set[date]:
        slots = published(self.workspace.journal, live.live_name(self.study))
        return {date.fromisoformat(slot.partition(":")[2]) for slot in slots if ":" in slot}

    def publish(self, day: date) -> Given:
        if not self.is_selected:
            raise Ml4tError(f"{self.study.name} has not been run as it now stands. Run it first.")
        weights = self.score(self.bar_of(day))
        summary = {"file": self.file(weights.bar), "model": weights.refits.selected.title}
        summary |= {"strategy": weights.chosen.strategy.describe()}
        return Given(weights.hash, summary | weights.advice.model_dump(mode="json"))
