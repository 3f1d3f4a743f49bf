from .picks import Outcomes, Picks
from .table import ALLOCATORS, allocate

__all__ = ["ALLOCATORS", "Outcomes", "Picks", "allocate"]
