from .standardiser import Standardiser
from .targets import training_target, within_date

__all__ = ["Standardiser", "training_target", "within_date"]
