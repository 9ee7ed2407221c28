"""Placing photographs by their pixels, with their tags as a prior."""
