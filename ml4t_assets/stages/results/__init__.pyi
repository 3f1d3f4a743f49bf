from .analysis import Analysis
from .assessment import Assessment
from .causal import Causal
from .report import Report
from .screen import Screen

__all__ = ["Analysis", "Assessment", "Causal", "Report", "Screen"]
