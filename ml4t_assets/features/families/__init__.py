"""One module per feature family. Each has a `features` function, from the bars' spacing to named formulas."""
