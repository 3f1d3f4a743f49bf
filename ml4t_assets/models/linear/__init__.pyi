from .least_squares import ElasticNet, Ols, Ridge
from .logistic import Logistic
from .tuned import TunedElasticNet, TunedPcr, TunedRidge

__all__ = ["ElasticNet", "Logistic", "Ols", "Ridge", "TunedElasticNet", "TunedPcr", "TunedRidge"]
