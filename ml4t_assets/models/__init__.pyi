from .catalog import KINDS
from .contract import Classifier, Labels, Model, Rows, Runtime
from .kind import ModelKind, ModelSettings

__all__ = ["KINDS", "Classifier", "Labels", "Model", "ModelKind", "ModelSettings", "Rows", "Runtime"]
