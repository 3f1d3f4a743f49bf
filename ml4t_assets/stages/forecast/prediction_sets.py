"""Prediction sets: one checkpoint's forecasts over all the folds of a split, with their metrics."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from safetensors.numpy import load_file, save_file

from ml4t_assets.arrays import Floats, Ints
from ml4t_assets.engine.artifact import Artifact, plain
from ml4t_assets.engine.asset import Asset, Check
from ml4t_assets.engine.context import RunContext, once_per_run, resolve_device
from ml4t_assets.errors import FitError
from ml4t_assets.evaluation.errors import r_squared
from ml4t_assets.evaluation.ic import RankedLabel
from ml4t_assets.evaluation.summary import summarise_ic
from ml4t_assets.folds import Fold
from ml4t_assets.panel.rows import Eligibility
from ml4t_assets.stages.data.features import all_feature_code
from ml4t_assets.stages.data.folds import Folds
from ml4t_assets.stages.data.panels import Keys, Panel, panel_key
from ml4t_assets.stages.forecast.derived import Blend, Lookup
from ml4t_assets.stages.forecast.fits import Fit, fits_behind, model_code
from ml4t_assets.stages.forecast.forecasts import Forecasts
from ml4t_assets.study.configs import Config, Ensemble, Trained
from ml4t_assets.study.definition import Definition
from ml4t_resources.digests import digest
from ml4t_resources.store import Contents

DAILY_IC = "daily_ic.safetensors"
_SUMMARY = (
    "ic_daily_mean",
    "ic_t_hac",
    "ic_n_days",
    "full_coverage",
    "n_rows",
    "eligibility",
    "training_hash",
)


def set_keys(config: Config) -> list[str]:
    """The asset key of each of a configuration's checkpoints."""
    return [f"{config.family}/{config.set_name(checkpoint)}" for checkpoint in config.checkpoints]


def declare(study: Definition) -> Iterator[Asset]:
    rule = "There is one finite forecast for each key that the plan declared, and no other."
    for config in study.configs:
        kind = config.kind if isinstance(config, Trained) else None
        neural, seeded = bool(kind and kind.neural), bool(kind and kind.seeded)
        members = config.members if isinstance(config, Ensemble) else ()
        words = ", ".join(f"{name}={value}" for name, value in config.describe().items() if name != "members")
        inputs = {"panel": panel_key(config.sample), "folds": "folds"}
        settings = {
            "seed": study.spec.seed if seeded else 0,
            "device": study.spec.device if neural else "cpu",
        }
        for slot, (key, checkpoint) in enumerate(zip(set_keys(config), config.checkpoints, strict=True)):
            at = f" at checkpoint {checkpoint}" if checkpoint else ""
            yield Asset(
                key,
                config.family,
                f"Out-of-sample forecasts of {config.name}{at}, on every fold. Settings: `{words}`.",
                PredictionSet,
                _validation_set,
                inputs={**inputs, "members": [key for member in members for key in set_keys(member)]},
                settings={"config": config, "slot": slot, **settings},
                also=_code_of(config),
                by_label=True,
                phase="predictions",
                step=study.group_name(config.family, config.sample) + "_networks" * neural,
                neural=neural,
                checks=[Check("coverage", rule, PredictionSet.coverage_faults)],
            )


