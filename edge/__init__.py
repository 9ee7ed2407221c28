"""All that runs in flight."""
