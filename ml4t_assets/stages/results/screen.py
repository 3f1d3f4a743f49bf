"""Each feature on its own, against the primary label."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar

from ml4t_assets.engine.artifact import Artifact
from ml4t_assets.engine.asset import Asset
from ml4t_assets.engine.context import RunContext
from ml4t_assets.evaluation.screen import FeatureIc, delayed, screen_features
from ml4t_assets.progress import Advance
from ml4t_assets.stages.data.folds import Folds
from ml4t_assets.stages.data.panels import Keys
from ml4t_assets.stages.results.facts import typed
from ml4t_assets.study.configs import Coverage
from ml4t_assets.study.definition import Definition
from ml4t_resources.store import Contents

DELAY_BARS = (1, 5, 21, 63)


def declare(study: Definition) -> Iterator[Asset]:
    yield Asset(
        "feature_screen",
        "results",
        "Each feature's own IC on the validation rows, and how fast it decays.",
        Screen,
        _screen,
        inputs={"folds": "folds"},
        settings={"primary": study.spec.labels[0]},
    )


@dataclass(eq=False)
class Screen(Artifact):
    """It uses the rows that models are validated on. Decay is the IC of a feature acted on so many bars late."""

    kind: ClassVar[str] = "screen"
    is_data: ClassVar[bool] = True

    keys: Keys

    def identity(self) -> Any:
        return [self.keys, self.keys.panel.features]

    def on(self, keys: Keys) -> "Screen":
        """The same features, against the label of other keys."""
        return replace(self, keys=keys)

    def found(self) -> list[FeatureIc]:
        return [typed(FeatureIc, each) for each in self.read().facts["features"]]

    def build(self, folder: Path) -> Contents:
        panel, rows, grid = self.keys.panel, self.keys.rows, self.keys.panel.grid
        later = {
            steps * grid.bars_per_step: delayed(grid.step, grid.symbol, panel.label.value, steps)[rows]
            for steps in sorted({grid.steps_in(bars) for bars in DELAY_BARS})
        }
        names, span = panel.features.names, slice(int(rows[0]), int(rows[-1]) + 1)

        def column(name: str, advance: Advance) -> tuple[str, Any]:
            advance(1, name)
            return name, panel.features.values([name], span)[rows - span.start, 0]

        with self.context.progress.task("Screening features", len(names)) as advance:
            columns = (column(name, advance) for name in names)
            found = screen_features(grid.step[rows], columns, self.keys.actual, panel.horizon_steps, later)
        summary = {"features": len(found), "significant": sum(feature.significant for feature in found)}
        return Contents({"features": found, "summary": summary})


def _screen(context: RunContext, folds: Mapping[str, Folds], primary: str) -> Screen:
    panel = folds[primary].panel
    return Screen(context, folds[primary].keys(panel, Coverage(panel.features.sample)))
