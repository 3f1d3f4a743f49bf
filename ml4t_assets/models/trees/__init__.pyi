from .gbm import Gbm, GbmClassifier

__all__ = ["Gbm", "GbmClassifier"]
