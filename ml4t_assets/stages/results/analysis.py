"""What a label's populations show. It describes, and never selects."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from ml4t_assets.engine.artifact import Artifact
from ml4t_assets.engine.asset import Asset
from ml4t_assets.engine.code_version import code_version
from ml4t_assets.errors import FitError
from ml4t_assets.evaluation.importance import stability
from ml4t_assets.stages.forecast import comparison
from ml4t_assets.stages.forecast.fits import Fit
from ml4t_assets.stages.forecast.populations import Population, by_ic, population_key
from ml4t_assets.stages.forecast.prediction_sets import PredictionSet, TrainingRun
from ml4t_assets.study.configs import Trained
from ml4t_assets.study.definition import Definition
from ml4t_resources.store import Contents

# In a longer menu, only the best configuration of each kind of model is compared in pairs.
MOST_LEADERS = 16
SHOWN_FEATURES = 15
SHOWN_SETS = 50


def declare(study: Definition) -> Iterator[Asset]:
    yield Asset(
        "model_analysis",
        "results",
        "The populations, audited by eligibility group and compared in pairs.",
        Analysis,
        inputs={"populations": [population_key(study, *group) for group in study.groups()]},
        settings={
            "menu": [(each.name, study.group_name(each.family, each.sample)) for each in study.configs]
        },
        by_label=True,
    )


@dataclass(eq=False)
class Analysis(Artifact):
    """Sets with the same eligibility form a group. Across groups, they are only compared on shared rows.

    Its facts have `groups`, `sets`, `leaders`, `pairs`, `ablations`, `importance`, `choices` and `unconverged`.
    """

    kind: ClassVar[str] = "analysis"

    label: str
    populations: Sequence[Population]
    # Each configuration's name and family, in the study's order.
    menu: Sequence[tuple[str, str]]

    @classmethod
    def code(cls) -> str:
        return code_version(cls.__module__, comparison.__name__)

    def identity(self) -> Any:
        return [
            [
                self._family(training),
                [[each.title, each] for each in training.sets],
                self._restriction(training),
            ]
            for training in self._trainings
        ]

    def build(self, folder: Path) -> Contents:
        for population in self.populations:
            population.read()
        groups, leaders = self._audit(), self._leaders()
        numbers = {group["eligibility"]: number for number, group in enumerate(groups, 1)}
        sets = [
            {
                **each.metrics,
                "title": each.title,
                "config": training.config.name,
                "family": self._family(training),
            }
            | {"group": numbers[each.metrics["eligibility"]]}
            for training in self._trainings
            for each in training.sets
        ]
        notes = {training: _notes(training) for training in self._trainings}
        facts = {
            "groups": groups,
            "sets": sets,
            "leaders": [each.title for each in leaders],
            "pairs": [self._pair(a, b) for a, b in combinations(leaders, 2)],
            "ablations": list(self._ablations()),
            "importance": [
                _importance(each.training, notes[each.training])
                for each in leaders
                if any("importance" in fold for fold in notes[each.training].values())
            ],
            "choices": _by_fold(notes, "chosen"),
            "unconverged": {
                name: failed
                for name, folds in _by_fold(notes, "converged").items()
                if (failed := [fold for fold, converged in folds.items() if not converged])
            },
        }
        return Contents(
            facts | {"summary": {"prediction_sets": len(sets), "eligibility_groups": len(groups)}}
        )

    def summary(self) -> Mapping[str, Any]:
        ranking = by_ic(each for training in self._trainings for each in training.sets)
        return {**super().summary(), "highest_ic_model": ranking[0]["model"], "ranking": ranking[:SHOWN_SETS]}

    @cached_property
    def _trainings(self) -> list[TrainingRun]:
        runs = {
            each.training.config.name: each.training for group in self.populations for each in group.members
        }
        return [runs[name] for name, _ in self.menu]

    @cached_property
    def _comparer(self) -> comparison.Comparer:
        return comparison.Comparer(self.context.workspace.store)

    def _family(self, training: TrainingRun) -> str:
        return dict(self.menu)[training.config.name]

    def _audit(self) -> list[dict[str, Any]]:
        """The eligibility groups. Every set must hold exactly the keys that the plan declared for it."""
        groups: dict[str, dict[str, Any]] = {}
        for training in self._trainings:
            owed, coverage = training.eligibility, training.config.coverage
            assert owed
            group = {**vars(owed), "eligibility": owed.digest, "coverages": [], "sets": 0, "full_coverage": 0}
            group = groups.setdefault(owed.digest, group)
            if coverage._asdict() not in group["coverages"]:
                group["coverages"].append(coverage._asdict())
            for each in training.sets:
                if (each.metrics["eligibility"], each.metrics["n_rows"]) != (owed.digest, owed.rows):
                    raise FitError(
                        f"'{each.title}' on {self.label} does not hold the keys that the plan declared, so it "
                        "cannot be compared with the others. Run again with --force-retrain."
                    )
                group["sets"] += 1
                group["full_coverage"] += each.metrics["full_coverage"]
        return list(groups.values())

    def _leaders(self) -> list[PredictionSet]:
        """Configurations at their highest IC, the highest first."""
        best = [max(training.sets, key=_ic) for training in self._trainings]
        ranked = sorted((each for each in best if _ic(each) > -np.inf), key=_ic, reverse=True)
        if len(ranked) <= MOST_LEADERS:
            return ranked
        kinds: dict[Any, PredictionSet] = {}
        for each in ranked:
            kinds.setdefault((each.training.config.describe()["model"], each.metrics["eligibility"]), each)
        return list(kinds.values())

    def _pair(self, a: PredictionSet, b: PredictionSet) -> dict[str, Any]:
        same_rows = a.metrics["eligibility"] == b.metrics["eligibility"]
        return {
            "a": a.title,
            "b": b.title,
            "same_rows": same_rows,
            **vars(self._comparer.compare(a.hash, b.hash)),
        }

    def _ablations(self) -> Iterator[dict[str, Any]]:
        """Each model on fewer features against the same model on all of them, at the last checkpoint."""

        def model(training: TrainingRun) -> str:
            config = training.config
            return repr([config.describe(), config.sample, isinstance(config, Trained) and config.code])

        whole = {model(each): each for each in reversed(self._trainings) if not self._restriction(each)}
        for training in self._trainings:
            if (restriction := self._restriction(training)) and (twin := whole.get(model(training))):
                yield self._pair(training.sets[-1], twin.sets[-1]) | restriction

    @staticmethod
    def _restriction(training: TrainingRun) -> dict[str, Sequence[str]]:
        config = training.config
        restricted = isinstance(config, Trained) and (config.features or config.exclude)
        return {name: getattr(config, name) for name in ("features", "exclude")} if restricted else {}


Notes = Mapping[int, Mapping[str, Any]]


def _ic(predictions: PredictionSet) -> float:
    return -np.inf if (ic := predictions.metrics["ic_daily_mean"]) is None else float(ic)


def _notes(training: TrainingRun) -> Notes:
    """What each fold's fit recorded, by fold."""
    return {fit.fold.number: fit.read().facts["notes"] for fit in training.forecasts if isinstance(fit, Fit)}


def _by_fold(notes: Mapping[TrainingRun, Notes], key: str) -> dict[str, dict[int, Any]]:
    return {
        training.config.name: found
        for training, folds in notes.items()
        if (found := {fold: noted[key] for fold, noted in folds.items() if key in noted})
    }


def _importance(training: TrainingRun, notes: Notes) -> dict[str, Any]:
    fit = training.forecasts[0]
    assert isinstance(fit, Fit)
    folds = [fold for fold, noted in notes.items() if "importance" in noted]
    values = np.array([notes[fold]["importance"] for fold in folds], dtype=np.float64)
    shown = np.argsort(-np.abs(values).mean(axis=0), kind="stable")[:SHOWN_FEATURES]
    return {
        "config": training.config.name,
        "measure": "gain" if fit.config.model.startswith("gbm") else "coefficient",
        "stability": stability(values),
        "folds": folds,
        "features": [fit.features[position] for position in shown],
        "values": values[:, shown].T,
    }
