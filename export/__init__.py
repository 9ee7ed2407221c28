"""From trained weights to a bundle, and from a bundle to an engine."""
