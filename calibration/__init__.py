"""All that is fitted to a trained network or to a site."""
