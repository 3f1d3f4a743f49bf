"""Portfolio rules that see the holdings that they trade from."""
