"""TreeSpecViT. Equation numbers are those of its paper."""
