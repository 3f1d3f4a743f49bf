"""The models of a study that lists none."""

from typing import Any

DEFAULT_MODELS: list[str | dict[str, Any]] = [
    {"name": "ranked_ridge", "preset": "ridge_1e5", "target": "rank"},
    {"name": "ranked_gbm_31", "preset": "slow_31", "target": "rank"},
    {"name": "ranked_gbm_63", "preset": "slow_63", "target": "rank"},
    {"name": "blend", "ensemble": ["ranked_ridge", "ranked_gbm_31", "ranked_gbm_63"]},
]
