from .guard import refuse_look_ahead
from .result import Audit, Fault
from .study import audit_study

__all__ = ["Audit", "Fault", "audit_study", "refuse_look_ahead"]
