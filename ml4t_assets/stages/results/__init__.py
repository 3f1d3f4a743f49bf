"""The feature screen, model analysis, causal estimate, assessment and report."""
