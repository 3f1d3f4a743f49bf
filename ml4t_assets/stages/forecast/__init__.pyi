from .derived import Blend, Lookup
from .fits import Fit, Replay
from .populations import Population
from .prediction_sets import PredictionSet, TrainingRun
from .trainer import train

__all__ = ["Blend", "Fit", "Lookup", "Population", "PredictionSet", "Replay", "TrainingRun", "train"]
