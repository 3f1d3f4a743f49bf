"""The causal estimate of a study. It enters no population and no selection."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from ml4t_assets.causal.settings import CausalSettings
from ml4t_assets.engine.artifact import Artifact, plain
from ml4t_assets.engine.asset import Asset
from ml4t_assets.engine.context import RunContext
from ml4t_assets.errors import InputError
from ml4t_assets.progress import by_share
from ml4t_assets.stages.data.folds import Folds
from ml4t_assets.stages.data.panels import Panel
from ml4t_assets.stages.data.prices import Prices
from ml4t_assets.study.definition import Definition
from ml4t_resources.store import Contents


def declare(study: Definition) -> Iterator[Asset]:
    spec = study.spec
    if spec.causal:
        yield Asset(
            "causal",
            "results",
            f"The causal effect of `{spec.causal.treatment}` on the primary label.",
            Causal,
            _causal,
            inputs={"prices": "prices", "folds": "folds"},
            settings={"primary": spec.labels[0], "settings": spec.causal, "seed": spec.seed},
        )


@dataclass(eq=False)
class Causal(Artifact):
    """Its facts have `effect`: the estimate's fields, or None if the data allow none, with the `reason`."""

    kind: ClassVar[str] = "causal"

    panel: Panel
    settings: CausalSettings
    buffer: int
    embargo: int
    seed: int

    def identity(self) -> Any:
        return [super().identity(), self.panel.features]

    def columns(self) -> Mapping[str, Any]:
        return {"outcome": self.panel.label_name}

    def build(self, folder: Path) -> Contents:
        from ml4t_assets.causal.dml import estimate_effect

        panel, settings, grid = self.panel, self.settings, self.panel.grid
        values = panel.features.values([settings.treatment, *settings.confounders]).astype(np.float64)
        with self.context.progress.task(f"Causal effect of {settings.treatment}") as advance:
            try:
                effect = estimate_effect(
                    grid.step,
                    grid.symbol,
                    panel.clear_steps(np.arange(len(grid)), self.embargo),
                    panel.label.value,
                    values[:, 0],
                    values[:, 1:],
                    horizon=panel.horizon_steps,
                    block=grid.steps_in(max(self.buffer, settings.window)),
                    placebos=settings.placebos,
                    seed=self.seed,
                    progress=by_share(advance),
                )
            except InputError as error:
                self.context.progress.note(f"There is no causal estimate. {error}")
                return Contents({"effect": None, "reason": str(error), "summary": {"skipped": str(error)}})
        row = {name: value for name, value in plain(effect).items() if name != "placebo_t"}
        row |= {
            "causal_hash": self.hash,
            "treatment": settings.treatment,
            "confounders": settings.confounders,
        }
        summary = {
            name: row[name] for name in ("effect", "se_hac", "p_hac", "p_placebo", "naive_slope", "n_obs")
        }
        facts = {"effect": effect, "treatment_sd": np.nanstd(values[:, 0]), "summary": summary}
        return Contents(facts | {"rows": {"causal_results": [row]}})


def _causal(
    context: RunContext,
    prices: Prices,
    folds: Mapping[str, Folds],
    primary: str,
    settings: CausalSettings,
    seed: int,
) -> Causal:
    return Causal(context, folds[primary].panel, settings, prices.plan.buffer, folds[primary].embargo, seed)
