"""The small artifacts that state what a study's data and folds are."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from ml4t_assets.engine.artifact import Artifact, plain
from ml4t_assets.panel.rows import Span
from ml4t_assets.stages.data.plan import StudyPlan
from ml4t_resources.store import Contents


@dataclass(eq=False)
class Prices(Artifact):
    """The tables before the holdout. No later row can change it."""

    kind: ClassVar[str] = "prices"
    is_data: ClassVar[bool] = True

    plan: StudyPlan

    def identity(self) -> Any:
        return self.plan.validation

    def build(self, folder: Path) -> Contents:
        plan = self.plan
        summary = {"symbols": plan.n_symbols, "from": plan.first_date, "to": plan.validation.until}
        return Contents({"summary": summary | {"columns": ", ".join(plan.fields)}})


@dataclass(eq=False)
class HoldoutPrices(Artifact):
    """The tables to the holdout's end, and the dates of the refit on each label."""

    kind: ClassVar[str] = "prices"
    is_data: ClassVar[bool] = True

    plan: StudyPlan
    sample: str

    def identity(self) -> Any:
        return [self.plan.holdout, self._rows()]

    def build(self, folder: Path) -> Contents:
        plan = self.plan
        assert plan.holdout
        summary = {"from": plan.holdout_start, "to": plan.holdout.until, "bars": plan.holdout_bars}
        return Contents({"summary": summary, "rows": {"folds": self._rows()}})

    def _rows(self) -> list[dict[str, Any]]:
        plan = self.plan
        assert plan.holdout
        shared = {"split": "holdout", "sample": self.sample, "val_rows": None, "scored_rows": None}
        shared |= {"val_start": plan.holdout_start, "val_end": plan.holdout.until}  # type: ignore[dict-item]
        return [
            plain(spans[self.sample][-1]) | shared | {"label": label} for label, spans in plan.spans.items()
        ]


@dataclass(eq=False)
class Folds(Artifact):
    """The walk-forward folds of one label."""

    kind: ClassVar[str] = "folds"
    is_data: ClassVar[bool] = True

    spans: Sequence[Span]
    label: str
    sample: str

    def identity(self) -> Any:
        return self.spans

    def columns(self) -> Mapping[str, Any]:
        return {"label": self.label, "sample": self.sample}

    def build(self, folder: Path) -> Contents:
        first, last = self.spans[0], self.spans[-1]
        summary = {
            "folds": len(self.spans),
            "validation_from": first.val_start,
            "validation_to": last.val_end,
        }
        summary |= {"purged_rows": sum(span.purged_rows for span in self.spans)}
        rows = [plain(span) | {"split": "validation"} for span in self.spans]
        return Contents({"summary": summary, "rows": {"folds": rows}})
