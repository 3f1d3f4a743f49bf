from .catalog import FAMILIES, FamilyChoice, plan_features
from .feature_set import FeatureSet
from .files import FeatureTable
from .formula import Formula
from .inputs import FeatureInputs

__all__ = [
    "FAMILIES",
    "FamilyChoice",
    "FeatureInputs",
    "FeatureSet",
    "FeatureTable",
    "Formula",
    "plan_features",
]
