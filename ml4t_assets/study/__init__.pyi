from .definition import Definition, load_study
from .spec import StudySpec

__all__ = ["Definition", "StudySpec", "load_study"]
