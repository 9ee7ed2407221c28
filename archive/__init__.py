"""All that happens after landing."""
