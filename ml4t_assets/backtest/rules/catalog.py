"""The rule of each strategy that sees its holdings."""

from ml4t_assets.backtest.rules.band import BandRule
from ml4t_assets.backtest.rules.plugin import PluginRule
from ml4t_assets.backtest.rules.protocol import Rule, RuleContext
from ml4t_assets.backtest.rules.swap import SwapRule
from ml4t_assets.backtest.strategy import Strategy


def rule_for(strategy: Strategy, context: RuleContext) -> Rule:
    if strategy.optimiser:
        from ml4t_assets.backtest.rules.optimised import OptimisedRule

        return OptimisedRule(strategy.optimiser, strategy.long_short, context)
    if strategy.plugin:
        return PluginRule(strategy, context)
    return SwapRule(strategy) if strategy.swap else BandRule(strategy, context)
