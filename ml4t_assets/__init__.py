"""Walk-forward research from a price file to today's weights.

>>> from ml4t_assets import Study
>>> Study.load("quickstart").run().report  # doctest: +SKIP
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ml4t_assets import environment
from ml4t_assets.plugins import date_feature, estimator, feature, network, portfolio, sequence_network

if TYPE_CHECKING:
    from ml4t_assets.api.compare import compare
    from ml4t_assets.api.evaluate import evaluate
    from ml4t_assets.api.prices import read_prices
    from ml4t_assets.api.schema import schema
    from ml4t_assets.api.study import Study
    from ml4t_assets.api.workspace import collect_garbage, sql, verify

__all__ = [
    "Study",
    "collect_garbage",
    "compare",
    "date_feature",
    "estimator",
    "evaluate",
    "feature",
    "network",
    "portfolio",
    "read_prices",
    "schema",
    "sequence_network",
    "sql",
    "verify",
]

environment.prepare()

# Loaded on first use, so that `ml4t --help` imports no numerical library.
_API = {
    "Study": "study",
    "compare": "compare",
    "evaluate": "evaluate",
    "read_prices": "prices",
    "schema": "schema",
    "sql": "workspace",
    "verify": "workspace",
    "collect_garbage": "workspace",
}


def __getattr__(name: str) -> Any:
    if name not in _API:
        raise AttributeError(f"module 'ml4t_assets' has no attribute '{name}'")
    return getattr(import_module(f"ml4t_assets.api.{_API[name]}"), name)
