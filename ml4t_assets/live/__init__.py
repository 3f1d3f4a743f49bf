"""Daily use: deploying a strategy, its weights on each bar, their record, and how they have done."""
