"""The assets of the models: a prediction set for each checkpoint, and a population for each family."""

from collections.abc import Iterator
from functools import partial

from ml4t_assets.engine.asset import Asset, Check
from ml4t_assets.graph.data import panel_key
from ml4t_assets.market.calendar import Sample
from ml4t_assets.run.resolved import ResolvedStudy
from ml4t_assets.stages.forecast.derived import Blend
from ml4t_assets.stages.forecast.fits import model_code
from ml4t_assets.stages.forecast.populations import Population
from ml4t_assets.stages.forecast.prediction_sets import PredictionSet
from ml4t_assets.study.configs import Config, Ensemble, Trained
from ml4t_assets.study.definition import Definition

_COMPLETE = Check(
    "complete",
    "Every member that was declared before the first fit is stored whole.",
    lambda results, population: population.incomplete(),
)


def population_key(study: Definition, family: str, sample: Sample) -> str:
    return f"{family}/{study.group_name(family, sample)}_population"


def model_nodes(study: Definition) -> Iterator[Asset]:
    for config in study.configs:
        yield from _set_nodes(study, config)
    for (family, sample), configs in study.groups().items():
        yield Asset(
            population_key(study, family, sample),
            stage=family,
            description=f"The named, immutable list of the {family} prediction sets.",
            code=Population.code(),
            artifact=partial(_population, family=family, sample=sample),
            deps=[key for config in configs for key in _set_keys(config)],
            by_label=True,
            phase="predictions",
            checks=[_COMPLETE],
        )


def _set_nodes(study: Definition, config: Config) -> Iterator[Asset]:
    neural = isinstance(config, Trained) and config.kind.neural
    members = (
        [key for member in config.members for key in _set_keys(member)]
        if isinstance(config, Ensemble)
        else []
    )
    settings = ", ".join(f"{name}={value}" for name, value in config.describe().items() if name != "members")
    code = model_code(config) if isinstance(config, Trained) else Blend.code()
    for slot, (key, checkpoint) in enumerate(zip(_set_keys(config), config.checkpoints, strict=True)):
        at = f" at checkpoint {checkpoint}" if checkpoint else ""
        yield Asset(
            key,
            stage=config.family,
            description=f"Out-of-sample forecasts of {config.name}{at}, on every fold. Settings: `{settings}`.",
            code=code,
            artifact=partial(_prediction_set, config=config, slot=slot),
            deps=[panel_key(config.sample), "folds", *members],
            by_label=True,
            phase="predictions",
            step=study.group_name(config.family, config.sample) + "_networks" * neural,
            neural=neural,
        )


def _set_keys(config: Config) -> list[str]:
    return [f"{config.family}/{config.set_name(checkpoint)}" for checkpoint in config.checkpoints]


def _prediction_set(results: ResolvedStudy, label: str, config: Config, slot: int) -> PredictionSet:
    return results.training(label, config).sets[slot]


def _population(results: ResolvedStudy, label: str, family: str, sample: Sample) -> Population:
    return results.population(label, family, sample)
