"""Sources, the study's plan, features, panels and folds."""