@dataclass(eq=False)
class TrainingRun:
    """One configuration on one label over the folds of a split.

    Attributes:
        eligibility: the keys that the plan declared, if it declared any.
    """

    config: Config
    split: str
    keys: Keys
    forecasts: Sequence[Forecasts]
    eligibility: Eligibility | None = None
    sets: list["PredictionSet"] = field(init=False)

    def __post_init__(self) -> None:
        self.sets = [PredictionSet(self.keys.context, self, each) for each in self.forecasts[0].checkpoints]

    @cached_property
    def hash(self) -> str:
        return digest([self.keys.hash, [each.hash for each in self.forecasts]])

    @property
    def label(self) -> str:
        return self.keys.panel.label_name

    @property
    def in_label_units(self) -> bool:
        """Whether its forecasts are returns, so that R² means something."""
        return isinstance(self.config, Trained) and self.config.settings.in_label_units()

    @property
    def device(self) -> str:
        """Where its own model runs."""
        return next((fit.device for fit in fits_behind(self.forecasts) if fit.config is self.config), "cpu")

    @cached_property
    def causes(self) -> dict[str, str]:
        """A digest of each thing that can make it stale, by the words that a plan uses for it."""
        panel, fits = self.keys.panel, list(fits_behind(self.forecasts))
        snapshot = panel.snapshot.identity()
        read = sorted({*self.config.coverage.signals, *(name for fit in fits for name in fit.features)})
        causes = {
            "prices": snapshot["prices"],
            "universe": [snapshot["members"], snapshot["universe"]],
            "features": [read, panel.features.recipe_of(read)],
            "feature code": all_feature_code(),
            "label": [panel.identity()[1:], Panel.code()],
            "folds": self.keys.folds,
            "rows covered": panel.coverage_identity(self.config.coverage),
            "settings": self.config.describe(),
            "model code": sorted({model_code(fit.config) for fit in fits}),
            "seed": sorted({fit.seed for fit in fits if fit.config.kind.seeded}),
            "device": sorted({fit.device for fit in fits}),
        }
        if exposures := {digest(plain(fit.exposures)) for fit in fits if fit.config.neutral}:
            causes["groups or benchmark"] = sorted(exposures)
        return {cause: digest(plain(value)) for cause, value in causes.items()}

    def values(self) -> Floats:
        """Shape (checkpoints, keys)."""
        return _values(self)


@dataclass(eq=False)
class PredictionSet(Artifact):
    """It holds the daily IC. The forecasts themselves stay with their folds, and the keys with `Keys`."""

    kind: ClassVar[str] = "predictions"

    training: TrainingRun
    checkpoint: int | None

    def identity(self) -> Any:
        return [self.training.hash, self.checkpoint]

    @property
    def title(self) -> str:
        return self.training.config.set_name(self.checkpoint)

    @property
    def slot(self) -> int:
        return self.training.forecasts[0].checkpoints.index(self.checkpoint)

    @property
    def forecasts(self) -> Sequence[Forecasts]:
        return self.training.forecasts

    def values(self) -> Floats:
        return self.training.values()[self.slot]

    def summary(self) -> Mapping[str, Any]:
        return {"model": self.title, "label": self.training.label, **super().summary()}

    def coverage_faults(self) -> list[str]:
        """How its stored forecasts differ from the keys that it owes."""
        stored, owed = self.training.keys.read().facts["eligibility"], self.training.eligibility
        self.read()
        scores = self.values()
        faults = {
            "keys other than the plan's": owed is not None and stored["digest"] != owed.digest,
            f"{len(scores):,} forecasts for {stored['rows']:,} keys": len(scores) != stored["rows"],
            "forecasts that are not finite": not np.isfinite(scores).all(),
        }
        return [fault for fault, found in faults.items() if found]

    @property
    def metrics(self) -> Mapping[str, Any]:
        """Its row in the registry, with `folds` and `fold_ic` besides."""
        return self.read().facts["rows"]["prediction_sets"][0]

    def daily_ic(self) -> tuple[Ints, Floats]:
        """The steps of the decision calendar, and the IC on each."""
        arrays = load_file(self.read().folder / DAILY_IC)
        return arrays["steps"], arrays["ic"]

    def columns(self) -> Mapping[str, Any]:
        config = self.training.config
        return {
            "label": self.training.label,
            "family": config.family,
            "config": config.name,
            "sample": config.sample,
        }

    def build(self, folder: Path) -> Contents:
        training, keys = self.training, self.training.keys
        eligibility = keys.make().facts["eligibility"]
        scores = self.values()
        declared = training.eligibility.digest if training.eligibility else eligibility["digest"]
        if declared != eligibility["digest"] or len(scores) != eligibility["rows"]:
            raise FitError(
                f"'{self.title}' on {training.label} does not have the keys that its plan declared."
            )
        ranked = _ranked(keys)
        daily_ic = ranked.daily_ic(scores[None])[0]
        save_file({"steps": ranked.steps, "ic": daily_ic}, folder / DAILY_IC)
        fold_of_step = keys.fold[np.searchsorted(keys.panel.grid.step[keys.rows], ranked.steps)]
        shared = {"training_hash": training.hash, "split": training.split}
        row = {
            **shared,
            "prediction_hash": self.hash,
            "checkpoint": self.checkpoint,
            "complete": True,
            "eligibility": eligibility["digest"],
            "n_rows": len(scores),
            **vars(
                summarise_ic(daily_ic, ranked.steps, fold_of_step, ranked.offered, keys.panel.horizon_steps)
            ),
            **self._errors(scores),
        }
        run = {"device": training.device, "code_version": _code_of(training.config)}
        spec = json.dumps(plain(training.config.describe()))
        rows = {
            "prediction_sets": [row],
            "training_runs": [shared | run | {"spec": spec}],
            "parts": self._parts(),
        }
        facts = {"rows": rows, "causes": training.causes, "summary": {name: row[name] for name in _SUMMARY}}
        return Contents(facts, [keys.ref, *(each.ref for each in training.forecasts)])

    def _errors(self, scores: Floats) -> dict[str, Any]:
        keys, facts = self.training.keys, [each.make().facts for each in self.training.forecasts]
        errors = {}
        if self.training.in_label_units:
            sizes = [len(rows) for rows in keys.by_fold]
            means = np.repeat([fold.get("train_mean", np.nan) for fold in facts], sizes)
            errors = {
                "r2_zero": r_squared(keys.actual, scores),
                "r2_mean": r_squared(keys.actual, scores, means),
            }
        for name in ("auc", "log_loss"):
            by_fold = [fold[name][self.slot] for fold in facts if fold.get(name) and fold[name][self.slot]]
            errors[name] = float(np.mean(by_fold)) if by_fold else np.nan
        return errors

    def _parts(self) -> list[dict[str, Any]]:
        """Where each fold's forecasts lie, for the registry's `predictions` view."""
        keys = self.training.keys
        sizes = [len(rows) for rows in keys.by_fold]
        shared = {"prediction_hash": self.hash, "keys_hash": keys.hash, "slot": self.slot}
        return [
            {
                **shared,
                "forecasts_hash": each.hash,
                "shift": sum(sizes[:position]) - self.slot * sizes[position],
            }
            for position, each in enumerate(self.training.forecasts)
        ]


