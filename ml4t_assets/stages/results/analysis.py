"""What a label's populations show. It describes, and never selects."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from safetensors.numpy import load_file

from ml4t_assets.engine.artifact import Artifact
from ml4t_assets.engine.asset import Asset
from ml4t_assets.engine.code_version import code_version
from ml4t_assets.errors import FitError
from ml4t_assets.evaluation.analysis import Group, Importance, LabelAnalysis, Pair, SetFigures
from ml4t_assets.evaluation.importance import stability
from ml4t_assets.panel.rows import Eligibility
from ml4t_assets.stages.forecast import comparison
from ml4t_assets.stages.forecast.fits import Fit
from ml4t_assets.stages.forecast.populations import Population, by_ic, population_key
from ml4t_assets.stages.forecast.prediction_sets import DAILY_IC, PredictionSet, TrainingRun
from ml4t_assets.stages.results.facts import typed
from ml4t_assets.study.configs import Coverage, Trained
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
    """Sets with the same eligibility form a group. Across groups, they are only compared on shared rows."""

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

    def found(self) -> LabelAnalysis:
        return typed(LabelAnalysis, self.read().facts["analysis"])

    def build(self, folder: Path) -> Contents:
        for population in self.populations:
            population.read()
        groups = self._audit()
        ranked = {each for group in groups for each in _on_equal_dates(self._sets_of(group))}
        leaders = [leader for group in groups for leader in _leaders(self._sets_of(group), ranked)]
        leaders = _best_of_each_kind(leaders) if len(leaders) > MOST_LEADERS else leaders
        sets = [
            self._figures(each, number, each in ranked)
            for number, group in enumerate(groups, 1)
            for each in self._sets_of(group)
        ]
        notes = {training: _notes(training) for training in self._trainings}
        analysis = LabelAnalysis(
            groups=groups,
            sets=sets,
            leaders=[each.title for each in leaders],
            pairs=[self._pair(a, b) for a, b in combinations(leaders, 2)],
            ablations=list(self._ablations()),
            importance={
                training.config.name: _importance(training, folds)
                for training, folds in notes.items()
                if any("importance" in fold for fold in folds.values())
            },
            choices=_by_fold(notes, "chosen"),
            unconverged={
                name: failed
                for name, folds in _by_fold(notes, "converged").items()
                if (failed := [fold for fold, converged in folds.items() if not converged])
            },
        )
        summary = {"prediction_sets": len(sets), "eligibility_groups": len(groups)}
        return Contents({"analysis": analysis, "summary": summary})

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

    def _audit(self) -> list[Group]:
        """The eligibility groups, the widest first. Every set must hold exactly the keys that the plan declared."""
        covers: dict[Eligibility, dict[str, None]] = {}
        for training in self._trainings:
            owed = training.eligibility
            assert owed
            covers.setdefault(owed, {})[_coverage_in_words(training.config.coverage)] = None
            for each in training.sets:
                if (each.metrics["eligibility"], each.metrics["n_rows"]) != (owed.digest, owed.rows):
                    raise FitError(
                        f"'{each.title}' on {self.label} does not hold the keys that the plan declared, so it "
                        "cannot be compared with the others. Run again with --force-retrain."
                    )
        return [
            Group(owed.digest, list(covers[owed]), owed.rows, owed.entities, owed.start, owed.end)
            for owed in sorted(covers, key=lambda owed: -owed.rows)
        ]

    def _sets_of(self, group: Group) -> list[PredictionSet]:
        sets = (each for training in self._trainings for each in training.sets)
        return [each for each in sets if each.metrics["eligibility"] == group.digest]

    def _figures(self, each: PredictionSet, group: int, ranked: bool) -> SetFigures:
        names = {
            "title": each.title,
            "config": each.training.config.name,
            "family": self._family(each.training),
        }
        standing = {"checkpoint": each.checkpoint or 0, "group": group, "ranked": ranked}
        return typed(SetFigures, {**each.metrics, **names, **standing, "ic": each.metrics})

    def _pair(self, a: PredictionSet, b: PredictionSet, restriction: str = "") -> Pair:
        same_rows = a.metrics["eligibility"] == b.metrics["eligibility"]
        return Pair(a.title, b.title, same_rows, self._comparer.compare(a.hash, b.hash), restriction)

    def _ablations(self) -> Iterator[Pair]:
        """Each model on fewer features against the same model on all of them, at the last checkpoint."""

        def model(training: TrainingRun) -> str:
            config = training.config
            return repr([config.describe(), config.sample, isinstance(config, Trained) and config.code])

        whole = {model(each): each for each in reversed(self._trainings) if not self._restriction(each)}
        for training in self._trainings:
            if (restriction := self._restriction(training)) and (twin := whole.get(model(training))):
                yield self._pair(training.sets[-1], twin.sets[-1], restriction)

    @staticmethod
    def _restriction(training: TrainingRun) -> str:
        config = training.config
        parts = {"only": config.features, "without": config.exclude} if isinstance(config, Trained) else {}
        return "; ".join(f"{word} {', '.join(patterns)}" for word, patterns in parts.items() if patterns)


Notes = Mapping[int, Mapping[str, Any]]


def _coverage_in_words(coverage: Coverage) -> str:
    needs = [f"a window of {coverage.window}"] * (coverage.window > 1)
    needs += [f"a score from {name}" for name in coverage.scores]
    return f"{coverage.sample} rows" + (f" with {' and '.join(needs)}" if needs else "")


def _on_equal_dates(sets: Sequence[PredictionSet]) -> list[PredictionSet]:
    """Of sets on the same rows, those that have an IC on the same dates as the one that has most."""
    most = max(each.metrics["ic_n_days"] for each in sets)
    widest = [each for each in sets if each.metrics["ic_n_days"] == most > 0]
    if not widest or widest[0].metrics["full_coverage"]:
        return widest
    gaps = [np.isnan(load_file(each.read().folder / DAILY_IC)["ic"]) for each in widest]
    return [each for each, own in zip(widest, gaps, strict=True) if np.array_equal(own, gaps[0])]


def _leaders(sets: Sequence[PredictionSet], ranked: Collection[PredictionSet]) -> list[PredictionSet]:
    """Each configuration at its highest IC, the highest first."""
    best: dict[TrainingRun, PredictionSet] = {}
    for each in sorted(
        (each for each in sets if each in ranked), key=lambda each: -each.metrics["ic_daily_mean"]
    ):
        best.setdefault(each.training, each)
    return list(best.values())


def _best_of_each_kind(leaders: Sequence[PredictionSet]) -> list[PredictionSet]:
    kinds: dict[Any, PredictionSet] = {}
    for each in leaders:
        kinds.setdefault((each.training.config.describe()["model"], each.metrics["eligibility"]), each)
    return list(kinds.values())


def _notes(training: TrainingRun) -> Notes:
    """What each fold's fit recorded, by fold."""
    return {fit.fold.number: fit.read().facts["notes"] for fit in training.forecasts if isinstance(fit, Fit)}


def _by_fold(notes: Mapping[TrainingRun, Notes], key: str) -> dict[str, dict[int, Any]]:
    return {
        training.config.name: found
        for training, folds in notes.items()
        if (found := {fold: noted[key] for fold, noted in folds.items() if key in noted})
    }


def _importance(training: TrainingRun, notes: Notes) -> Importance:
    fit = training.forecasts[0]
    assert isinstance(fit, Fit)
    folds = [fold for fold, noted in notes.items() if "importance" in noted]
    values = np.array([notes[fold]["importance"] for fold in folds], dtype=np.float64)
    shown = np.argsort(-np.abs(values).mean(axis=0), kind="stable")[:SHOWN_FEATURES]
    return Importance(
        measure="gain" if fit.config.model.startswith("gbm") else "coefficient",
        stability=stability(values),
        folds=folds,
        features=[fit.features[position] for position in shown],
        total=len(fit.features),
        values=values[:, shown].T.tolist(),
    )
