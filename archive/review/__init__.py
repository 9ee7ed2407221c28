"""The local page on which people name trees."""
