"""A study's assets and their dependencies. They follow from the study file alone: no data is read."""

from ml4t_assets.engine.asset import Asset
from ml4t_assets.graph.data import data_nodes
from ml4t_assets.graph.models import model_nodes
from ml4t_assets.graph.results import result_nodes
from ml4t_assets.graph.strategy import strategy_nodes
from ml4t_assets.study.definition import Definition


def nodes_of(study: Definition) -> list[Asset]:
    """Every asset of the study, each after those that it depends on."""
    nodes = [*data_nodes(study), *model_nodes(study), *strategy_nodes(study)]
    return [*nodes, *result_nodes(study, nodes)]
