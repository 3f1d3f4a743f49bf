"""The artifacts of a study, each beside its one declaration."""