def _code_of(config: Config) -> str:
    return model_code(config) if isinstance(config, Trained) else Blend.code()


def _validation_set(
    context: RunContext, label: str, members: Sequence[PredictionSet], slot: int, **given: Any
) -> PredictionSet:
    runs = tuple(dict.fromkeys(member.training for member in members))
    return _validation_run(context, members=runs, **given).sets[slot]


@once_per_run
def _validation_run(
    context: RunContext,
    *,
    config: Config,
    panel: Panel,
    folds: Folds,
    members: tuple[TrainingRun, ...],
    seed: int,
    device: str,
) -> TrainingRun:
    def on_fold(position: int, fold: Fold) -> Forecasts:
        shared = (panel, fold, config.checkpoints)
        if isinstance(config, Trained):
            columns, resolved = config.columns(panel.features.names), resolve_device(context, device)
            return Fit(context, config, *shared, columns, folds.embargo, seed, resolved)
        if isinstance(config, Ensemble):
            by_fold = list(zip(*(member.forecasts for member in members), strict=True))
            return Blend(context, config, *shared, by_fold[position], by_fold * (config.weights == "fitted"))
        return Lookup(context, config, *shared)

    forecasts = [on_fold(position, fold) for position, fold in enumerate(folds.folds)]
    keys, owed = folds.keys(panel, config.coverage), folds.owed[str(config.coverage)]
    return TrainingRun(config, "validation", keys, forecasts, owed)


# A configuration's checkpoints, and a label's configurations, are worked through one after another.
@lru_cache(maxsize=2)
def _values(training: TrainingRun) -> Floats:
    return np.concatenate([each.values() for each in training.forecasts], axis=1)


@lru_cache(maxsize=2)
def _ranked(keys: Keys) -> RankedLabel:
    return RankedLabel(keys.panel.grid.step[keys.rows], keys.actual)
