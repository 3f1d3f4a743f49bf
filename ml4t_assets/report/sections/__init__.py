"""The sections of a page. Each module's `blocks` takes its part of the typed data."""
