"""Which levels of the prices a study's results depend on, and so which rescalings of them are revisions."""

from ml4t_assets.market.rescaling import Level
from ml4t_assets.study.configs import Trained
from ml4t_assets.study.definition import Definition

# Every other built-in family reads only ratios of one name's prices and of its volumes.
FAMILY_LEVELS: dict[str, Level] = {
    "liquidity": "value",
    "us_equities": "value",
    "alpha158": "volume",
    "kalman": "price",
}


def levels_read(study: Definition) -> list[Level]:
    """Formulas, plugin features and rules, and option strikes may read any."""
    spec, costs = study.spec, study.spec.backtest
    if study.formulas or study.expressions or study.portfolios or study.instrument.reads_price_levels:
        return ["price", "value", "volume"]
    families = ["liquidity"] if study.families is None else [choice.family for choice in study.families]
    levels = {FAMILY_LEVELS[family] for family in families if family in FAMILY_LEVELS}
    per_share = costs.commission_per_share or costs.half_spread or costs.half_spread_by_symbol
    if spec.universe.min_price or per_share or costs.whole_shares:
        levels.add("price")
    if spec.universe.min_dollar_volume or costs.impact or costs.max_volume_share or _trades_on_risk(study):
        levels.add("value")
    return sorted(levels)


def _trades_on_risk(study: Definition) -> bool:
    """The risk model has a factor for the money traded."""
    strategies = study.spec.backtest.fitted([1]).baselines()
    neutral = (config.neutral for config in study.configs if isinstance(config, Trained))
    return any(strategy.needs_risk_model for strategy in strategies) or any(neutral)
