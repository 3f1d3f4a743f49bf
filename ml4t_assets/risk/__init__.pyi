from .attribution import split_risk
from .calibration import bias_statistics
from .estimation import fit_risk_model
from .model import Covariance, RiskModel
from .neutral import neutralise

__all__ = ["Covariance", "RiskModel", "bias_statistics", "fit_risk_model", "neutralise", "split_risk"]
