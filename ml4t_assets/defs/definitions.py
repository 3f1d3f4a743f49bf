"""The code location: the studies in $ML4T_STUDIES, or else every shipped one."""

import dagster as dg

from ml4t_assets.defs.assets import asset_key, assets_of
from ml4t_assets.defs.live import weights_asset
from ml4t_assets.defs.resources import default_resources
from ml4t_assets.defs.schedules import schedules_of
from ml4t_assets.defs.sensors import sensor_of
from ml4t_assets.defs.upkeep import study_job, weights_job
from ml4t_assets.run.assets import assets_of as nodes_of
from ml4t_assets.study.definition import Definition
from ml4t_assets.study.served import named_studies, served_studies


def study_definitions(study: Definition, running: bool = False) -> dg.Definitions:
    """With `running`, the study's schedules and sensor are on unless someone has turned them off."""
    schedules, nodes, weights = schedules_of(study, running), nodes_of(study), weights_asset(study)
    whole = dg.AssetSelection.assets(*(asset_key(study, node.key) for node in nodes))
    jobs = [
        dg.define_asset_job(study_job(study), whole, description="The whole study, from prices to report."),
        dg.define_asset_job(weights_job(study), [weights], description="The weights of some days."),
    ]
    return dg.Definitions(
        [*assets_of(study, nodes), weights],
        schedules=schedules,
        sensors=[sensor_of(study, jobs, running)],
        jobs=jobs,
    )


def definitions_of(studies: list[Definition], running: bool) -> dg.Definitions:
    shared = dg.Definitions(
        resources=default_resources(),
        # A process for each step would cost seconds a step, and each step already uses every core.
        executor=dg.in_process_executor,
    )
    return dg.Definitions.merge(shared, *(study_definitions(study, running) for study in studies))


@dg.definitions
def defs() -> dg.Definitions:
    return definitions_of(served_studies(), running=bool(named_studies()))
