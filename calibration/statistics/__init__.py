"""The 135 image statistics of the sensitive-features paper."""
