from .protocol import Decision, Rule, RuleContext, RuleInputs, Target

__all__ = ["Decision", "Rule", "RuleContext", "RuleInputs", "Target"]
