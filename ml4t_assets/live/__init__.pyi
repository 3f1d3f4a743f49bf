from .deployment import Deployment
from .explanation import Explanation
from .scorer import Scorer
from .track import Track
from .traded import TradedStrategy

__all__ = ["Deployment", "Explanation", "Scorer", "Track", "TradedStrategy"]
