"""The code location: the studies in $ML4T_STUDIES, or else every shipped one."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import dagster as dg

from ml4t_assets.defs.assets import asset_definitions
from ml4t_assets.defs.failures import EXPECTED, failure
from ml4t_assets.defs.live import live_assets
from ml4t_assets.defs.names import KEY_SUFFIXES, asset_key, identifier, observe_job, study_job, weights_job
from ml4t_assets.defs.resources import default_resources
from ml4t_assets.defs.schedules import schedules_of
from ml4t_assets.defs.sensors import sensor_of
from ml4t_assets.defs.studies import named_studies, overrides
from ml4t_assets.errors import InputError, Ml4tError
from ml4t_assets.live.deployment import deployed_study
from ml4t_assets.run.assets import assets_of
from ml4t_assets.study.definition import Definition, load_study
from ml4t_assets.study.shipped import shipped_studies
from ml4t_assets.study.spec import plain_form, plain_name
from ml4t_assets.study.workspace_path import workspace_path
from ml4t_assets.study.yaml_text import parse_yaml

FIRST_STUDY = "quickstart"


@dataclass(frozen=True)
class FaultyStudy:
    """A study that cannot be served. What was deployed from its file is still traded."""

    error: Exception
    deployed: Definition | None


Studies = dict[str, Definition | FaultyStudy]


def load_studies(names: Sequence[str], settings: Sequence[str], workspace: Path) -> Studies:
    """These studies, or else every shipped one."""
    loaded: Studies = {}
    taken: set[str] = set()

    def accepted(study: Definition) -> Definition:
        schedules_of(study, running=False)
        if taken & (prefixes := {identifier(study.name + suffix) for suffix in KEY_SUFFIXES}):
            raise InputError(
                f"The assets of '{study.name}' would collide with another study's. Give it another `name`."
            )
        taken.update(prefixes)
        return study

    for name in dict.fromkeys(names or shipped_studies()):
        try:
            loaded[name] = accepted(load_study(name, settings))
        except (*EXPECTED, OSError) as error:
            loaded[name] = FaultyStudy(error, None)
            with suppress(*EXPECTED):
                if deployed := deployed_study(workspace, name):
                    loaded[name] = FaultyStudy(error, accepted(deployed))
    return loaded


def study_definitions(study: Definition, running: bool = False) -> dg.Definitions:
    """With `running`, the study's weights follow its data unless someone has turned that off."""
    declared, live, name = assets_of(study), live_assets(study), study.name
    sources, *assets = asset_definitions(study, declared)
    whole = dg.AssetSelection.assets(*(asset_key(study, asset.key) for asset in declared))
    observe = f"Reads {name}'s data files, and marks what a change in them has outdated. It fits nothing."
    jobs = [
        dg.define_asset_job(study_job(name), whole, description=_description(study)),
        _weights_job(name, live),
        dg.define_asset_job(observe_job(name), [sources], description=observe),
    ]
    return dg.Definitions(
        [sources, *assets, live],
        schedules=schedules_of(study, running),
        sensors=[sensor_of(study, jobs, running)],
        jobs=jobs,
    )


def _deployment_definitions(study: Definition, running: bool) -> dg.Definitions:
    live = live_assets(study, is_pinned=True)
    jobs = [_weights_job(study.name, live)]
    schedules = [each for each in schedules_of(study, running) if each.job_name == jobs[0].name]
    return dg.Definitions([live], schedules, [sensor_of(study, jobs, running)], jobs)


def _weights_job(name: str, live: dg.AssetsDefinition) -> Any:
    description = (
        f"Scores {name}'s strategy on the days that you choose, and tracks what its weights have earned."
    )
    return dg.define_asset_job(weights_job(name), [live], description=description)


def _description(study: Definition) -> str:
    models, prices = len(study.configs), study.spec.prices.file
    start = "Start here: press Materialize all, and choose all the labels. " * (study.name == FIRST_STUDY)
    return (
        f"{start}Runs {study.name} from {prices} to its report: "
        f"{models} model{'s' * (models > 1)} on {', '.join(study.spec.labels)}."
    )


def _likely_name(study: str) -> str:
    """The name of a study that does not load: the one in its file if that can be read, and else the file's."""
    with suppress(Ml4tError, OSError, KeyError, TypeError, ValueError):
        return plain_name(parse_yaml(Path(study).read_bytes(), study)["name"])
    return plain_form(Path(study).stem)


def _faulty_study(name: str, error: Exception) -> dg.Definitions:
    """Stands in for a study that does not load, so that its message shows and the other studies stay."""

    @dg.asset(
        key=[name, "study_file"],
        group_name=identifier(name, "does_not_load"),
        description=str(error),
    )
    def study_file() -> None:
        raise failure([error])

    job = dg.define_asset_job(study_job(name), [study_file], description=f"The study does not load. {error}")
    return dg.Definitions([study_file], jobs=[job])


def definitions_of(studies: Studies, running: bool) -> dg.Definitions:
    # A process for each step would cost seconds a step, and each step already uses every core.
    parts = [dg.Definitions(resources=default_resources(), executor=dg.in_process_executor)]
    taken = {identifier(study.name) for study in studies.values() if isinstance(study, Definition)}
    for origin, study in studies.items():
        if isinstance(study, Definition):
            parts.append(study_definitions(study, running))
            continue
        name = _likely_name(origin)
        while identifier(name) in taken:
            name += "_again"
        taken.add(identifier(name))
        parts.append(_faulty_study(name, study.error))
        if study.deployed:
            parts.append(_deployment_definitions(study.deployed, running))
    return dg.Definitions.merge(*parts)


@dg.definitions
def defs() -> dg.Definitions:
    studies = load_studies(named_studies(), overrides(), workspace_path(None))
    return definitions_of(studies, running=bool(named_studies()))
