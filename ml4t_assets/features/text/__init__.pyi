from .entry import NamedFormula
from .syntax import FormulaError, parse

__all__ = ["FormulaError", "NamedFormula", "parse"]
