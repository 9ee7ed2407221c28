"""The pages' templates, styles and scripts, and putting them together."""
