"""A training run: its loop and its folder."""
