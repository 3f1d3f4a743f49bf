"""What an artifact is, how an asset is declared, code versions and the journal's events."""
