"""One reader for prices, scores, features and membership, as people have them."""

from ml4t_assets.market.reading.benchmarks import load_benchmark, load_weights
from ml4t_assets.market.reading.chains import load_chains
from ml4t_assets.market.reading.corrections import load_corrections
from ml4t_assets.market.reading.features import load_factors, load_features
from ml4t_assets.market.reading.formats import Source
from ml4t_assets.market.reading.groups import load_groups
from ml4t_assets.market.reading.members import load_members
from ml4t_assets.market.reading.prices import load_prices
from ml4t_assets.market.reading.result import Reading
from ml4t_assets.market.reading.schema import Column, Schema
from ml4t_assets.market.reading.settings import Layout
from ml4t_assets.market.reading.signals import load_scores
from ml4t_assets.market.reading.sources import source_files
from ml4t_assets.market.reading.table import load_table

__all__ = [
    "Column",
    "Layout",
    "Reading",
    "Schema",
    "Source",
    "load_benchmark",
    "load_chains",
    "load_corrections",
    "load_factors",
    "load_features",
    "load_groups",
    "load_members",
    "load_prices",
    "load_scores",
    "load_table",
    "load_weights",
    "source_files",
]
