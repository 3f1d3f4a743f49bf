"""A study's assets. They follow from the study file alone: no data is read."""

from collections.abc import Callable, Iterable
from functools import cache
from importlib import import_module
from pkgutil import walk_packages

from ml4t_assets import stages
from ml4t_assets.engine.asset import Asset, in_order
from ml4t_assets.study.definition import Definition


def assets_of(study: Definition) -> list[Asset]:
    """Every asset that a module under `stages/` declares for the study, each after its inputs."""
    return in_order((asset for declare in _declarations() for asset in declare(study)), study.spec.labels)


@cache
def _declarations() -> list[Callable[[Definition], Iterable[Asset]]]:
    modules = (import_module(found.name) for found in walk_packages(stages.__path__, f"{stages.__name__}."))
    return [module.declare for module in modules if hasattr(module, "declare")]
