"""Daily use: the selected strategy's weights on any bar since it was selected."""

from ml4t_assets.live.scorer import Scorer, live_name

__all__ = ["Scorer", "live_name"]
