from .catalog import instrument_of
from .protocol import CostCurve, CostPoint, Instrument
from .shares import Shares

__all__ = ["CostCurve", "CostPoint", "Instrument", "Shares", "instrument_of"]
