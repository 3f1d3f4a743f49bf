from .ipca import Ipca
from .pca import Pca

__all__ = ["Ipca", "Pca"]
