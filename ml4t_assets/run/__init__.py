"""A study resolved on its data: what is stale, memory, the registry, gc and verify."""
