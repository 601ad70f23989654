"""Demonstrations: recorded episodes, their folder, and Minari datasets."""
