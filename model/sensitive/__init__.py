"""Sensitive features: which image statistics set each species apart."""
