"""What a study trades: shares, or straddles on them."""
