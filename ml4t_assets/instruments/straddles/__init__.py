"""Short straddles as an instrument: their contracts, features, labels and ledger."""

# The pipeline imports these by name, so that they enter the code versions of straddle studies alone.
DATASET_MODULE = "ml4t_assets.instruments.straddles.dataset"
LEDGER_MODULE = "ml4t_assets.instruments.straddles.ledger"
