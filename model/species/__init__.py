"""Training TreeSpecViT."""
