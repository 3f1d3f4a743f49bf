from .features import Features
from .folds import Folds
from .panels import Keys, Panel
from .plan import StudyPlan
from .prices import HoldoutPrices, Prices
from .snapshot import Snapshot
from .study_data import StudyData

__all__ = [
    "Features",
    "Folds",
    "HoldoutPrices",
    "Keys",
    "Panel",
    "Prices",
    "Snapshot",
    "StudyData",
    "StudyPlan",
]
