"""The crown finder and its training."""
