"""Where people walk, set against where trees stand: sections 3.5 and 4.7 of the paper."""
