"""Daily use: deploying a strategy, its weights on each bar, their record, and how they have done."""

from ml4t_assets.live.scorer import Scorer

__all__ = ["Scorer"]
