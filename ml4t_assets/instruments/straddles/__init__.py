"""Short straddles: their contracts, features, labels and ledger."""
