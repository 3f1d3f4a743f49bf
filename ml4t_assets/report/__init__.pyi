from .data import ReportData, ScoresData
from .page import render
from .study import study_page

__all__ = ["ReportData", "ScoresData", "render", "study_page"]
