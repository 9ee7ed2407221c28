"""The networks, their data and their training."""
