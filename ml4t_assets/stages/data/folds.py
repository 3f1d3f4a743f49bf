"""The walk-forward folds on a label's panel."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from ml4t_assets.engine.artifact import UNHASHED, Artifact, plain
from ml4t_assets.engine.asset import Asset, Check
from ml4t_assets.engine.context import RunContext
from ml4t_assets.folds import Fold
from ml4t_assets.labels.forward_return import horizon_of
from ml4t_assets.panel.rows import Eligibility, span_of, training_rows
from ml4t_assets.stages.data.panels import Keys, Panel, keys_of, panel_key
from ml4t_assets.stages.data.prices import Prices
from ml4t_assets.study.configs import Coverage
from ml4t_assets.study.definition import Definition
from ml4t_resources.store import Contents


def declare(study: Definition) -> Iterator[Asset]:
    folds = study.spec.folds
    # The longest label decides how many folds fit, unless the study says.
    longest = max(horizon_of(label) or 0 for label in study.spec.labels)
    rule = (
        "Training labels end before validation starts, and no validation date or label lies in the holdout."
    )
    yield Asset(
        "folds",
        "data",
        "The walk-forward folds: purged training windows, each followed by its validation block.",
        Folds,
        _folds,
        inputs={"prices": "prices", "panel": panel_key(study.spec.sample)},
        also=[folds, None if folds.count and folds.validation else longest],
        by_label=True,
        phase="predictions",
        checks=[Check("no_fold_reaches_the_holdout", rule, Folds.overreaching)],
    )


@dataclass(eq=False)
class Folds(Artifact):
    """Each fold's dates and sizes after purging.

    Attributes:
        holdout_bar: the holdout's first bar.
        owed: the keys that the plan declared, by `str(coverage)`.
    """

    kind: ClassVar[str] = "folds"
    is_data: ClassVar[bool] = True

    panel: Panel
    folds: tuple[Fold, ...]
    embargo: int
    holdout_bar: int
    owed: Mapping[str, Eligibility] = field(metadata=UNHASHED)

    def keys(self, panel: Panel, coverage: Coverage) -> Keys:
        """The rows of a panel that a model with this coverage must forecast on these folds."""
        return keys_of(self.context, panel, self.folds, coverage)

    def columns(self) -> Mapping[str, Any]:
        return {"label": self.panel.label_name, "sample": self.panel.features.sample}

    def build(self, folder: Path) -> Contents:
        spans = [span_of(self.panel.grid, self.panel.label, fold) for fold in self.folds]
        summary = {
            "folds": len(spans),
            "validation_from": spans[0].val_start,
            "validation_to": spans[-1].val_end,
            "purged_rows": sum(span.purged_rows for span in spans),
            "dates": spans,
        }
        rows = [plain(span) | {"split": "validation"} for span in spans]
        return Contents({"summary": summary, "rows": {"folds": rows}})

    def overreaching(self) -> list[str]:
        """The folds that train on a label of their validation block, or score one of the holdout."""
        grid, label, offenders = self.panel.grid, self.panel.label, []
        for fold in self.folds:
            rows = grid.span(fold.first, fold.last)
            # A label on a name that is halted when the data ends is marked at the last bar.
            ends = np.minimum(label.end[rows], len(grid.dates) - 1)
            scored_until = ends[np.isfinite(label.value[rows])].max(initial=fold.last)
            trained_until = label.end[training_rows(grid, label, fold)].max(initial=0)
            if scored_until >= self.holdout_bar or trained_until + self.embargo > fold.first:
                offenders.append(f"fold {fold.number}")
        return offenders


def _folds(context: RunContext, label: str, prices: Prices, panel: Panel) -> Folds:
    plan = prices.plan
    embargo, holdout_bar = plan.fold_settings.embargo, plan.choices.frozen_from
    return Folds(context, panel, tuple(plan.folds), embargo, holdout_bar, plan.eligibilities)
