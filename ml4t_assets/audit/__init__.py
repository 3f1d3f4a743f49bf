"""Looking for look-ahead: whatever is known on a day must stay the same when later days change."""
