from .dataset import Dataset
from .grid import Grid
from .rows import Eligibility, Span

__all__ = ["Dataset", "Eligibility", "Grid", "Span"]
